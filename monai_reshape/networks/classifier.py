"""A timm backbone with a linear head, for grey images."""

from collections.abc import Sequence
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn

from monai_reshape.errors import InputError, did_you_mean


def create_backbone(name: str, image_size: int | Sequence[int], **options: Any) -> Any:
    """Return a timm model without its head. Transformers need the image size, which other models refuse."""
    try:
        return timm.create_model(name, num_classes=0, img_size=image_size, **options)
    except TypeError:
        return timm.create_model(name, num_classes=0, **options)


def check_backbone(name: str) -> str:
    """Return `name` if timm has such an architecture."""
    if name not in timm.list_models():
        raise InputError(f"timm has no backbone {name!r}{did_you_mean(name, timm.list_models())}")
    return name


class RadiographClassifier(nn.Module):
    """Maps images (N, 1, rows, columns) in [0, 1] to logits (N, `outputs`).

    It starts from random weights and downloads nothing; `load_pretrained` fills the backbone. The input normalisation
    that the weights expect is part of the network and of its state.

    Args:
        backbone: the name of a timm architecture, such as ``resnet50``, ``densenet121`` or ``vit_base_patch16_224``.
        image_size: a side, or (rows, columns).
        outputs: the number of logits.
        frozen: train the head alone. The backbone's weights and batch statistics then stay as they are.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: str = "resnet50", image_size: int | Sequence[int] = 256, outputs: int = 1, frozen: bool = False
    ) -> None:
        super().__init__()
        self.architecture, self.image_size, self.frozen = check_backbone(backbone), image_size, frozen
        self.backbone = create_backbone(backbone, image_size).requires_grad_(not frozen)
        self.head = nn.Linear(self.backbone.head_hidden_size, outputs)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.backbone.pretrained_cfg[name]))
        self.to(memory_format=torch.channels_last)
        self.train()

    def train(self, mode: bool = True) -> Self:
        # MONAI's trainer calls this at every step, so calling backbone.eval() once would not last.
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self

    def forward(self, images: Tensor) -> Tensor:
        colour = (images - self.mean[:, None, None]) / self.std[:, None, None]
        return self.head(self.backbone(colour.contiguous(memory_format=torch.channels_last)))
