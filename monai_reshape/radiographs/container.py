"""A DICOM file's outer layers (PS3.10): preamble, file meta, byte order, deflation and fragments."""

import zlib
from contextlib import suppress
from pathlib import Path

from pydicom import uid

from monai_reshape.radiographs.elements import (
    ITEM,
    PIXEL_DATA,
    SEQUENCE_END,
    UNDEFINED_LENGTH,
    CutHeaderError,
    Element,
    Elements,
    is_deflated,
    is_explicit,
    parse_data_set,
    parse_file_meta,
    read_element,
)
from monai_reshape.radiographs.stored import check_one_frame, damaged, decoding, map_file, truncated

# A deflated header is looked for in ever longer starts, so that an oversized image is refused before it is inflated.
DEFLATED_HEADER_SIZES = (1 << 16, 1 << 20, 1 << 24, 1 << 27)
FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51")


class DicomFile:
    """A DICOM file, mapped into memory with its header indexed. The pixel data stays untouched until asked for."""

    def __init__(self, path: Path) -> None:
        self._data = map_file(path)
        start = next((at + 4 for at in (128, 0) if self._data[at : at + 4] == b"DICM"), 0)
        self.meta, self._start = parse_file_meta(self._data, start)
        self.syntax = self.meta.text("TransferSyntaxUID")
        self.header = self._inflate_header() if is_deflated(self.meta) else self._parse_header()

    def _parse_header(self) -> Elements:
        group = self._data[self._start : self._start + 2]
        if len(group) < 2:
            raise CutHeaderError
        if self.syntax:
            big_endian = self.syntax == uid.ExplicitVRBigEndian
        else:
            big_endian = is_explicit(self._data, self._start) and group[0] < group[1]
        return parse_data_set(self._data, self._start, ">" if big_endian else "<")

    def _inflate(self, size: int) -> tuple[memoryview, bool]:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        with decoding("deflated data"):
            data = inflater.decompress(self._data[self._start :], size)
        if len(data) < size and not inflater.eof:
            raise truncated("deflated data")
        return memoryview(data), inflater.eof

    def _inflate_header(self) -> Elements:
        for size in DEFLATED_HEADER_SIZES:
            data, whole = self._inflate(size)
            with suppress(CutHeaderError):
                header = parse_data_set(data, 0, "<")
                if whole or PIXEL_DATA in header.index:
                    return header
        raise CutHeaderError

    @property
    def sop_class(self) -> str:
        """The UID that says what kind of object this is."""
        return self.header.text("SOPClassUID") or self.meta.text("MediaStorageSOPClassUID")

    @property
    def pixel_element(self) -> Element:
        """Where the pixel data lies."""
        return self.header.index[PIXEL_DATA]

    @property
    def encapsulated(self) -> bool:
        """Whether the pixel data comes in fragments. Some writers state their total length, against the standard."""
        _, start, length = self.pixel_element
        has_items = length >= 8 and self._data[start : start + 4] == b"\xfe\xff\x00\xe0"
        return length == UNDEFINED_LENGTH or (has_items and self.syntax not in uid.UncompressedTransferSyntaxes)

    def native_frame(self, size: int, shortest_side: int) -> memoryview:
        """The uncompressed pixel data, which must be one frame of `size` bytes; it keeps the pad to an even length."""
        _, start, length = self.pixel_element
        if length < size:
            raise truncated("pixel data")
        if length > size + 1:
            check_one_frame(length // size)
        data = self._inflate(start + length)[0] if is_deflated(self.meta) else self._data
        if start + length > len(data):
            raise truncated("pixel data")
        # Writers leave a few stray bytes; as many as a row or column of pixels mean that the size is wrong.
        if length >= size + max(shortest_side, 2) and any(data[start + size : start + length]):
            raise damaged("header, whose rows and columns do not fit the pixel data,")
        return data[start : start + min(length, size + size % 2)]

    def encapsulated_frame(self) -> memoryview:
        """The fragments of the one frame, joined. Changing these bytes leaves the file as it is."""
        items: list[memoryview] = []
        _, position, length = self.pixel_element
        end = position + length
        while position != end:
            if position + 8 > len(self._data):
                raise truncated("pixel data")
            tag, item = read_element(self._data, position, "<", explicit=False)
            if tag == SEQUENCE_END and items:
                break
            if tag != ITEM:
                raise damaged("pixel data")
            position = item.start + item.length
            items.append(self._data[item.start : position])
        if position > len(self._data):
            raise truncated("pixel data")
        offsets, *fragments = items
        starts = sum(bytes(fragment[:4]).startswith(FRAME_STARTS) for fragment in fragments)
        check_one_frame(len(offsets) // 4 if self.syntax == uid.RLELossless else starts)
        return fragments[0] if len(fragments) == 1 else memoryview(bytearray().join(fragments))
