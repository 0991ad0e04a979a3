"""Rounding preprocessed pixels to the 16 bits that a cache keeps, so that every way of scoring sees the same values."""

import numpy as np

from monai_reshape.errors import InputError

TOP_LEVEL = 65535


def to_levels(image: np.ndarray, name: str) -> np.ndarray:
    """Return the pixels as whole floats, with 1 at `TOP_LEVEL`. Refuse a blank image by its `name`."""
    levels = np.rint(image * TOP_LEVEL)
    if not -np.inf < levels.min() < levels.max() < np.inf:
        raise InputError(f"{name}: it is blank, its window hides all of it, or its values are not finite")
    return levels
