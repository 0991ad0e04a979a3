"""Losses that take ``(logits, target)``, as MONAI's do."""

from monai_reshape.losses.auc_reshaping import AUCReshapingLoss

__all__ = ["AUCReshapingLoss"]
