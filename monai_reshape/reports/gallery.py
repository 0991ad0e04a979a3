"""The worst misses and false alarms, as pictures."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from monai_reshape import stats
from monai_reshape.errors import InputError
from monai_reshape.reports.cases import Cases
from monai_reshape.reports.style import data_uri

SHOWN = 8
PICTURE_SIZE = 448

ImageLoader = Callable[[str], np.ndarray]


def worst_errors(cases: Cases, threshold: float, load_image: ImageLoader | None) -> dict[str, list[dict[str, Any]]]:
    """Return the lowest-scored misses and the highest-scored false alarms, one image a patient."""
    wrong = stats.decide(cases.scores, threshold) != cases.labels
    found = {}
    for kind, members, sign in (("misses", cases.labels, 1), ("false_alarms", ~cases.labels, -1)):
        errors = np.flatnonzero(wrong & members)
        errors = errors[np.argsort(sign * cases.scores[errors], kind="stable")]
        first_of_patient = np.sort(np.unique(cases.patients[errors], return_index=True)[1])
        found[kind] = [_entry(cases, int(row), load_image) for row in errors[first_of_patient[:SHOWN]]]
    return found


def _entry(cases: Cases, row: int, load_image: ImageLoader | None) -> dict[str, Any]:
    name = str(cases.rows["image"].iloc[row]) if "image" in cases.rows else f"row {cases.rows.index[row]}"
    entry = {"name": name, "score": float(cases.scores[row]), "picture": None, "unreadable": False}
    if load_image is not None:
        try:
            entry["picture"] = picture_uri(load_image(name))
        except (InputError, OSError):  # one lost file should not cost the whole report, which says that it is lost
            entry["unreadable"] = True
    return entry


def picture_uri(pixels: np.ndarray) -> str:
    """Return a (rows, columns) array in [0, 1], or (rows, columns, 3) bytes, as a small JPEG address."""
    pixels = np.asarray(pixels)
    if pixels.shape[2:] != (3,):
        pixels = np.rint(pixels.reshape(pixels.shape[-2:]).astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
    picture = Image.fromarray(pixels)
    picture.thumbnail((PICTURE_SIZE, PICTURE_SIZE))
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=88)
    return data_uri(buffer.getvalue(), "image/jpeg")
