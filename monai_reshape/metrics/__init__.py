"""Ignite metrics that are exact across ranks, for MONAI's engines and plain Ignite ones."""

from monai_reshape.metrics.classification import AUC, PRAUC, LogLoss, PartialAUC, SensitivityAtSpecificity

__all__ = ["AUC", "PRAUC", "LogLoss", "PartialAUC", "SensitivityAtSpecificity"]
