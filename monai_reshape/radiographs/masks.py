"""Morphology of boolean masks, by discs. The image's border never erodes, since anatomy goes on beyond it."""

import cv2
import numpy as np


def distance(mask: np.ndarray) -> np.ndarray:
    """About how far each pixel is from the nearest one outside the mask; huge if there is none."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)


def shrink(mask: np.ndarray, radius: int) -> np.ndarray:
    """Erode, in a time that does not depend on the radius."""
    return distance(mask) > radius


def grow(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate."""
    return ~shrink(~mask, radius)


def wider_than(mask: np.ndarray, radius: int) -> np.ndarray:
    """Open: keep the places where a disc fits."""
    return grow(shrink(mask, radius), radius)


def label(mask: np.ndarray, connectivity: int = 8) -> tuple[int, np.ndarray]:
    """Number the connected parts from 1, and the rest 0; return how many numbers that takes, and each pixel's."""
    return cv2.connectedComponents(mask.view(np.uint8), connectivity=connectivity)


def largest_parts(mask: np.ndarray, share: float) -> np.ndarray:
    """The connected parts with more than `share` of the largest one's area."""
    parts = label(mask)[1]
    areas = np.bincount(parts[mask], minlength=1)
    return (areas > share * areas.max()).take(parts)


def parts_in(mask: np.ndarray, region: np.ndarray, share: float = 0) -> np.ndarray:
    """The connected parts that have more than `share` of their area in `region`."""
    count, parts = label(mask)
    inside, areas = (np.bincount(parts[where], minlength=count) for where in (mask & region, mask))
    return (inside > share * areas).take(parts)
