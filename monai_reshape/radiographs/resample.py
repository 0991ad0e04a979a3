"""An exact area resize that looks pixels up strip by strip, so that no full-size float image is ever made."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

# Pixels in one look-up, and multiplications in one matrix product: few enough to stay in the processor's cache, and
# for OpenCV and the BLAS to stay on one thread.
WORK_SIZE = 250_000
# From this scale on, neighbouring output rows share too few inputs to gain from one product.
ROW_BY_ROW_SCALE = 4
# Output rows that are finished together, so that the half-resized pixels are still in the cache.
BLOCK_ROWS = 256


class Band(NamedTuple):
    """A dense block of the resize matrix of one axis."""

    outputs: slice
    start: int
    stop: int
    weights: np.ndarray


@lru_cache(maxsize=32)
def _bands(inputs: int, outputs: int, original: int, step: int, count: int) -> list[Band]:
    """Split the resize matrix of one axis into blocks of `count` outputs.

    An output pixel is the mean over its footprint. When enlarging, a footprint one input wide interpolates linearly.
    Input k is centred on original pixel `k * step`, as the samples of a wavelet level are.
    """
    scale = original / step / outputs
    width = max(scale, 1)
    span = min(inputs, math.ceil((count - 1) * scale + width) + 1)
    centers = np.arange(-(-outputs // count) * count).clip(max=outputs - 1) + 0.5
    centers = (centers * scale + 0.5 - 0.5 / step).clip(0.5, inputs - 0.5).reshape(-1, count, 1)
    starts = np.floor(centers[:, 0, 0] - width / 2).clip(0, inputs - span).astype(int)
    edges = starts[:, None, None] + np.arange(span + 1)
    weights = np.diff(edges.clip(centers - width / 2, centers + width / 2))
    weights = (weights / weights.sum(axis=2, keepdims=True)).astype(np.float32)
    return [
        Band(slice(first, first + count), start, start + span, block[: outputs - first])
        for first, start, block in zip(range(0, outputs, count), starts.tolist(), weights, strict=True)
    ]


def _band_size(scale: float, length: int) -> int:
    """How many outputs to compute in one product, when each is a line of `length` pixels."""
    return max(1, int(math.sqrt(WORK_SIZE / (length * (max(scale, 1) + 1)))))


def resize(
    image: np.ndarray,
    shape: tuple[int, int],
    table: np.ndarray | None = None,
    original_shape: tuple[int, int] | None = None,
    step: int = 1,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Resize `image`, or ``table[image]``, to `shape`: by area when shrinking, linearly when enlarging.

    Args:
        image: Rows x columns; uint8 or uint16 if there is a table.
        shape: Rows and columns of the float32 result.
        table: A float32 level for each of the 256 or 65,536 codes.
        original_shape: With `step`, describes an image that holds every `step`-th pixel of a larger one.
        step: See `original_shape`.
        out: Where to put the result.
    """
    rows, columns = image.shape
    original_rows, original_columns = original_shape or image.shape
    count = 1 if rows >= ROW_BY_ROW_SCALE * shape[0] else _band_size(rows / shape[0], columns)
    bands = _bands(rows, shape[0], original_rows, step, count)
    per_block = max(1, BLOCK_ROWS // count)
    shortened = np.empty((min(per_block * count, shape[0]), columns), np.float32)
    count = _band_size(columns / shape[1], len(shortened))
    column_bands = _bands(columns, shape[1], original_columns, step, count)
    result = np.empty(shape, np.float32) if out is None else out
    for first in range(0, len(bands), per_block):
        block = result[bands[first].outputs.start :][: len(shortened)]
        _shorten(image, table, bands[first : first + per_block], shortened)
        for outputs, start, stop, weights in column_bands:
            np.matmul(shortened[: len(block), start:stop], weights.T, out=block[:, outputs])
    return result


def _shorten(image: np.ndarray, table: np.ndarray | None, bands: list[Band], out: np.ndarray) -> None:
    """Put the output rows of `bands`, still at the image's width, at the top of `out`."""
    span = bands[0].stop - bands[0].start
    per_strip = max(1, WORK_SIZE // (span * image.shape[1]))
    buffer, row = np.empty((per_strip * span, image.shape[1]), np.float32), 0
    for first in range(0, len(bands), per_strip):
        group = bands[first : first + per_strip]
        top = group[0].start
        strip = image[top : group[-1].stop]
        if table is not None:
            strip = cv2.LUT(strip, table, buffer[: len(strip)])
        for _, start, stop, weights in group:
            np.matmul(weights, strip[start - top : stop - top], out=out[row : row + len(weights)])
            row += len(weights)
