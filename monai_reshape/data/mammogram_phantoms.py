"""Synthetic mammograms as DICOM files. They show that the code runs, and nothing about a method."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from pydicom.uid import DigitalMammographyXRayImageStorageForPresentation, generate_uid

from monai_reshape.data.phantoms import BITS, write_dicom
from monai_reshape.tables import write_table

SHAPE = (256, 192)
FINDINGS = {"Normal": 0.5, "Benign": 0.25, "Malignant": 0.25}
GLANDULAR_SHARES = {"A": 0.05, "B": 0.25, "C": 0.6, "D": 0.9}
MISSING_VIEW = 0.04
DOWN, ACROSS = np.indices(SHAPE, np.float32) + 0.5


class Lesion(NamedTuple):
    """A circle in pixels, measured from the image's top left corner."""

    x: float
    y: float
    radius: float


def write_mammogram_phantoms(folder: str | Path, patients: int = 240, seed: int = 0) -> Path:
    """Write an exam of four views a woman, now and then less one, and two tables; return the path of ``labels.csv``.

    ``labels.csv`` has ``image, finding, density``. Half of the breasts are ``Normal``; a quarter are ``Benign``, with a
    ring like an oil cyst's; a quarter are ``Malignant``, with a bright spiculated mass. Density runs from A to D.
    ``lesions.csv`` has ``image, finding, x, y, radius``, in pixels from the top left corner.

    Patient, study, side and view are in the headers only. Every image has its view burned in, every third woman's
    background is grey, and every fourth woman's files are MONOCHROME1.
    """
    folder, random = Path(folder), np.random.default_rng(seed)
    labels, lesions = [], []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for patient in range(patients):
        density = str(random.choice(list(GLANDULAR_SHARES)))
        findings = {side: str(random.choice(list(FINDINGS), p=list(FINDINGS.values()))) for side in "LR"}
        views = [(side, view) for side in "LR" for view in ("CC", "MLO")]
        kept = random.permutation(views)[int(random.random() < len(views) * MISSING_VIEW) :]
        for number, (side, view) in enumerate(kept.tolist()):
            name = f"images/{patient:04d}_{number}.dcm"
            image, lesion = _mammogram(random, side, view, density, findings[side])
            air = random.uniform(0.08, 0.2) if patient % 3 == 0 else 0
            write_dicom(
                folder / name,
                air + (1 - air) * image,
                inverted=patient % 4 == 0,
                SOPClassUID=DigitalMammographyXRayImageStorageForPresentation,
                Modality="MG",
                PatientID=f"PHANTOM{patient}-{seed}",
                StudyInstanceUID=generate_uid(entropy_srcs=[f"exam {patient}"]),
                ImageLaterality=side,
                ViewPosition=view,
                WindowCenter=2 ** (BITS - 1),
                WindowWidth=2**BITS,
            )
            labels.append((name, findings[side], density))
            if lesion:
                lesions.append((name, findings[side], *np.round(lesion, 1)))
    write_table(folder / "lesions.csv", pd.DataFrame(lesions, columns=["image", "finding", *Lesion._fields]))
    write_table(folder / "labels.csv", pd.DataFrame(labels, columns=["image", "finding", "density"]))
    return folder / "labels.csv"


def _mammogram(
    random: np.random.Generator, side: str, view: str, density: str, finding: str
) -> tuple[np.ndarray, Lesion | None]:
    middle, height, depth = random.uniform(132, 146), random.uniform(88, 106), random.uniform(115, 150)
    outward = np.hypot((DOWN - middle) / height, ACROSS / depth)
    grain = cv2.GaussianBlur(random.standard_normal(SHAPE, np.float32), (0, 0), 2)
    glands = (grain > np.quantile(grain[::4, ::4], 1 - GLANDULAR_SHARES[density])) & (outward < 0.85)
    image = 0.3 * np.clip(5 * (1 - outward), 0, 1) ** 0.4 + 0.2 * glands
    if view == "MLO":
        muscle = ACROSS / random.uniform(35, 50) + DOWN / random.uniform(130, 160) < 1
        image[muscle] = 0.5
    lesion = None
    if finding != "Normal":
        angle, reach = random.uniform(-0.9, 1.1), random.uniform(0.35, 0.65)
        x, y = reach * depth * np.cos(angle), middle + reach * height * np.sin(angle)
        lesion = Lesion(x, y, random.uniform(12, 17))
        _draw_lesion(image, lesion, finding, turn=random.uniform(0, 2 * np.pi))
    image = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.8)
    image += 0.012 * random.standard_normal(SHAPE, np.float32) * (image > 0.05)
    if side == "R":
        image, lesion = image[:, ::-1].copy(), lesion and lesion._replace(x=SHAPE[1] - lesion.x)
    label = np.zeros(SHAPE, np.uint8)
    corner = (8 if side == "R" else SHAPE[1] - 58, int(random.integers(16, 28)))
    cv2.putText(label, f"{side} {view}", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 255)
    return np.clip(image + label / 255, 0, 1), lesion


def _draw_lesion(image: np.ndarray, lesion: Lesion, finding: str, turn: float) -> None:
    distance = np.hypot(DOWN - lesion.y, ACROSS - lesion.x) / lesion.radius
    near = distance < 1
    if finding == "Benign":
        image[near] = np.where(distance[near] > 0.75, 0.75, 0.1)
    else:
        spicules = np.cos(4 * np.arctan2(DOWN[near] - lesion.y, ACROSS[near] - lesion.x) + turn) ** 4
        image[near] = np.where(distance[near] < 0.65 + 0.35 * spicules, 0.95, image[near])
