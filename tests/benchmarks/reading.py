"""Reading radiographs on one core, beside stock MONAI, dicomsdl with OpenCV, and pydicom with each of its decoders.

Run ``python -m tests.benchmarks.reading``. With MONAI_RESHAPE_SHARED set, the pictures are the WG04 chest and mammogram
with detector noise added; otherwise they are synthetic. pydicom is timed with every decoder that is installed
(pylibjpeg-openjpeg, pylibjpeg-libjpeg, pyjpegls, python-gdcm, Pillow), and those that are missing are named.
"""

from tests.benchmarks.timing import median_seconds, print_ratios, use_one_core

use_one_core()

# ruff: noqa: E402
import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import cv2
import dicomsdl
import numpy as np
import pydicom
import torch
from monai import transforms as stock
from pydicom.pixels import get_decoder, pixel_array

from monai_reshape.transforms import LoadRadiograph
from tests.radiographs.making import picture, write_compressed, write_dicom

CHEST, MAMMOGRAM = (3000, 2500), (4664, 3064)
SMALL, LARGE = (256, 256), (2944, 1920)
# This window is the whole 12-bit range, so that a peer that ignores it still makes the same picture.
TAGS = {"WindowCenter": 2048, "WindowWidth": 4096, "PixelSpacing": [0.14, 0.14]}
NOTES = []


def source(name, shape):
    """A 12-bit picture that spans its range."""
    shared = os.environ.get("MONAI_RESHAPE_SHARED")
    pixels = pixel_array(Path(shared, "data/dicom-wg04", name)) if shared else picture(shape=(300, 250))
    pixels = cv2.normalize(cv2.resize(pixels.astype(np.float32), shape[::-1]), None, 0, 4095, cv2.NORM_MINMAX)
    return (pixels + np.random.default_rng(0).normal(0, 8, shape)).clip(0, 4095).astype(np.uint16)


def stock_chain(shape, equalize):
    intensity = stock.HistogramNormalize(max=1) if equalize else stock.ScaleIntensity()
    reader = stock.LoadImage(reader="PydicomReader", ensure_channel_first=True, swap_ij=False)
    return stock.Compose([reader, intensity, stock.Resize(shape, mode="area")])


def in_8_bits(pixels, center, width, equalize):
    """The quickest recipe with OpenCV's own steps. It keeps 256 grey levels, where we keep all."""
    scale = 255 / (width - 1)
    grey = cv2.convertScaleAbs(pixels, alpha=scale, beta=127.5 - (center - 0.5) * scale)
    return cv2.equalizeHist(grey) if equalize else grey


def in_16_bits(pixels, center, width, equalize):
    """The quickest recipe that keeps all grey levels, through one look-up table."""
    levels = np.clip((np.arange(65536, dtype=np.float32) - center + 0.5) / (width - 1) + 0.5, 0, 1)
    if equalize:
        cumulative = cv2.calcHist([pixels], [0], None, [65536], [0, 65536]).cumsum()
        levels = cumulative / cumulative[-1]
    return cv2.LUT(pixels, (levels * 65535).astype(np.uint16))


def by_dicomsdl(path):
    file = dicomsdl.open(str(path))
    return file.pixelData(storedvalue=True), file.WindowCenter, file.WindowWidth


def by_pydicom(plugin, path):
    file = pydicom.dcmread(path)
    return pixel_array(file, decoding_plugin=plugin), float(file.WindowCenter), float(file.WindowWidth)


def with_opencv(decode, recipe, shape, equalize, path):
    grey = cv2.resize(recipe(*decode(path), equalize), shape[::-1], interpolation=cv2.INTER_AREA)
    return torch.from_numpy(grey * np.float32(1 / np.iinfo(grey.dtype).max))[None]


def peers(path, shape, equalize):
    decoder = get_decoder(pydicom.dcmread(path, stop_before_pixels=True).file_meta.TransferSyntaxUID)
    NOTES.extend(f"{path.stem}: not installed: {missing}" for missing in decoder.missing_dependencies)
    chains = {"dicomsdl + OpenCV, 8 bits": (by_dicomsdl, in_8_bits)}
    if decoder.is_native:
        chains["dicomsdl + OpenCV, 16 bits"] = (by_dicomsdl, in_16_bits)
    for plugin in decoder.available_plugins or [""]:
        chains[f"pydicom {plugin}".strip() + " + OpenCV, 8 bits"] = (partial(by_pydicom, plugin), in_8_bits)
    found = {name: partial(with_opencv, *chain, shape, equalize) for name, chain in chains.items()}
    return {"stock MONAI": stock_chain(shape, equalize)} | found


def compare(work, path, shape, equalize=True, repeats=5, **options):
    ours = LoadRadiograph(shape, equalize, **options)
    expected, contenders = ours(path), {"ours": partial(ours, path)}
    for name, read in peers(path, shape, equalize).items():
        try:
            difference = float((read(path) - expected).abs().mean())
        except Exception as error:
            NOTES.append(f"{work}: {name} cannot read it ({type(error).__name__})")
            continue
        assert difference < 0.01, f"{name} differs by {difference:.3f} on {work}"
        contenders[name] = partial(read, path)
    print_ratios(work, median_seconds(contenders, repeats))


def note_reduced_error(path):
    for equalize in (False, True):
        exact, reduced = (LoadRadiograph(SMALL, equalize, reduced_decoding=flag)(path) for flag in (False, True))
        error = (exact - reduced).abs().numpy()
        NOTES.append(f"reduced level, {equalize=}: mean error {error.mean():.4f}, largest {error.max():.3f}")


def main(folder):
    chest = source("RG1_J2KI.dcm", CHEST)
    compare("Uncompressed", write_dicom(folder / "plain.dcm", chest, **TAGS), SMALL, repeats=15)
    for work, codec in (("JPEG lossless", "jpeg-lossless"), ("HTJ2K", "htj2k"), ("JPEG-LS", "jpeg-ls")):
        compare(work, write_compressed(folder / f"{codec}.dcm", chest, codec, **TAGS), SMALL)
    path = write_compressed(folder / "jpeg-2000.dcm", chest, "jpeg-2000", **TAGS)
    compare("JPEG 2000, exact", path, SMALL)
    compare("JPEG 2000, reduced level", path, SMALL, repeats=3, reduced_decoding=True)
    note_reduced_error(path)
    mammogram = write_dicom(folder / "mammogram.dcm", source("MG1_J2KI.dcm", MAMMOGRAM), **TAGS)
    compare("Mammogram", mammogram, LARGE, equalize=False)
    print("", *dict.fromkeys(NOTES), sep="\n")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="monai")
    print("| Work | Ours | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
