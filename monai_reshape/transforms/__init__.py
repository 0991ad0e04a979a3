"""MONAI transforms for radiographs."""

from monai_reshape.transforms.load import LoadRadiograph, LoadRadiographd

__all__ = ["LoadRadiograph", "LoadRadiographd"]
