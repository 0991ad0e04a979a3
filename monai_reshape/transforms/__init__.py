"""MONAI transforms for radiographs."""

from monai_reshape.transforms.augment import RandAugmentBatch
from monai_reshape.transforms.geometry import Geometry
from monai_reshape.transforms.load import LoadRadiograph, LoadRadiographd, RadiographReader
from monai_reshape.transforms.mammogram import CropBreast, LoadMammogram, LoadMammogramd

__all__ = [
    "CropBreast",
    "Geometry",
    "LoadMammogram",
    "LoadMammogramd",
    "LoadRadiograph",
    "LoadRadiographd",
    "RadiographReader",
    "RandAugmentBatch",
]
