"""The loss that teaches `LocalizingClassifier` to classify and to localise from image-level labels."""

from collections.abc import Sequence
from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from monai_reshape.errors import InputError
from monai_reshape.losses.auc_reshaping import AUCReshapingLoss
from monai_reshape.losses.tasks import plain_batch
from monai_reshape.networks.localizer import Localization


class LocalizationLoss(AUCReshapingLoss):
    """For each class: cross-entropy of the fused, the global and the local score, plus `sparsity` x mean saliency.

    The first class's fused score is the one that gets a threshold, so its term is `AUCReshapingLoss`. The weights of
    the classes apply to all three terms of that first class.

    Args:
        specificities: as in `AUCReshapingLoss`.
        boosts: as in `AUCReshapingLoss`; 0 gives the published loss.
        sparsity: the weight of a map's mean. The paper weighs the sum by beta, which ties it to the image's size:
            `sparsity` is beta x the number of cells, and 0.22 is a beta of 1.6e-4 at 46 x 30.
        options: those of `AUCReshapingLoss` for a binary task, but for `reduction`.

    Example:
        >>> from monai_reshape.networks import LocalizingClassifier
        >>> found = LocalizingClassifier(cell_size=16, patch_size=32)(torch.rand(2, 1, 96, 64))
        >>> LocalizationLoss()(found, torch.tensor([[1, 0], [0, 0]])).backward()  # malignant, benign
    """

    def __init__(
        self,
        specificities: float | Sequence[float] = (0.90, 0.92, 0.95, 0.98),
        boosts: float | Sequence[float] = 0.2,
        *,
        sparsity: float = 0.22,
        **options: Any,
    ) -> None:
        if not 0 <= sparsity < inf:
            raise InputError(f"sparsity must be finite and at least 0, got {sparsity}")
        super().__init__(specificities, boosts, task="binary", reduction="mean", **options)
        self.sparsity = sparsity

    def forward(self, input: Localization, target: Tensor) -> Tensor:  # type: ignore[override]
        """Return the loss for what the network returns in training mode, and 0/1 targets (N, classes)."""
        if not isinstance(input, Localization):
            raise InputError("LocalizationLoss takes the result of LocalizingClassifier.localize, or of training mode")
        target = plain_batch(target)
        target = (target[:, None] if target.ndim == 1 else target).to(input.logits.dtype)
        if target.shape != input.logits.shape:
            raise InputError(
                f"expected a target for each class, {tuple(input.logits.shape)}; got {tuple(target.shape)}"
            )
        loss = super().forward(input.logits[:, 0], target[:, 0])
        branches = torch.stack([input.global_logits, input.local_logits])
        losses, weights = self._binary_losses(branches[..., 0], target[:, 0])
        loss = loss + losses.sum() / (len(target) if weights is None else weights.sum())
        others = torch.cat([input.logits[None], branches])[..., 1:]
        losses = F.binary_cross_entropy_with_logits(others, target[:, 1:].expand_as(others), reduction="sum")
        return loss + losses / len(target) + self.sparsity * input.maps.sigmoid().mean((0, 2, 3)).sum()
