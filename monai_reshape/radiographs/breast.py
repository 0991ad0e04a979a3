"""Finding the breast in a small copy of a mammogram.

Lengths are pixels of a copy whose longer side is `SMALL_SIDE`, about a millimetre each. Levels are shares of the
contrast between air and bright tissue, so that neither a grey background nor a dim image changes the result.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from monai_reshape.radiographs import film, masks

SMALL_SIDE = 256
LINE_RADIUS = 3  # scratches, tape edges and letters are thinner than such a disc
STICKER_RADIUS = 16  # and stickers than this one
MARGIN = 5  # kept around the tissue, for skin too faint to find
NIPPLE_LENGTH = 12
FLAT = 0.02  # the most that air changes over a centimetre
SKIN_LEVEL = 0.015
LABEL_LEVEL = 0.08
STICKER_LEVEL = 0.5
SIMILAR_HEIGHTS = 0.75
FOG = 0.06  # how much the level of air varies over a film
MAX_FOG_LEVEL = 0.25  # of bright tissue's; a greyer background must be flatter still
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
    frame = film.find_frame(image)
    picture = image[frame]
    solid = cv2.medianBlur(picture, 5)
    bright = _bright_level(solid)
    air = _air_level(solid, bright)
    mask = np.zeros(image.shape, bool)
    if air is None:
        air, mask[frame] = 0.0, True
    else:
        noise = 1.5 * np.median(np.abs(picture - solid)[solid <= air]) / (bright - air)
        mask[frame] = _outline((picture - air) / (bright - air), SKIN_LEVEL + 2 * noise)
    faces_left = _faces_left(mask[frame], picture)
    # Black air is trimmed as padding is, which can take the tip of the nipple: give that back.
    trimmed = image < (air + bright) / 2
    trimmed[frame] = False
    mask |= masks.grow(mask, 2) & trimmed
    return Breast(mask, air, faces_left)


def _bright_level(image: np.ndarray) -> float:
    """The level of bright tissue. A label has too few pixels to set it."""
    return float(np.quantile(image[image >= min(image.mean(), image.max())], 0.75))


def _air_level(image: np.ndarray, bright: float) -> float | None:
    """The level of the darkest flat expanse, if there is one."""
    change = cv2.morphologyEx(cv2.blur(image, (3, 3)), cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    flat = (change <= FLAT * bright) & (image < MAX_AIR_LEVEL * bright)
    if flat.mean() < MIN_AIR_AREA:
        return None
    darkest = np.quantile(image[flat], 0.1)  # not the minimum, which may be a box that hides a name
    flat &= image <= darkest + FOG * (bright - darkest)
    # Smooth fat can be as faint as a film's uneven fog, but it lies nearer to the dense tissue.
    distance = masks.distance(~masks.shrink(image > (darkest + bright) / 2, 2 * LINE_RADIUS))
    air = float(np.quantile(image[flat & (distance >= np.quantile(distance[flat], 0.5, method="lower"))], 0.8))
    # Smooth fat that fills the frame looks like a grey background, but has some texture.
    is_fat = air > MAX_FOG_LEVEL * bright and np.median(change[image <= air]) > FLAT / 2 * bright
    return None if is_fat else air


def _outline(levels: np.ndarray, skin: float) -> np.ndarray:
    """The breast and its margin, given the level above which a pixel is no air."""
    tissue = masks.wider_than(_fill(levels > skin), LINE_RADIUS)
    if not tissue.any():
        return ~tissue
    foreign = film.find_tape(tissue)
    faces_left = _faces_left(_body(tissue), levels)
    foreign |= masks.grow(film.find_stickers(levels > STICKER_LEVEL, tissue, faces_left), 3)
    body = _body(tissue & ~foreign)
    tissue |= body
    # A nipple can stand apart from the body as a label does, but labels lie toward the corners.
    with_nipple, quarter = body.copy(), len(body) // 4
    with_nipple[quarter:-quarter] = masks.grow(body, NIPPLE_LENGTH)[quarter:-quarter]
    visible = levels > LABEL_LEVEL
    foreign |= masks.grow(visible & ~masks.parts_in(visible, with_nipple, 0.5), 2) & ~masks.shrink(body, MARGIN)
    tissue = masks.parts_in(masks.wider_than(tissue & ~foreign, LINE_RADIUS), body)
    if not tissue.any():
        return np.ones_like(tissue)
    foreign |= masks.grow(visible & ~masks.grow(tissue, 2), 1)
    return tissue | (masks.grow(tissue, MARGIN) & ~foreign)


def _body(tissue: np.ndarray) -> np.ndarray:
    """The bulk of the breast, with whatever it surrounds against the chest wall."""
    thick = masks.wider_than(tissue, STICKER_RADIUS)
    body = masks.largest_parts(thick if thick.any() else tissue, MIN_SECOND_PART)
    top_and_bottom = np.zeros_like(body)
    top_and_bottom[[0, -1]] = True
    return ~masks.parts_in(~body, top_and_bottom)


def _fill(tissue: np.ndarray) -> np.ndarray:
    """Add the dark places that tissue or a skin line encloses: fat can be shown as black as air."""
    count, parts = masks.label(~tissue, connectivity=4)
    rim = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    is_air = np.bincount(rim, minlength=count) > 2 * STICKER_RADIUS
    is_air &= np.bincount(parts[[0, -1]].ravel(), minlength=count) > 0
    is_air[parts[masks.shrink(~tissue, STICKER_RADIUS)]] = True
    return tissue | ~is_air.take(parts)


def _faces_left(mask: np.ndarray, levels: np.ndarray) -> bool:
    """The breast is tallest at the chest wall. If both ends are tall, the chest wall has the brighter top corner."""
    columns = np.flatnonzero(mask.any(axis=0))
    count = max(len(columns) // 6, 1)
    ends = columns[:count], columns[-count:]
    left, right = (float(mask[:, end].sum()) for end in ends)
    if min(left, right) > SIMILAR_HEIGHTS * max(left, right):
        left, right = (float(levels[: len(mask) // 4, end].sum()) for end in ends)
    return right > left
