"""Telling a file's format from its first bytes, and a broken image from a file that never was one."""

import re
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from pydicom.datadict import DicomDictionary

from monai_reshape.errors import InputError
from monai_reshape.radiographs.stored import COPY_AGAIN, NotAnImageError

HEAD_SIZE = 4096
SIGNATURES = {
    "DICOM": rb".{128}DICM|DICM\x02\0",
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{4}\0{4}",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF.{4}WEBP",
    "PPM": rb"P[2356]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s+\d+\s",
    "NIFTI": rb".{344}n\+1\0|.{4}n\+2\0",
}
IMAGE_SUFFIXES = re.compile(
    r"\.(dcm|dicom|dic|dc3|ima|img|png|jpe?g|jpe|jfif|jls|ljpe?g|jp2|j2[kc]|jph|jxl|tiff?|bmp|gif|webp|p[gpn]m|nii"
    r"|hei[cf]|avif|mha|nrrd)(\.(gz|bz2|xz|zst|zip|part|partial|crdownload))?$",
    re.IGNORECASE,
)
# Archives and scanners name DICOM files IM0001, or by a UID.
BARE_NAME = re.compile(r"[^.]+|.+\.\d+")
TEXT = re.compile(rb"[^\0-\x08\x0e-\x19]+")


def identify(path: Path) -> str:
    """Return a key of `SIGNATURES`, or ``"NIFTI.GZ"``.

    Raises:
        NotAnImageError: Neither content nor name suggests an image.
        InputError: The content is unknown, but the file may have been a radiograph.
    """
    if not path.is_file():
        raise InputError("a folder, not an image file" if path.is_dir() else "no such file")
    with path.open("rb") as file:
        head = file.read(HEAD_SIZE)
    if kind := _by_signature(head):
        return kind
    if head.startswith(b"\x1f\x8b") and (kind := _inside_gzip(head)):
        if kind != "NIFTI":
            raise InputError("an image packed with gzip; unpack it first")
        return "NIFTI.GZ"
    if IMAGE_SUFFIXES.search(path.name) or (BARE_NAME.fullmatch(path.name) and not TEXT.fullmatch(head)):
        cause = "damaged, or not in a supported format (DICOM, PNG, JPEG, TIFF, NIfTI)" if head else "the file is empty"
        raise InputError(f"{cause}; {COPY_AGAIN}")
    raise NotAnImageError("not an image (DICOM, PNG, JPEG, TIFF or NIfTI)")


def _by_signature(head: bytes) -> str | None:
    for kind, signature in SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    return "DICOM" if _starts_with_element(head) else None


def _inside_gzip(head: bytes) -> str | None:
    with suppress(zlib.error):
        return _by_signature(zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, HEAD_SIZE))
    return None


def _starts_with_element(head: bytes) -> bool:
    """Whether this is a bare DICOM data set: a short element of an early group, with no preamble before it."""
    for order in "<>" if len(head) >= 8 else "":
        group, number, length = struct.unpack_from(f"{order}HHL", head)
        explicit = re.match(rb"[A-Z]{2}", head[4:6]) is not None
        if number == 0:  # a group length
            plausible = group in (0, 2, 8) and (head[4:6] == b"UL" or (order == "<" and length == 4))
        else:
            known = 2 <= group <= 0x28 and (group << 16 | number) in DicomDictionary
            plausible = known and (explicit or (order == "<" and length < 256))
        if plausible:
            return True
    return False
