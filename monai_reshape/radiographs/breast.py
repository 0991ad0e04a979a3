"""Finding the breast in a small copy of a mammogram.

Lengths are pixels of a copy whose longer side is `SMALL_SIDE`, about a millimetre each. Levels are shares of the
contrast between air and bright tissue, so that neither a grey background nor a dim image changes the result.
"""

from dataclasses import dataclass

import cv2
import numpy as np

SMALL_SIDE = 256
LINE_RADIUS = 3  # scratches, tape edges and letters are thinner than such a disc
STICKER_RADIUS = 16  # and stickers than this one
MARGIN = 5  # kept around the tissue, for skin too faint to find
FLAT = 0.02
SKIN_LEVEL = 0.015
LABEL_LEVELS = (0.08, 0.25, 0.5)
MIN_AIR_AREA = 0.005
MAX_AIR_LEVEL = 0.7  # of bright tissue's
MIN_SECOND_PART = 1 / 3  # of the largest part's area: the other breast of a cleavage view, but no sticker


@dataclass(frozen=True)
class Breast:
    """Where the breast lies in a small copy.

    Attributes:
        mask: The breast and a margin around it. It is never empty.
        air: The level of the background; 0 if there is none.
        faces_left: Whether the chest wall is at the right.
    """

    mask: np.ndarray
    air: float
    faces_left: bool


def find_breast(image: np.ndarray) -> Breast:
    """Find the breast in float32 levels, tissue bright. Where nothing stands out from a background, all is kept."""
    solid = cv2.medianBlur(image, 5)
    frame = _frame(solid)
    mask = np.zeros(image.shape, bool)
    image, solid = image[frame], solid[frame]
    bright = _bright_level(solid)
    air = _air_level(solid, bright)
    if air is None:
        mask[frame] = True
        return Breast(mask, 0.0, _faces_left(mask[frame], image))
    levels = (image - air) / (bright - air)
    noise = 1.5 * np.median(np.abs(image - solid)[solid <= air]) / (bright - air)
    mask[frame] = _outline(levels, SKIN_LEVEL + 2 * noise)
    return Breast(mask, air, _faces_left(mask[frame], levels))


def _frame(image: np.ndarray) -> tuple[slice, slice]:
    """What is left inside the padding and the bright edges of a film."""
    low, high = float(image.min()), float(image.max())
    frame = [slice(0, side) for side in image.shape]
    for axis in (1, 0, 1):
        lines = image[frame[0]].T[frame[1]] if axis else image[frame[0], frame[1]]
        ordered = np.sort(lines, axis=1)
        dark, middle, top = (ordered[:, round(share * (lines.shape[1] - 1))] for share in (0.1, 0.5, 1))
        padding = top <= low + 0.002 * (high - low)
        glare = dark >= low + 0.8 * (high - low)
        first = _border(padding, glare, middle, high - low)
        last = _border(padding[::-1], glare[::-1], middle[::-1], high - low)
        if first + last < len(lines):
            frame[axis] = slice(frame[axis].start + first, frame[axis].stop - last)
    return frame[0], frame[1]


def _border(padding: np.ndarray, glare: np.ndarray, middle: np.ndarray, contrast: float) -> int:
    """How many lines at the start are no part of the picture."""
    padded = int(padding.argmin())
    if not glare[padded : padded + LINE_RADIUS].any():
        return padded
    first = padded + int(glare[padded:].argmax())
    end = first + int(glare[first:].argmin())
    # Dense tissue along the chest wall fades slowly; clear film ends in a step.
    step = middle[first:end].max(initial=0) - middle[end : end + LINE_RADIUS + 1].min()
    return end + 1 if step > 0.2 * contrast else padded


def _bright_level(image: np.ndarray) -> float:
    """The level of bright tissue. A label has too few pixels to set it."""
    return float(np.quantile(image[image >= min(image.mean(), image.max())], 0.75))


def _air_level(image: np.ndarray, bright: float) -> float | None:
    """The level of the darkest flat expanse, if there is one."""
    window = np.ones((9, 9), np.uint8)
    smooth = cv2.blur(image, (3, 3))
    flat = image[cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, window) <= FLAT * bright]
    flat = np.sort(flat[flat < MAX_AIR_LEVEL * bright])
    least = int(MIN_AIR_AREA * image.size)
    if len(flat) <= least:
        return None
    # A film's fog is uneven, so take the upper part of it.
    darkest = flat[least]
    return float(np.quantile(flat[flat <= darkest + 0.06 * (bright - darkest)], 0.8))


def _outline(levels: np.ndarray, skin: float) -> np.ndarray:
    tissue = _open(_fill(levels > skin), LINE_RADIUS)
    body = _largest(_open(tissue, STICKER_RADIUS))
    if not body.any():
        body = _largest(tissue)
    if not body.any():
        return np.ones(levels.shape, bool)
    labels = np.zeros(levels.shape, bool)
    for level in LABEL_LEVELS:
        labels |= _overlapping(levels > level, body, 0.5, invert=True)
    labels = _grow(labels, 2)
    tissue = _overlapping(_open(tissue & ~labels, LINE_RADIUS), body, 0)
    glare = _grow((levels > LABEL_LEVELS[0]) & ~_grow(tissue, 2), 1)
    return tissue | (_grow(tissue, MARGIN) & ~labels & ~glare) if tissue.any() else body


def _fill(tissue: np.ndarray) -> np.ndarray:
    """Add the dark places that tissue or a skin line encloses: fat can be shown as black as air."""
    count, parts = cv2.connectedComponents((~tissue).view(np.uint8), connectivity=4)
    rim = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    is_air = np.bincount(rim, minlength=count) > 2 * STICKER_RADIUS
    is_air[parts[_shrink(~tissue, STICKER_RADIUS)]] = True
    return tissue | ~is_air[parts]


def _largest(mask: np.ndarray) -> np.ndarray:
    parts = cv2.connectedComponents(mask.view(np.uint8))[1]
    areas = np.bincount(parts[mask], minlength=1)
    return (areas > MIN_SECOND_PART * areas.max())[parts]


def _overlapping(mask: np.ndarray, other: np.ndarray, share: float, invert: bool = False) -> np.ndarray:
    """The connected parts of `mask` that have more than `share` of their area in `other`."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8))
    inside, areas = (np.bincount(parts[where], minlength=count) for where in (mask & other, mask))
    return ((inside > share * areas) ^ invert)[parts] & mask


def _shrink(mask: np.ndarray, radius: int) -> np.ndarray:
    """Erode by a disc. The image's border does not erode, since the breast goes on beyond it."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3) > radius


def _grow(mask: np.ndarray, radius: int) -> np.ndarray:
    return ~_shrink(~mask, radius)


def _open(mask: np.ndarray, radius: int) -> np.ndarray:
    return _grow(_shrink(mask, radius), radius)


def _faces_left(mask: np.ndarray, levels: np.ndarray) -> bool:
    """The breast is tallest at the chest wall; where it fills the frame, it is brightest there."""
    weights = np.trim_zeros((mask * (1 + levels.clip(0, 1))).sum(axis=0))
    ends = max(len(weights) // 6, 1)
    return bool(weights[-ends:].sum() > weights[:ends].sum())
