"""What every file format is first turned into: an integer code for each pixel, and the meaning of each code."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from monai_reshape.errors import InputError

COPY_AGAIN = "copy or export it again"

View = Callable[[np.ndarray], np.ndarray]


class NotAnImageError(InputError):
    """The file is sound but no image at all, such as a DICOMDIR, a report or a table."""


@dataclass(frozen=True)
class Samples:
    """Decoded grey samples.

    Attributes:
        codes: Rows x columns, uint8 or uint16.
        bits: How many bits of a code hold the value.
        shift: The position of the lowest of them. Bits above and below are junk.
        signed: Whether those bits are in two's complement.
        step: Original pixels from one sample to the next; above 1 only after reduced decoding.
    """

    codes: np.ndarray
    bits: int
    shift: int = 0
    signed: bool = False
    step: int = 1

    def values(self) -> np.ndarray:
        """The stored value of each pattern of `bits` bits."""
        patterns = np.arange(1 << self.bits, dtype=np.float64)
        if self.signed:
            patterns[len(patterns) // 2 :] -= len(patterns)
        return patterns

    def counts(self) -> np.ndarray:
        """How many pixels hold each pattern."""
        size = 1 << 8 * self.codes.itemsize
        by_code = cv2.calcHist([self.codes], [0], None, [size], [0, size])
        return by_code.reshape(-1, 1 << self.bits, 1 << self.shift).sum(axis=(0, 2), dtype=np.float64)

    def table(self, levels: np.ndarray) -> np.ndarray:
        """Turn a level for each pattern into a level for each code, whatever its junk bits."""
        junk_above = 8 * self.codes.itemsize - self.bits - self.shift
        return np.tile(levels.astype(np.float32).repeat(1 << self.shift), 1 << junk_above)


@dataclass(frozen=True)
class StoredImage:
    """Samples, and what the file says about showing them.

    Attributes:
        samples: The pixels.
        shape: Rows and columns of the original.
        values: For each pattern of the samples, the value that a window applies to.
        views: For each of the file's VOI LUTs and windows, the function from `values` to levels in [0, 1].
        padding: For each pattern, whether it marks pixels outside the image.
        inverted: Whether low values are shown bright.
        spacing: Millimetres between rows and between columns.
        tags: The allow-listed tags that the file has.
    """

    samples: Samples
    shape: tuple[int, int]
    values: np.ndarray
    views: list[View] = field(default_factory=list)
    padding: np.ndarray | None = None
    inverted: bool = False
    spacing: tuple[float, float] | None = None
    tags: dict[str, str] = field(default_factory=dict)


def from_array(pixels: np.ndarray) -> StoredImage:
    """Wrap a grey or RGB(A) array of any type. Floats and wide integers are placed on 65,536 levels."""
    grey = to_grey(pixels)
    if grey.dtype.kind in "iu" and grey.itemsize <= 2:
        samples = Samples(as_codes(grey), 8 * grey.itemsize, signed=grey.dtype.kind == "i")
        return StoredImage(samples, grey.shape, samples.values())
    low, high = float(grey.min()), float(grey.max())
    if not np.isfinite(high - low):
        raise InputError("some pixels are NaN or infinite; replace them with numbers")
    exact = high - low <= 0xFFFF and (grey.dtype.kind != "f" or high == low)
    spacing = 1.0 if exact else (high - low) / 0xFFFF
    codes = np.rint((grey.astype(np.float64) - low) / spacing).astype(np.uint16, order="C")
    samples = Samples(codes, 16)
    return StoredImage(samples, grey.shape, low + spacing * samples.values())


def as_codes(pixels: np.ndarray) -> np.ndarray:
    """The bit patterns of 8- or 16-bit integers as a plain unsigned array, copied only if they must be."""
    return np.require(pixels, pixels.dtype.newbyteorder("="), ["C", "A"]).view(f"u{pixels.itemsize}")


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """The luminance of RGB(A) pixels, which is exact where the channels are equal. Alpha is dropped."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3:
        return pixels[..., 0]
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return cv2.cvtColor(as_codes(pixels[..., :3]), cv2.COLOR_RGB2GRAY)
    return pixels[..., :3] @ np.array([0.299, 0.587, 0.114])


def map_file(path: Path) -> memoryview:
    """A file's bytes, read only as they are touched. Changes to them stay in memory."""
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def find_last(data: memoryview, marker: bytes, start: int) -> int:
    """Where `marker` last occurs from `start` on, or -1. It is expected at the very end."""
    for first in (max(start, len(data) - 64), start):
        if (found := bytes(data[first:]).rfind(marker)) >= 0:
            return first + found
    return -1


def check_pixel_count(rows: int, columns: int, limit: int) -> None:
    """Refuse an empty or oversized image; call it before decoding."""
    if rows < 1 or columns < 1:
        raise InputError(f"its header gives no size for the image; {COPY_AGAIN}")
    if rows * columns > limit:
        raise InputError(
            f"{rows} x {columns} pixels is past the limit of {limit:,}; scale the image down, or raise max_pixels"
        )


def check_one_frame(frames: float) -> None:
    """Refuse a file of several frames, since no one of them stands for it."""
    if frames > 1:
        raise InputError(f"a multi-frame file ({frames:g} frames); save the frame you need as a file of its own")


def truncated(part: str) -> InputError:
    """The error for a file that ends too soon."""
    return InputError(f"truncated: its {part} is cut short; {COPY_AGAIN}")


def damaged(part: str) -> InputError:
    """The error for a part that makes no sense."""
    return InputError(f"its {part} is damaged or truncated; {COPY_AGAIN}")


@contextmanager
def decoding(part: str) -> Iterator[None]:
    """Report a library's failure as damage to `part`, without its own message, which may quote the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception:
        raise damaged(part) from None
