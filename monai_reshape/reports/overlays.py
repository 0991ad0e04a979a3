"""Saliency drawn over its image."""

from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image, ImageDraw, ImageFont

from monai_reshape.reports.style import BLUE, ORANGE

MAP_COLORS = (ORANGE, BLUE)
OUTLINE_COLOR, MARK_COLOR = (0, 255, 160), (255, 240, 60)
MAX_OPACITY = 0.65
SIDE_PER_LINE_WIDTH = 200
WIDTH_PER_LETTER, SMALLEST_LETTER = 40, 8


def draw_overlay(
    pixels: np.ndarray,
    saliency: Sequence[np.ndarray] | np.ndarray,
    outline: np.ndarray | None = None,
    marks: Sequence[Sequence[float]] | np.ndarray = (),
    longest_side: int | None = None,
) -> np.ndarray:
    """Return a (rows, columns, 3) uint8 picture. Colour grows with probability, on one scale for all images.

    Args:
        pixels: (rows, columns) in [0, 1].
        saliency: one or two maps of probabilities that cover the image. The first is orange, and the second blue.
        outline: a mask of the image's size, whose edge is drawn in green.
        marks: (x, y) points in the image's pixels, drawn as yellow crosses.
        longest_side: of the picture; by default the image's.
    """
    zoom = longest_side / max(pixels.shape) if longest_side else 1
    size = [max(round(side * zoom), 1) for side in pixels.shape[::-1]]

    def fitted(plane: np.ndarray) -> np.ndarray:
        shrinks = plane.shape[1] > size[0]
        return cv2.resize(plane.astype(np.float32), size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)

    picture = cv2.cvtColor(cv2.convertScaleAbs(fitted(pixels), alpha=255), cv2.COLOR_GRAY2RGB)
    for values, color in reversed(list(zip(saliency, MAP_COLORS, strict=False))):
        opacity = MAX_OPACITY * fitted(values) ** 2  # squared, so that a faint map hides no anatomy
        paint = np.full_like(picture, np.rint(np.multiply(to_rgb(color), 255)))
        picture = cv2.blendLinear(picture, paint, 1 - opacity, opacity)
    width = max(round(max(size) / SIDE_PER_LINE_WIDTH), 1)
    if outline is not None:
        edges, _ = cv2.findContours((fitted(outline) > 0.25).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, edges, -1, OUTLINE_COLOR, width)
    for x, y in marks:
        cv2.drawMarker(picture, (int(x * zoom), int(y * zoom)), MARK_COLOR, cv2.MARKER_CROSS, 6 + 6 * width, width)
    return picture


def with_legend(picture: np.ndarray, caption: str) -> np.ndarray:
    """Return an overlay with `caption` and the colour's scale in its upper left corner, where they hide the least."""
    size, canvas = max(picture.shape[1] // WIDTH_PER_LETTER, SMALLEST_LETTER), Image.fromarray(picture)
    pen, font, gap = ImageDraw.Draw(canvas), ImageFont.load_default(size), size // 3
    ramp, left, line = np.tile(np.linspace(0, 1, 3 * size), (size, 1)), gap + size, size + 2 * gap
    canvas.paste(Image.fromarray(draw_overlay(np.full(ramp.shape, 0.5), [ramp])), (left, line + gap // 2))
    for place, text in {
        (gap, gap): caption,
        (gap, line): "0",
        (left + 3 * size, line): " 1  Research use only",
    }.items():
        pen.text(place, text, "white", font, stroke_width=max(size // 12, 1), stroke_fill="black")
    return np.asarray(canvas)
