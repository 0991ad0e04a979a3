"""An index of the elements of a DICOM data set (PS3.5 section 7).

pydicom's parser is not used: it passes over a cut, and its warnings quote values, which after a damaged length can
hold a patient's name. They cannot be silenced for one thread alone. Here no value is read until it is asked for.
"""

import math
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydicom.datadict import keyword_dict
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR

from monai_reshape.errors import InputError
from monai_reshape.radiographs.stored import COPY_AGAIN, damaged

PIXEL_DATA = 0x7FE00010
ITEM, ITEM_END, SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
UNDEFINED_LENGTH = 0xFFFFFFFF
VRS = {vr.encode() for vr in STANDARD_VR}
LONG_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_32}
MAX_NESTING = 64


class CutHeaderError(InputError):
    """The bytes end inside an element."""

    def __init__(self) -> None:
        super().__init__(f"its DICOM header is truncated or damaged; {COPY_AGAIN}")


class Element(NamedTuple):
    """Where a value lies. `vr` is empty where the encoding is implicit."""

    vr: bytes
    start: int
    length: int


@dataclass(frozen=True)
class Elements:
    """A data set, read by keyword. `order` is the byte order, ``"<"`` or ``">"``."""

    data: memoryview
    order: str
    index: dict[int, Element]

    def __contains__(self, keyword: str) -> bool:
        return keyword_dict[keyword] in self.index

    def vr(self, keyword: str) -> bytes:
        """The value representation that the file states for an element that it has."""
        return self.index[keyword_dict[keyword]].vr

    def raw(self, keyword: str) -> bytes:
        """The bytes of a value; none if it is absent."""
        element = self.index.get(keyword_dict[keyword])
        if element is None or element.length == UNDEFINED_LENGTH:
            return b""
        return bytes(self.data[element.start : element.start + element.length])

    def text(self, keyword: str) -> str:
        """A text value without its padding."""
        return self.raw(keyword).decode("latin-1").strip(" \0")

    def code(self, keyword: str) -> str:
        """A code string, in capitals."""
        return self.text(keyword).upper()

    def numbers(self, keyword: str) -> list[float]:
        """The values of a decimal or integer string; NaN for each that is no finite number."""
        text = self.text(keyword)
        return [_number(part) for part in text.split("\\")] if text else []

    def words(self, keyword: str) -> np.ndarray:
        """The 16-bit values of a US, SS or OW element, unsigned: other elements decide their sign."""
        raw = self.raw(keyword)
        order = "<" if not raw or self.vr(keyword) == b"UN" else self.order
        return np.frombuffer(raw, f"{order}u2", len(raw) // 2).astype(np.uint16)

    def word(self, keyword: str, default: int = 0) -> int:
        """The first of `words`."""
        words = self.words(keyword)
        return int(words[0]) if len(words) else default

    def items(self, keyword: str) -> list["Elements"]:
        """The items of a sequence."""
        element = self.index.get(keyword_dict[keyword])
        if element is None:
            return []
        return _parse_items(self.data, element, self.order, 0)[0]


def _number(text: str) -> float:
    try:
        number = float(text.replace(",", "."))  # some exporters follow the locale
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def is_explicit(data: memoryview, position: int) -> bool:
    """Whether the element at `position` states its VR. Files mislabel this, so the bytes decide."""
    return bytes(data[position + 4 : position + 6]) in VRS


def read_element(data: memoryview, position: int, order: str, explicit: bool) -> tuple[int, Element]:
    """The tag of the element at `position`, and the place of its value."""
    try:
        group, number, length = struct.unpack_from(f"{order}HHL", data, position)
        tag = group << 16 | number
        vr = bytes(data[position + 4 : position + 6])
        if not explicit or group == 0xFFFE or not (vr.isalpha() and vr.isupper()):
            return tag, Element(b"", position + 8, length)
        if vr in LONG_VRS:
            return tag, Element(vr, position + 12, struct.unpack_from(f"{order}L", data, position + 8)[0])
        return tag, Element(vr, position + 8, struct.unpack_from(f"{order}H", data, position + 6)[0])
    except struct.error:
        raise CutHeaderError from None


def parse_file_meta(data: memoryview, position: int) -> tuple[Elements, int]:
    """Index the file meta group, if one starts at `position`, and return where it ends."""
    index = {}
    explicit = is_explicit(data, position)
    while data[position : position + 2] in (b"\2\0", b"\0\0") and any(data[position : position + 8]):
        tag, index[tag] = read_element(data, position, "<", explicit)
        position = _skip(data, index[tag], "<", 0)
        if is_deflated(meta := Elements(data, "<", index)) and position == _stated_end(meta):
            break  # deflated bytes can look like one more element of the group
    return Elements(data, "<", index), position


def is_deflated(meta: Elements) -> bool:
    """Whether the data set after this file meta group is deflated."""
    return meta.text("TransferSyntaxUID") == "1.2.840.10008.1.2.1.99"


def _stated_end(meta: Elements) -> int | None:
    element = meta.index.get(0x00020000)
    return element and element.start + 4 + int.from_bytes(meta.raw("FileMetaInformationGroupLength"), "little")


def parse_data_set(data: memoryview, position: int, order: str) -> Elements:
    """Index a top-level data set up to its pixel data, whose length is left unchecked."""
    return _parse_elements(data, position, len(data), order, is_explicit(data, position), 0)[0]


def _parse_elements(
    data: memoryview, position: int, end: int, order: str, explicit: bool, depth: int
) -> tuple[Elements, int]:
    index: dict[int, Element] = {}
    while position < end:
        tag, element = read_element(data, position, order, explicit)
        if tag == ITEM_END and depth:
            return Elements(data, order, index), element.start
        if tag == 0 or depth > MAX_NESTING:
            raise damaged("DICOM header")
        index[tag] = element
        if tag == PIXEL_DATA and not depth:
            break
        position = _skip(data, element, order, depth)
    return Elements(data, order, index), position


def _skip(data: memoryview, element: Element, order: str, depth: int) -> int:
    if element.length != UNDEFINED_LENGTH:
        position = element.start + element.length
    else:
        position = _parse_items(data, element, order, depth, skip=True)[1]
    if position > len(data):
        raise CutHeaderError
    return position


def _parse_items(
    data: memoryview, sequence: Element, order: str, depth: int, skip: bool = False
) -> tuple[list[Elements], int]:
    """With `skip`, items of stated length are passed over unread: they may be the fragments of an icon."""
    order = "<" if sequence.vr == b"UN" else order
    items: list[Elements] = []
    position = sequence.start
    while position < sequence.start + sequence.length:
        tag, item = read_element(data, position, order, explicit=False)
        if tag == SEQUENCE_END:
            return items, item.start
        if tag != ITEM:
            raise damaged("DICOM header")
        position = item.start + item.length
        if not skip or item.length == UNDEFINED_LENGTH:
            explicit = bool(sequence.vr) and is_explicit(data, item.start)
            elements, position = _parse_elements(data, item.start, position, order, explicit, depth + 1)
            items.append(elements)
    return items, position
