"""An exact area resize that looks pixels up strip by strip, so that no full-size float image is ever made."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

# Multiplications in one matrix product: few enough to stay in the cache, and on one thread of the BLAS.
PRODUCT_SIZE = 1 << 18


def _bands(
    inputs: int, outputs: int, original: int, step: int, across: int
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Split the resize matrix of one axis into small dense blocks: (outputs, inputs, weights).

    An output pixel is the mean over its footprint. When enlarging, a footprint one input wide interpolates linearly.
    Input k is centred on original pixel `k * step`, as the samples of a wavelet level are.
    """
    scale = original / step / outputs
    width = max(scale, 1)
    count = max(1, int(math.sqrt(PRODUCT_SIZE / (across * (width + 1)))))
    span = min(inputs, math.ceil((count - 1) * scale + width) + 1)
    centers = np.arange(-(-outputs // count) * count).clip(max=outputs - 1) + 0.5
    centers = (centers * scale + 0.5 - 0.5 / step).clip(0.5, inputs - 0.5).reshape(-1, count, 1)
    firsts = np.floor(centers[:, 0, 0] - width / 2).clip(0, inputs - span).astype(int)
    edges = firsts[:, None, None] + np.arange(span + 1)
    weights = np.diff(edges.clip(centers - width / 2, centers + width / 2))
    weights = (weights / weights.sum(axis=2, keepdims=True)).astype(np.float32)
    for start, first, block in zip(range(0, outputs, count), firsts.tolist(), weights, strict=True):
        yield slice(start, start + count), slice(first, first + span), block[: outputs - start]


def resize(
    image: np.ndarray,
    shape: tuple[int, int],
    table: np.ndarray | None = None,
    original_shape: tuple[int, int] | None = None,
    step: int = 1,
) -> np.ndarray:
    """Resize `image`, or ``table[image]``, to `shape`: by area when shrinking, linearly when enlarging.

    Args:
        image: Rows x columns; uint8 or uint16 if there is a table.
        shape: Rows and columns of the float32 result.
        table: A float32 level for each of the 256 or 65,536 codes.
        original_shape: With `step`, describes an image that holds every `step`-th pixel of a larger one.
        step: See `original_shape`.
    """
    rows, columns = image.shape
    original_rows, original_columns = original_shape or image.shape
    shortened = np.empty((shape[0], columns), np.float32)
    strip = None
    for outputs, inputs, weights in _bands(rows, shape[0], original_rows, step, columns):
        strip = image[inputs] if table is None else cv2.LUT(image[inputs], table, strip)
        np.matmul(weights, strip, out=shortened[outputs])
    result = np.empty(shape, np.float32)
    for outputs, inputs, weights in _bands(columns, shape[1], original_columns, step, shape[0]):
        np.matmul(shortened[:, inputs], weights.T, out=result[:, outputs])
    return result
