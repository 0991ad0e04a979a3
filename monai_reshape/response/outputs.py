"""What a classifier's logits say, and what its labels ask of them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from monai_reshape.errors import InputError


def as_logits(outputs: Any) -> Tensor:
    """Return a network's outputs as (N, classes)."""
    if not isinstance(outputs, Tensor) or outputs.ndim not in (1, 2):
        found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        raise InputError(f"a classifier must return logits (N,) or (N, classes), got {found}")
    return outputs.reshape(len(outputs), -1)


def is_exclusive(logits: Tensor, labels: Tensor | None) -> bool:
    """Whether the logits compete in a softmax. One logit, or a row of labels a sample, means sigmoids."""
    return logits.shape[1] > 1 and (labels is None or labels.numel() == len(labels))


def probabilities(logits: Tensor, exclusive: bool) -> Tensor:
    """Apply the softmax or the sigmoid to (..., classes)."""
    return logits.softmax(-1) if exclusive else logits.sigmoid()


def targets(logits: Tensor, labels: Tensor | None) -> Tensor:
    """Return the probabilities (N, classes) that `labels` ask for; without labels, the predicted classes do."""
    classes, exclusive = logits.shape[1], is_exclusive(logits, labels)
    if labels is None:
        labels = logits.argmax(1) if exclusive else logits > 0
    values, highest = labels.to(logits).reshape(len(labels), -1), classes - 1 if exclusive else 1
    if not exclusive and values.shape[1] != classes:
        raise InputError(f"the network has {classes} outputs, but each sample has {values.shape[1]} labels")
    if len(wrong := values[~torch.isin(values, torch.arange(highest + 1).to(values))]):
        raise InputError(f"labels must be whole numbers from 0 to {highest} for this network, got {wrong[0].item():g}")
    return F.one_hot(values[:, 0].long(), classes).to(logits) if exclusive else values
