"""PNG, JPEG, TIFF and other plain picture files, at their full depth and turned as a viewer shows them."""

from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from monai_reshape.errors import InputError
from monai_reshape.radiographs.jpeg import Jpeg
from monai_reshape.radiographs.jpeg2000 import Jpeg2000
from monai_reshape.radiographs.options import ReadOptions
from monai_reshape.radiographs.stored import (
    StoredImage,
    check_one_frame,
    check_pixel_count,
    decoding,
    from_array,
    truncated,
)

Tag = ExifTags.Base
WHITE_IS_ZERO, SEPARATE_PLANES = 0, 2


def read_picture(path: Path, options: ReadOptions, kind: str) -> StoredImage:
    """Decode a file in the format that Pillow calls `kind`."""
    Image.init()
    with path.open("rb") as file, decoding(f"{kind} data"):
        if kind == "JPEG":
            return _read_jpeg(path, options)
        # The format's own class reads the header alone, and unlike `Image.open` has no pixel limit of its own.
        image = Image.OPEN[kind][0](file, "")
        check_pixel_count(image.height, image.width, options.max_pixels)
        check_one_frame(getattr(image, "n_frames", 1))
        if kind == "PNG":
            return _read_png(path, image)
        if kind == "TIFF" and np.max(image.getexif().get(Tag.BitsPerSample, 1)) > 8:
            return _read_deep_tiff(path, image)
        return _read_with_pillow(image)


def read_jpeg2000(path: Path, options: ReadOptions) -> StoredImage:
    """Decode a JPEG 2000 file, boxed or bare."""
    stream = Jpeg2000(path.read_bytes())
    check_pixel_count(*stream.shape, options.max_pixels)
    level = stream.coarsest_level(options.shape) if options.reduced_decoding and options.shape else 0
    pixels = stream.decode(luma_first=False, level=level)
    image = from_array(pixels.view(f"i{pixels.itemsize}") if stream.signed else pixels)
    return replace(image, samples=replace(image.samples, step=1 << level), shape=stream.shape)


def _read_with_pillow(image: Image.Image) -> StoredImage:
    deep = image.mode.startswith(("I", "F"))
    return from_array(np.asarray(image if deep else image.convert("RGBA" if image.mode == "P" else "L")))


def _read_jpeg(path: Path, options: ReadOptions) -> StoredImage:
    stream = Jpeg(path.read_bytes())
    check_pixel_count(*stream.shape, options.max_pixels)
    if stream.components == 4:
        raise InputError("a CMYK picture; save it as grey or RGB")
    return from_array(_upright(stream.decode(luma_first=stream.is_lossy), stream.exif))


def _read_png(path: Path, image: Image.Image) -> StoredImage:
    data = path.read_bytes()
    if b"IEND" not in data[-(1 << 16) :]:
        raise truncated("PNG data")
    # Pillow would cut 16-bit colour down to 8 bits.
    return from_array(_upright(imagecodecs.png_decode(data), image.info.get("exif", b"")))


def _read_deep_tiff(path: Path, image: Image.Image) -> StoredImage:
    tags, data = image.getexif(), path.read_bytes()
    starts = tags.get(Tag.StripOffsets) or tags[Tag.TileOffsets]
    if np.max(np.add(starts, tags.get(Tag.StripByteCounts) or tags[Tag.TileByteCounts])) > len(data):
        raise truncated("TIFF data")
    pixels = imagecodecs.tiff_decode(data)
    if pixels.ndim == 3 and tags.get(Tag.PlanarConfiguration) == SEPARATE_PLANES:
        pixels = pixels.transpose(1, 2, 0)
    stored = from_array(_turned(pixels, tags.get(Tag.Orientation)))
    return replace(stored, inverted=tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO)


def _upright(pixels: np.ndarray, exif: bytes) -> np.ndarray:
    tags = Image.Exif()
    tags.load(exif)
    return _turned(pixels, tags.get(Tag.Orientation))


def _turned(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Apply one of the eight orientations of TIFF and EXIF."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
