"""The options of reading, checked once."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal

from monai_reshape.errors import InputError

MAX_PIXELS = 80_000_000

Window = int | Literal["range"] | tuple[float, float]


@dataclass(frozen=True)
class ReadOptions:
    """How a radiograph is read. Equal options have the same ``repr``, which can therefore key a cache.

    Args:
        size: Rows and columns of the result, or one number for a square. ``None`` keeps the file's size.
        equalize: Equalise the histogram, after any window.
        dynamic_window: Stretch the body of the histogram to [0, 1], leaving out thin tails and spikes.
        window: A number picks one of the file's VOI LUTs and windows, counted from 0 with the LUTs first.
            ``"range"`` takes the image's own range, and ``(center, width)`` gives a linear window.
        allow_for_processing: Read raw detector images (FOR PROCESSING), which are refused otherwise.
        reduced_decoding: Decode JPEG 2000 only to the coarsest level that still covers `size`: faster, but approximate.
        max_pixels: Larger images are refused before they are decoded.
    """

    size: int | tuple[int, int] | None = None
    equalize: bool = False
    dynamic_window: bool = False
    _: KW_ONLY
    window: Window = 0
    allow_for_processing: bool = False
    reduced_decoding: bool = False
    max_pixels: int = MAX_PIXELS

    def __post_init__(self) -> None:
        for name in ("equalize", "dynamic_window", "allow_for_processing", "reduced_decoding"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, got {getattr(self, name)!r}")
        if not _is_whole(self.max_pixels, 1):
            raise InputError(f"max_pixels must be a whole number above 0, got {self.max_pixels!r}")
        object.__setattr__(self, "size", _checked_size(self.size, self.max_pixels))
        object.__setattr__(self, "window", _checked_window(self.window))

    @property
    def shape(self) -> tuple[int, int] | None:
        """`size` as rows and columns."""
        return (self.size, self.size) if isinstance(self.size, int) else self.size


def _is_whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _checked_size(size: Any, max_pixels: int) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2 or not all(_is_whole(side, 1) for side in sides):
        raise InputError(f"size must be a whole number above 0, or two of them (rows, columns), got {size!r}")
    rows, columns = map(int, sides)
    if rows * columns > max_pixels:
        raise InputError(f"size {rows} x {columns} is past the limit of {max_pixels:,} pixels (max_pixels)")
    return rows, columns


def _checked_window(window: Any) -> Window:
    if isinstance(window, tuple | list):
        finite = all(isinstance(number, Real) and math.isfinite(number) for number in window)
        if len(window) == 2 and finite and window[1] >= 1:
            return float(window[0]), float(window[1])
    elif _is_whole(window, 0):
        return int(window)
    elif window == "range":
        return "range"
    raise InputError(
        f"window must be a number from 0, 'range', or (center, width) with a width of at least 1, got {window!r}"
    )
