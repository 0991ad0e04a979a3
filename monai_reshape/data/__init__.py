"""Patient splits, the image cache, samplers and loaders, and demo phantoms."""

from monai_reshape.data.batches import AugmentOnDevice, BatchLoader, CachedImages, FileBatches, InputAsTarget
from monai_reshape.data.cache import ImageCache
from monai_reshape.data.mammogram_phantoms import write_mammogram_phantoms
from monai_reshape.data.phantoms import write_phantoms
from monai_reshape.data.rows import TableRows, synthetic_table
from monai_reshape.data.samplers import EpochSampler, balancing_weights
from monai_reshape.data.splits import split_by_patient

__all__ = [
    "AugmentOnDevice",
    "BatchLoader",
    "CachedImages",
    "EpochSampler",
    "FileBatches",
    "ImageCache",
    "InputAsTarget",
    "TableRows",
    "balancing_weights",
    "split_by_patient",
    "synthetic_table",
    "write_mammogram_phantoms",
    "write_phantoms",
]
