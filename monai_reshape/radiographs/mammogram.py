"""From a mammogram's file to the breast alone, through one look-up table and one resize of the crop."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from monai_reshape.radiographs import histogram
from monai_reshape.radiographs.breast import SMALL_SIDE, Breast, find_breast
from monai_reshape.radiographs.options import ReadOptions
from monai_reshape.radiographs.reading import Radiograph, _display_levels, _naming, _read_stored
from monai_reshape.radiographs.resample import resize
from monai_reshape.radiographs.stored import Samples

# The small copy and the histogram come from a grid of samples this many times finer than the small copy.
OVERSAMPLING = 2


@dataclass(frozen=True)
class Mammogram(Radiograph):
    """A `Radiograph` cut to the breast, whose pixel (row, column) lies at ``scale * (row, column) + offset`` in the file.

    The scale of the columns is negative if the image was mirrored.
    """

    scale: np.ndarray
    offset: np.ndarray


def read_mammogram(
    path: str | Path,
    size: int | tuple[int, int] | None = None,
    equalize: bool = False,
    dynamic_window: bool = False,
    **options: Any,
) -> Mammogram:
    """Read a file as `read_radiograph` does, and keep only the breast: chest wall at the left, on a black background.

    The crop is scaled to fit `size` with its aspect ratio kept; ``None`` gives it at the file's resolution. Equalisation
    and the dynamic window count only the breast's pixels. Safe to call from several threads.
    """
    checked = ReadOptions(size, equalize, dynamic_window, **options)
    with _naming(path):
        image = _read_stored(Path(path), checked)
        levels = _display_levels(image, replace(checked, equalize=False, dynamic_window=False))
    samples = image.samples
    grid = _sample(samples.codes, OVERSAMPLING * SMALL_SIDE)
    breast = find_breast(_shrink(cv2.LUT(grid, samples.table(levels))))
    levels = _breast_levels(histogram.stretch(levels, breast.air, 1), replace(samples, codes=grid), breast, checked)
    pixels, scale, offset = cut_out(samples.codes, breast, checked.shape, samples.table(levels))
    np.minimum(pixels, 1, out=pixels)  # weights add up to 1 only within rounding
    return Mammogram(pixels, image.shape, image.spacing, image.tags, scale * samples.step, offset * samples.step)


def cut_out(
    image: np.ndarray, breast: Breast, shape: tuple[int, int] | None, table: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit the breast of `image`, or of ``table[image]``, into `shape`; return it with a `Mammogram`'s scale and offset."""
    cell = np.divide(image.shape, breast.mask.shape)
    left, top, width, height = cv2.boundingRect(breast.mask.view(np.uint8))
    start, stop = np.rint(np.array([[top, left], [top + height, left + width]]) * cell).astype(int)
    crop = image[start[0] : stop[0], start[1] : stop[1]]
    shape = shape or crop.shape
    rows, columns = _fit(crop.shape, min(np.divide(shape, crop.shape)))
    if (rows, columns) != crop.shape:
        content = resize(crop, (rows, columns), table)
    else:
        content = crop.astype(np.float32) if table is None else cv2.LUT(crop, table)
    # Enlarging the mask linearly makes its edge a ramp, not a staircase.
    content *= cv2.resize(breast.mask[top : top + height, left : left + width].astype(np.float32), (columns, rows))
    above = (shape[0] - rows) // 2
    pixels = np.zeros(shape, np.float32)
    pixels[above : above + rows, :columns] = content[:, ::-1] if breast.faces_left else content
    scale = np.divide(crop.shape, (rows, columns)) * (1, -1 if breast.faces_left else 1)
    corner = np.array([start[0] - above * scale[0], stop[1] if breast.faces_left else start[1]])
    return pixels, scale, corner + (scale - 1) / 2


def _fit(shape: tuple[int, ...], zoom: float) -> tuple[int, int]:
    return max(round(shape[0] * zoom), 1), max(round(shape[1] * zoom), 1)


def _sample(image: np.ndarray, side: int) -> np.ndarray:
    """An even grid of pixels, at most `side` along each axis. The others are not even read from the file."""
    shape = _fit(image.shape, min(side / max(image.shape), 1))
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _shrink(image: np.ndarray) -> np.ndarray:
    shape = _fit(image.shape, min(SMALL_SIDE / max(image.shape), 1))
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)


def _breast_levels(levels: np.ndarray, grid: Samples, breast: Breast, options: ReadOptions) -> np.ndarray:
    """Apply the dynamic window and equalisation to `levels`, by the histogram of the breast alone."""
    if not (options.equalize or options.dynamic_window):
        return levels
    inside = cv2.resize(breast.mask.view(np.uint8), grid.codes.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    counts = replace(grid, codes=grid.codes[inside > 0][None]).counts()
    seen, rank = np.unique(levels[counts > 0], return_inverse=True)
    mapped, counts = seen, np.bincount(rank, counts[counts > 0])
    if options.dynamic_window:
        mapped = histogram.dynamic_window(mapped, counts)
    if options.equalize:
        mapped = histogram.equalize(mapped, counts)
    return np.interp(levels, seen, mapped)
