"""Classifiers and their pretrained weights."""

from monai_reshape.networks.classifier import RadiographClassifier
from monai_reshape.networks.weights import load_pretrained

__all__ = ["RadiographClassifier", "load_pretrained"]
