"""Ignite metrics that are exact across ranks, for MONAI's engines and plain Ignite ones."""

from monai_reshape.metrics.classification import AUC, PRAUC, LogLoss, PartialAUC, SensitivityAtSpecificity
from monai_reshape.metrics.dice import SaliencyDice
from monai_reshape.metrics.froc import FROC

__all__ = ["AUC", "FROC", "PRAUC", "LogLoss", "PartialAUC", "SaliencyDice", "SensitivityAtSpecificity"]
