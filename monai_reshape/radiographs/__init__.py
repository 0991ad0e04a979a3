"""Reading radiographs as a viewer shows them: NumPy in and out, no torch."""

from monai_reshape.radiographs.reading import NotAnImageError, Radiograph, read_patient_id, read_radiograph

PIXEL_VERSION = 1

__all__ = ["PIXEL_VERSION", "NotAnImageError", "Radiograph", "read_patient_id", "read_radiograph"]
