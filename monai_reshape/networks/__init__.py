"""Classifiers and their pretrained weights."""

from monai_reshape.networks.activation_maps import Saliency
from monai_reshape.networks.classifier import RadiographClassifier
from monai_reshape.networks.localizer import Localization, LocalizingClassifier
from monai_reshape.networks.weights import load_pretrained

__all__ = [
    "Localization",
    "LocalizingClassifier",
    "RadiographClassifier",
    "Saliency",
    "load_pretrained",
]
