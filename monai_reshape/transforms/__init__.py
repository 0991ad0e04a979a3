"""MONAI transforms for radiographs."""

from monai_reshape.transforms.augment import RandAugmentBatch
from monai_reshape.transforms.geometry import Geometry
from monai_reshape.transforms.load import LoadRadiograph, LoadRadiographd, RadiographReader

__all__ = ["Geometry", "LoadRadiograph", "LoadRadiographd", "RadiographReader", "RandAugmentBatch"]
