"""Losses that take ``(logits, target)``, as MONAI's do."""

from monai_reshape.losses.auc_reshaping import AUCReshapingLoss
from monai_reshape.losses.localization import LocalizationLoss

__all__ = ["AUCReshapingLoss", "LocalizationLoss"]
