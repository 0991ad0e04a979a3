"""From a file to display-ready pixels."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pydicom
from PIL import Image

from monai_reshape.errors import InputError


class NotAnImageError(InputError):
    """The file is no image at all."""


@dataclass(frozen=True)
class Radiograph:
    """Pixels in [0, 1], bone bright, and what is known of their source."""

    pixels: np.ndarray
    original_shape: tuple[int, int]
    spacing: tuple[float, float] | None
    tags: dict[str, str]


def read_patient_id(path: str | Path) -> str | None:
    """Return the PatientID of a DICOM file."""
    if not pydicom.misc.is_dicom(path):
        return None
    return str(pydicom.dcmread(path, stop_before_pixels=True).get("PatientID", "")) or None


def read_radiograph(
    path: str | Path, size: int | tuple[int, int] | None = None, equalize: bool = False, dynamic_window: bool = False
) -> Radiograph:
    """Read one radiograph."""
    if Path(path).suffix.lower() in {".csv", ".txt", ".json", ".md"}:
        raise NotAnImageError(f"{path}: not an image")
    try:
        if pydicom.misc.is_dicom(path):
            header = pydicom.dcmread(path)
            pixels = header.pixel_array.astype(np.float32)
            pixels = -pixels if header.PhotometricInterpretation == "MONOCHROME1" else pixels
        else:
            pixels = np.asarray(Image.open(path).convert("F"))
    except Exception:
        raise InputError(f"{path}: cannot be decoded") from None
    rows, columns = pixels.shape
    pixels = (pixels - pixels.min()) / max(np.ptp(pixels), 1)
    if size is not None:
        pixels = cv2.resize(pixels, (size, size) if isinstance(size, int) else size[::-1], interpolation=cv2.INTER_AREA)
    return Radiograph(pixels.clip(0, 1), (rows, columns), None, {})
