"""Finding the breast in a small copy of a mammogram."""

from dataclasses import dataclass

import cv2
import numpy as np

SMALL_SIDE = 256


@dataclass(frozen=True)
class Breast:
    """Where the breast lies."""

    mask: np.ndarray
    air: float
    faces_left: bool


def find_breast(image: np.ndarray) -> Breast:
    """Find the breast in float32 levels."""
    dark = image[image <= image.mean()]
    air = float(np.quantile(dark, 0.7)) if dark.size else 0.0
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))
    tissue = cv2.morphologyEx((image > air + 0.03).astype(np.uint8), cv2.MORPH_OPEN, disc)
    count, parts, stats, _ = cv2.connectedComponentsWithStats(tissue)
    if count < 2:
        return Breast(np.ones(image.shape, bool), 0.0, False)
    mask = parts == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    heights = np.trim_zeros(mask.sum(axis=0))
    faces_left = heights @ np.linspace(-1, 1, len(heights)) > 0
    return Breast(cv2.dilate(mask.astype(np.uint8), disc) > 0, air, bool(faces_left))
