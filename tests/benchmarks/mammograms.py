"""Loading a mammogram cut to the breast, on one core, beside a stock MONAI chain and a recipe with dicomsdl and OpenCV.

Run ``python -m tests.benchmarks.mammograms``. The file is uncompressed, so that decoding hides nothing. Its background
is black and it has no label, since CropForeground needs both; it faces left, and the peers are told so.
"""

from tests.benchmarks.timing import median_seconds, print_ratios, use_one_core

use_one_core()

# ruff: noqa: E402
import tempfile
import warnings
from functools import partial
from pathlib import Path

import cv2
import dicomsdl
import numpy as np
import torch
from monai import transforms as stock

from monai_reshape.transforms import LoadMammogram
from tests.radiographs.breasts import breast
from tests.radiographs.making import write_dicom

SHAPE = (4664, 3064)
TOP = 4095


def write_mammogram(path):
    image = cv2.resize(breast(middle=320, height=290, depth=400)[0][:, ::-1].astype(np.float32), SHAPE[::-1])
    pixels = (TOP * image + np.random.default_rng(0).normal(0, 8, SHAPE) * (image > 0)).clip(0, TOP)
    return write_dicom(path, pixels.astype(np.uint16), WindowCenter=2048, WindowWidth=4096)


def fitted(crop_shape, shape):
    return [round(side * min(np.divide(shape, crop_shape))) for side in crop_shape]


def padding(content_shape, shape):
    rows, columns = np.subtract(shape, content_shape).tolist()
    return rows // 2, rows - rows // 2, 0, columns


def stock_chain(shape):
    """Flipping and scaling the levels come after the resize, where they cost least."""
    return stock.Compose(
        [
            stock.LoadImage(reader="PydicomReader", ensure_channel_first=True, swap_ij=False),
            stock.CropForeground(margin=36, allow_smaller=True),
            lambda crop: stock.Resize(fitted(crop.shape[1:], shape), mode="area")(crop),
            stock.Flip(1),
            stock.ScaleIntensityRange(0, TOP, 0, 1),
            lambda content: stock.BorderPad(padding(content.shape[1:], shape))(content),
        ]
    )


def with_opencv(shape, path):
    """The largest part of a small copy gives a box. Nothing inside the box is removed."""
    file = dicomsdl.open(str(path))
    pixels, step, margin = file.pixelData(storedvalue=True), 18, 2
    stats = cv2.connectedComponentsWithStats((pixels[::step, ::step] > 0).view(np.uint8))[2][1:]
    left, top, width, height = step * (stats[stats[:, 4].argmax(), :4] + margin * np.array([-1, -1, 2, 2]))
    crop = pixels[max(top, 0) : top + height, max(left, 0) : left + width]
    content = cv2.flip(cv2.resize(crop, fitted(crop.shape, shape)[::-1], interpolation=cv2.INTER_AREA), 1)
    padded = cv2.copyMakeBorder(content, *padding(content.shape, shape), cv2.BORDER_CONSTANT)
    return torch.from_numpy(padded * np.float32(1 / TOP))[None]


def compare(path, shape):
    loaders = {
        "ours": LoadMammogram(shape),
        "stock MONAI": stock_chain(shape),
        "dicomsdl + OpenCV": partial(with_opencv, shape),
    }
    expected = loaders["ours"](path)
    for name, load in loaders.items():
        difference = float((load(path) - expected).abs().mean())
        assert difference < 0.015, f"{name} differs by {difference:.3f}"
    seconds = median_seconds({name: partial(load, path) for name, load in loaders.items()}, repeats=9)
    print_ratios(f"Mammogram, cut to {shape[0]} x {shape[1]}", seconds)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="monai")
    print("| Work | Ours | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        mammogram = write_mammogram(Path(temporary, "mammogram.dcm"))
        for size in ((2944, 1920), (256, 256)):
            compare(mammogram, size)
