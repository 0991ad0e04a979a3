"""Reducing a network's output to the yes-or-no questions whose ROC curves are reshaped or measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from torch import Tensor

from monai_reshape.errors import InputError

TASKS = ("binary", "multilabel", "multiclass")


def plain_batch(values: Any) -> Tensor:
    """Return a plain tensor for a batch or a list of samples. A `MetaTensor` would carry file paths into state."""
    if isinstance(values, list | tuple):
        return torch.stack([plain_batch(sample) for sample in values])
    return values.as_tensor() if isinstance(values, MetaTensor) else torch.as_tensor(values)


def batch_entry(batch: Any, key: str) -> Tensor:
    """Return one entry of a MONAI engine's batch or output, decollated or not, as a plain tensor."""
    return plain_batch([sample[key] for sample in batch] if isinstance(batch, list) else batch[key])


def binary_scores(outputs: Tensor, probabilities: bool = False) -> Tensor:
    """Return one score a sample for outputs (N,), (N, 1) or (N, 2)."""
    if outputs.shape[1:] == (2,):
        return outputs[:, 1] if probabilities else outputs[:, 1] - outputs[:, 0]
    return outputs.reshape(len(outputs))


class Task:
    """How outputs and targets are laid out.

    Args:
        kind: ``"binary"``: outputs (N,), (N, 1) or (N, 2), where the second of two is the positive class, and N targets
            of 0 or 1. ``"multilabel"``: outputs and 0/1 targets (N, L). ``"multiclass"``: outputs (N, C) and N class
            indices.
        critical_classes: for ``"multiclass"``, the classes that together count as positive. Without them, each class
            in turn is set against the rest.
    """

    def __init__(self, kind: str, critical_classes: int | Sequence[int] | None = None) -> None:
        if kind not in TASKS:
            raise InputError(f"task must be one of {', '.join(TASKS)}, got {kind!r}")
        if critical_classes is not None and kind != "multiclass":
            raise InputError(f"critical_classes needs task='multiclass', got task={kind!r}")
        self.kind = kind
        self.critical_classes = None if critical_classes is None else np.unique(critical_classes).tolist()

    def questions(self, outputs: Tensor, target: Tensor, probabilities: bool = False) -> tuple[Tensor, Tensor]:
        """Return scores and labels, each (N, questions). Scores are log-odds, unless `outputs` are `probabilities`."""
        # Half precision merges the highest scores, which are the ones that matter here.
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        self._check_shapes(outputs, target)
        if self.kind == "multiclass":
            return self._against_the_rest(outputs, target.reshape(-1), probabilities)
        if self.kind == "multilabel":
            return outputs, target.to(outputs.dtype)
        return binary_scores(outputs, probabilities)[:, None], target.reshape(-1, 1).to(outputs.dtype)

    def _check_shapes(self, outputs: Tensor, target: Tensor) -> None:
        one_target_each = outputs.ndim > 0 and target.numel() == len(outputs)
        fits, expected = {
            "binary": (one_target_each and outputs.shape[1:] in ((), (1,), (2,)), "(N,), (N, 1) or (N, 2) and (N,)"),
            "multilabel": (outputs.ndim == 2 and outputs.shape == target.shape, "(N, L) and (N, L)"),
            "multiclass": (one_target_each and outputs.ndim == 2 and outputs.shape[1] > 1, "(N, C) and (N,)"),
        }[self.kind]
        if not fits:
            raise InputError(
                f"task={self.kind!r} takes outputs and targets of shape {expected}, got {tuple(outputs.shape)} and "
                f"{tuple(target.shape)}; the tasks are {', '.join(TASKS)}"
            )

    def _against_the_rest(self, outputs: Tensor, target: Tensor, probabilities: bool) -> tuple[Tensor, Tensor]:
        classes = range(outputs.shape[1])
        if self.critical_classes is not None and not set() < set(self.critical_classes) < set(classes):
            raise InputError(
                f"critical_classes must be some, not all, of 0 to {classes[-1]}, got {self.critical_classes}"
            )
        scores, labels = [], []
        for group in [self.critical_classes] if self.critical_classes else [[c] for c in classes]:
            inside = torch.stack([outputs[:, c] for c in group])
            outside = torch.stack([outputs[:, c] for c in classes if c not in group])
            scores.append(inside.sum(0) if probabilities else inside.logsumexp(0) - outside.logsumexp(0))
            labels.append(torch.stack([target == c for c in group]).any(0))
        return torch.stack(scores, 1), torch.stack(labels, 1).to(outputs.dtype)
