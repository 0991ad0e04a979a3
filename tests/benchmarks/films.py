"""Generated 12-bit DICOM chests of any size with a label table, for the benchmarks of whole jobs."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pandas as pd
from pydicom import Dataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, generate_uid

from monai_reshape.radiographs import read_radiograph

FULL_SIZE = (3000, 2500)
TARGET = "Opacity"
SPLITS = ["train"] * 6 + ["validation", "calibration", "test", "test"]
DRAWN_AT = 128
NOISE = 32


def chest(random, opacity):
    """A coarse picture in [0, 1], with a texture of its own so that no two count as copies."""
    picture = np.full((DRAWN_AT, DRAWN_AT), 0.6, np.float32)
    for centre in (38, 90):
        cv2.ellipse(picture, (centre, 62), random.integers((16, 38), (22, 48)).tolist(), 0, 0, 360, 0.25, -1)
    if opacity:
        cv2.circle(picture, (int(random.choice((38, 90))), int(random.integers(40, 80))), 13, 0.8, -1)
    return cv2.GaussianBlur(picture + random.normal(0, 0.2, picture.shape).astype(np.float32), None, 1.5).clip(0, 1)


def write_films(folder, count, shape=FULL_SIZE, sources=()):
    """Write `count` distinct, uncompressed files below ``images``, and return their table.

    Each patient has two images, and is named in the headers only. Every third one has the finding. With
    `sources`, the files show those pictures in turn, and the labels mean nothing.
    """
    (folder / "images").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(NOISE, size=shape, dtype=np.uint16)

    def write(number):
        patient, name = number // 2, f"{number:06}.dcm"
        positive = patient % 3 == 0
        picture = (
            read_radiograph(sources[number % len(sources)]).pixels
            if sources
            else chest(np.random.default_rng(number), positive)
        )
        levels = (picture * (4095 - NOISE)).astype(np.uint16)
        file = Dataset()
        file.SOPClassUID, file.SOPInstanceUID = DigitalXRayImageStorageForPresentation, generate_uid()
        file.PatientID, file.Modality, file.PixelSpacing = f"FILM{patient}", "DX", [0.14, 0.14]
        file.WindowCenter, file.WindowWidth = 2048, 4096  # the whole range, so that a reader may ignore it
        file.set_pixel_data(cv2.resize(levels, shape[::-1]) + noise, "MONOCHROME2", 12)
        file.save_as(folder / "images" / name, enforce_file_format=True)
        return {"image": name, TARGET: int(positive), "split": SPLITS[patient % len(SPLITS)]}

    with ThreadPoolExecutor(2) as pool:
        table = pd.DataFrame(pool.map(write, range(count)))
    table.to_csv(folder / "labels.csv", index=False)
    return table


def data_options(folder):
    """The options that name these files, in our bundles and in the stock one."""
    return {"dataset_dir": folder / "images", "labels": folder / "labels.csv", "target": TARGET}
