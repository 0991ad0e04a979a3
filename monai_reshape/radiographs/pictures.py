"""PNG, JPEG, TIFF and other plain picture files, at their full depth and turned as a viewer shows them."""

# imagecodecs takes any buffer, though its annotations leave out memoryview.
# mypy: disable-error-code="arg-type"

import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from monai_reshape.errors import InputError
from monai_reshape.radiographs.jpeg import Jpeg
from monai_reshape.radiographs.jpeg2000 import Jpeg2000
from monai_reshape.radiographs.options import ReadOptions
from monai_reshape.radiographs.stored import (
    StoredImage,
    check_one_frame,
    check_pixel_count,
    decoding,
    find_last,
    from_array,
    map_file,
    truncated,
)

Tag = ExifTags.Base
WHITE_IS_ZERO, THUMBNAIL, SEPARATE_PLANES = 0, 1, 2


def read_picture(path: Path, options: ReadOptions, kind: str) -> StoredImage:
    """Decode a file in the format that Pillow calls `kind`."""
    Image.init()
    with path.open("rb") as file, decoding(f"{kind} data"):
        if kind == "JPEG":
            return _read_jpeg(path, options)
        if kind == "TIFF" and (deep := _read_deep_tiff(path, file, options)):
            return deep
        # The format's own class reads the header alone, and unlike `Image.open` has no pixel limit of its own.
        file.seek(0)
        image = Image.OPEN[kind][0](file, "")
        check_pixel_count(image.height, image.width, options.max_pixels)
        if kind != "TIFF":
            check_one_frame(getattr(image, "n_frames", 1))
        return _read_png(path, image) if kind == "PNG" else _read_with_pillow(image)


def read_jpeg2000(path: Path, options: ReadOptions) -> StoredImage:
    """Decode a JPEG 2000 file, boxed or bare."""
    stream = Jpeg2000(map_file(path))
    check_pixel_count(*stream.shape, options.max_pixels)
    level = stream.coarsest_level(options.shape) if options.reduced_decoding and options.shape else 0
    pixels = stream.decode(luma_first=False, level=level)
    image = from_array(pixels.view(f"i{pixels.itemsize}") if stream.signed else pixels)
    return replace(image, samples=replace(image.samples, step=1 << level), shape=stream.shape)


def _read_with_pillow(image: Image.Image) -> StoredImage:
    deep = image.mode.startswith(("I", "F"))
    return from_array(np.asarray(image if deep else image.convert("RGBA" if image.mode == "P" else "L")))


def _read_jpeg(path: Path, options: ReadOptions) -> StoredImage:
    stream = Jpeg(map_file(path))
    check_pixel_count(*stream.shape, options.max_pixels)
    if stream.components == 4:
        raise InputError("a CMYK picture; save it as grey or RGB")
    return from_array(_upright(stream.decode(luma_first=stream.is_lossy), stream.exif))


def _read_png(path: Path, image: Image.Image) -> StoredImage:
    data = map_file(path)
    if find_last(data, b"IEND", 0) < 0:
        raise truncated("PNG data")
    # Pillow would cut 16-bit colour down to 8 bits.
    return from_array(_upright(imagecodecs.png_decode(data), image.info.get("exif", b"")))


def _tiff_pages(file: BinaryIO) -> list[dict[int, Any]]:
    """The tags of each page."""
    header = file.read(16)
    directory = ImageFileDirectory_v2(header if b"+" in header[2:4] else header[:8])  # "+" marks BigTIFF
    pages = {}
    while (offset := directory.next) and offset not in pages:
        file.seek(offset)
        directory.load(file)
        pages[offset] = dict(directory)
    return list(pages.values())


def _read_deep_tiff(path: Path, file: BinaryIO, options: ReadOptions) -> StoredImage | None:
    """Check any TIFF, and decode it if it has over 8 bits, of which Pillow reads only some kinds."""
    tags, *others = _tiff_pages(file)
    check_one_frame(1 + sum(not page.get(Tag.NewSubfileType, 0) & THUMBNAIL for page in others))
    check_pixel_count(tags[Tag.ImageLength], tags[Tag.ImageWidth], options.max_pixels)
    data = map_file(path)
    starts = tags.get(Tag.StripOffsets) or tags[Tag.TileOffsets]
    if np.max(np.add(starts, tags.get(Tag.StripByteCounts) or tags[Tag.TileByteCounts])) > len(data):
        raise truncated("TIFF data")
    if np.max(tags.get(Tag.BitsPerSample, 1)) <= 8:
        return None
    pixels = imagecodecs.tiff_decode(data)
    if pixels.ndim == 3 and tags.get(Tag.PlanarConfiguration) == SEPARATE_PLANES:
        pixels = pixels.transpose(1, 2, 0)
    stored = from_array(_turned(pixels, tags.get(Tag.Orientation)))
    return replace(stored, inverted=tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO)


def _upright(pixels: np.ndarray, exif: bytes) -> np.ndarray:
    tags = Image.Exif()
    with suppress(SyntaxError, struct.error):  # viewers show a picture with broken EXIF data as it is stored
        tags.load(exif)
    return _turned(pixels, tags.get(Tag.Orientation))


def _turned(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Apply one of the eight orientations of TIFF and EXIF."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
