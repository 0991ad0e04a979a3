"""Synthetic chest phantoms as DICOM files. They show that the code runs, and nothing about a method."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydicom import Dataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, generate_uid
from scipy.ndimage import gaussian_filter

from monai_reshape.tables import write_table

FINDING = "Opacity"
SHAPE = (144, 128)
BITS = 12


def write_phantoms(folder: str | Path, patients: int = 900, seed: int = 0) -> Path:
    """Write one or two phantoms a patient and a table of ``image, finding``; return the table's path.

    A third of the patients have a bright round `FINDING` in one lung. Patient ids are in the headers only, and every
    fourth patient's files are MONOCHROME1.
    """
    folder, random, rows = Path(folder), np.random.default_rng(seed), []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for patient in range(patients):
        positive = patient % 3 == 0
        for visit in range(random.integers(1, 3)):
            name = f"images/{patient:04d}_{visit}.dcm"
            write_dicom(
                folder / name,
                _chest(random, positive),
                inverted=patient % 4 == 0,
                SOPClassUID=DigitalXRayImageStorageForPresentation,
                Modality="DX",
                PatientID=f"PHANTOM{patient}-{seed}",
            )
            rows.append({"image": name, "finding": FINDING if positive else "Normal"})
    write_table(folder / "labels.csv", pd.DataFrame(rows))
    return folder / "labels.csv"


def _chest(random: np.random.Generator, opacity: bool) -> np.ndarray:
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in SHAPE), indexing="ij")
    down, across = (axis * random.uniform(0.9, 1.1) + random.uniform(-0.06, 0.06) for axis in (down, across))

    def ellipse(centre_down: float, centre_across: float, height: float, width: float) -> np.ndarray:
        return np.hypot((down - centre_down) / height, (across - centre_across) / width) < 1

    heart = ellipse(0.3, 0.12, 0.28, 0.3)
    lungs = (ellipse(-0.05, -0.4, 0.68, 0.28) | ellipse(-0.05, 0.4, 0.68, 0.28)) & ~heart
    ribs = np.sin(22 * (down - 0.35 * across**2) + random.uniform(0, 6)) > 0.4
    image = 0.1 + 0.55 * ellipse(0.2, 0, 1.3, 0.88) + 0.15 * (np.abs(across) < 0.07) + lungs * (0.07 * ribs - 0.38)
    if opacity:
        radius = random.uniform(0.14, 0.22)
        centre = random.uniform(-0.4, 0.1), random.choice([-0.42, 0.42])
        image += random.uniform(0.25, 0.45) * ellipse(*centre, radius, radius)
    return np.clip(gaussian_filter(image, 1.2) + random.normal(0, 0.015, SHAPE), 0, 1)


def write_dicom(path: Path, image: np.ndarray, inverted: bool, **header: object) -> None:
    """Write levels in [0, 1] as a phantom's file. `header` gives elements by keyword, among them ``SOPClassUID``."""
    dataset = Dataset()
    for keyword, value in {"ImageComments": "Synthetic phantom", **header}.items():
        setattr(dataset, keyword, value)
    levels = np.rint((1 - image if inverted else image) * (2**BITS - 1)).astype(np.uint16)
    dataset.set_pixel_data(levels, "MONOCHROME1" if inverted else "MONOCHROME2", BITS)
    dataset.SOPInstanceUID = generate_uid(entropy_srcs=[path.name])
    dataset.save_as(path, enforce_file_format=True)
