"""Awkward mammograms, drawn with their truth: each case gives an image that faces right, its tissue and its labels."""

import cv2
import numpy as np

SHAPE = (640, 500)
DOWN, ACROSS = np.indices(SHAPE)


def outward(middle=350, height=250, depth=330):
    return np.hypot((DOWN - middle) / height, ACROSS / depth)


def disc(row, column, radius):
    return np.hypot(DOWN - row, ACROSS - column) < radius


def box(top, bottom, left, right):
    return (top <= DOWN) & (bottom > DOWN) & (left <= ACROSS) & (right > ACROSS)


def texture(seed=0):
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=SHAPE), (0, 0), 5)
    return grain / grain.std()


def text(column=370, row=50):
    return cv2.putText(np.zeros(SHAPE, np.uint8), "L MLO", (column, row), cv2.FONT_HERSHEY_SIMPLEX, 1.1, 255, 3) > 127


def breast(**shape):
    distance = outward(**shape)
    return (0.5 + 0.05 * texture()) * np.clip(4 * (1 - distance), 0, 1) ** 0.5, distance < 1


def labelled(image, tissue, labels=None):
    labels = text() if labels is None else labels
    return np.where(labels, 1, image), tissue, labels


def plain():
    return labelled(*breast())


def grey_background():
    image, tissue = breast()
    return labelled(0.35 + 0.65 * image, tissue)


def noisy_background():
    image, tissue = breast()
    return labelled(0.1 + image + np.random.default_rng(0).normal(0, 0.02, SHAPE), tissue)


def dim():
    image, tissue = breast()
    return labelled(image / 10, tissue)


def small():
    return labelled(*breast(height=110, depth=40))


def fills_the_frame():
    image = 0.6 + 0.05 * texture() - 0.2 * ACROSS / SHAPE[1]
    return image, np.ones(SHAPE, bool), np.zeros(SHAPE, bool)


def smooth_fat_fills_the_frame():
    image = 0.35 + 0.006 * texture() + 0.4 * (outward() < 0.7) + 0.4 * (DOWN + 2 * ACROSS < 150)
    return image, np.ones(SHAPE, bool), np.zeros(SHAPE, bool)


def hidden_name():
    image, tissue = breast()
    return labelled(np.where(box(200, 400, 420, 480), 0, 0.15 + image), tissue)


def nearly_fills_the_frame():
    return labelled(*breast(middle=330, height=400, depth=560), np.zeros(SHAPE, bool))


def faint_fat():
    distance = outward()
    return labelled(0.03 * (distance < 1) + 0.6 * (distance < 0.5) + 0.5 * disc(250, 230, 14), distance < 1)


def black_fat_in_a_skin_line():
    distance = outward()
    glands = 0.6 * (distance < 0.9) * (texture() > 0)
    return labelled(glands + 0.1 * (np.abs(distance - 0.995) < 0.005), distance < 1)


def black_fat_at_the_chest_wall():
    image, tissue = breast()
    return labelled(image * (outward(height=130, depth=130) > 1) + 0.5 * disc(350, 50, 10), tissue)


def bright_nipple():
    image, tissue = breast()
    nipple = disc(350, 342, 15)
    return labelled(np.where(nipple, 0.6, image), tissue | nipple)


def mass_under_the_skin():
    image, tissue = breast()
    return labelled(np.where(disc(135, 90, 18), 1, image), tissue)


def implant():
    image, tissue = breast(middle=320, height=340, depth=340)
    return labelled(np.where(outward(320, 300, 230) < 1, 1, image / 3), tissue)


def spot_compression():
    image, tissue = breast()
    paddle = disc(350, 190, 130) & ~disc(350, 190, 120) | box(335, 365, 315, 500)
    return labelled(np.where(paddle, 1, image * np.where(disc(350, 190, 120), 0.4, 1)), tissue)


def film():
    image, tissue = breast()
    sticker, edges = box(50, 130, 250, 305), box(0, 640, 455, 500) | box(0, 12, 0, 500)
    fog = 0.05 + 0.02 * DOWN / SHAPE[0]
    return labelled(fog + image, tissue, sticker | edges | text(330, 590))


def sticker_on_the_skin():
    image, tissue = breast()
    return labelled(image, tissue & ~box(50, 150, 140, 230), box(60, 135, 160, 215))


def tape():
    image, tissue = breast(middle=250, height=330)
    return labelled(np.where(box(0, 40, 0, 420), np.maximum(image, 0.4), image), tissue, text(370, 560))


CASES = [
    plain, grey_background, noisy_background, dim, small, fills_the_frame, nearly_fills_the_frame, faint_fat,
    black_fat_in_a_skin_line, bright_nipple, mass_under_the_skin, implant, spot_compression, film,
    sticker_on_the_skin, tape, smooth_fat_fills_the_frame, hidden_name, black_fat_at_the_chest_wall,
]  # fmt: skip
