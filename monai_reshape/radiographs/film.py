"""What a scanned mammogram shows besides the breast: padding, clear film, tape and stickers.

Lengths are pixels of the small copy that `find_breast` works on, about a millimetre each.
"""

import cv2
import numpy as np

from monai_reshape.radiographs import masks

EDGE_BLUR = 4  # a sharp edge, a little askew, spreads over this many lines
PADDING_LEVEL = 0.002
CLEAR_FILM_LEVEL = 0.8
CLEAR_FILM_STEP = 0.2
MAX_TAPE_WIDTH = 28
TAPE_OVERHANG = 14
MIN_STICKER_OUTLINE = 36
MAX_STICKER_AREA = 2500
STICKER_REACH = 12  # of the glow that can join a sticker to the breast
MIN_RECTANGULARITY = 0.84  # a disc fills 0.79 of its rectangle


def find_frame(image: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns inside any padding and any bright bands along the sides."""
    levels = cv2.normalize(image, image.copy(), 0, 1, cv2.NORM_MINMAX)
    frame = [slice(0, side) for side in image.shape]
    for axis in (1, 0):
        inside = levels[frame[0], frame[1]]
        lines = np.sort(inside.T if axis else inside, axis=1)
        first, last = _border(lines), _border(lines[::-1])
        if first + last < len(lines):
            frame[axis] = slice(first, len(lines) - last)
    return frame[0], frame[1]


def _border(lines: np.ndarray) -> int:
    """How many of `lines`, each sorted, come before the picture starts."""
    length = lines.shape[1]
    low, middle, top = lines[:, length // 10], lines[:, length // 2], lines[:, max(length - 1 - EDGE_BLUR, 0)]
    start = int((top > PADDING_LEVEL).argmax())
    clear = low >= CLEAR_FILM_LEVEL
    if clear[start : start + EDGE_BLUR].any():
        first = start + int(clear[start:].argmax())
        end = first + int(clear[first:].argmin())
        # Dense tissue along the chest wall fades slowly; clear film ends in a step.
        if middle[first] - middle[end : end + EDGE_BLUR].min() > CLEAR_FILM_STEP:
            return end + 1
    return start


def find_tape(tissue: np.ndarray) -> np.ndarray:
    """The part of a strip along the top or bottom that juts out beyond the breast."""
    tape = np.zeros_like(tissue)
    for rows, found in ((tissue, tape), (tissue[::-1], tape[::-1])):
        widths = rows[: min(MAX_TAPE_WIDTH + EDGE_BLUR, len(rows) // 4)].sum(axis=1)
        steps = np.flatnonzero(widths[:-EDGE_BLUR] - widths[EDGE_BLUR:] > TAPE_OVERHANG)
        if len(steps):
            end = steps[-1] + EDGE_BLUR
            found[:end] = rows[:end] & ~rows[end]
    return tape


def find_stickers(bright: np.ndarray, tissue: np.ndarray, faces_left: bool) -> np.ndarray:
    """Bright things beside the air, in the top or bottom quarter, that are rectangles or run off the front edge."""
    stickers = np.zeros(bright.shape, np.uint8)
    near_air = ~masks.shrink(tissue, STICKER_REACH)
    front, chest_wall = (0, bright.shape[1] - 1)[:: 1 if faces_left else -1]
    for outline in cv2.findContours(bright.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if cv2.arcLength(outline, True) < MIN_STICKER_OUTLINE or (area := cv2.contourArea(outline)) > MAX_STICKER_AREA:
            continue
        columns, rows = outline[:, 0].T
        if np.abs(columns - chest_wall).min() < 2 * EDGE_BLUR or not near_air[rows, columns].any():
            continue
        in_corner = np.abs(rows / len(bright) - 0.5) > 0.25
        rectangular = area > MIN_RECTANGULARITY * np.prod(cv2.minAreaRect(outline)[1])
        if (rectangular and in_corner.mean() > 0.5) or (in_corner & (np.abs(columns - front) < EDGE_BLUR)).any():
            cv2.fillPoly(stickers, [outline], 1)
    return stickers > 0
