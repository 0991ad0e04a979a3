"""What the networks that hold a timm backbone share."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import timm
from torch import nn

from monai_reshape.errors import InputError, did_you_mean


def create_backbone(name: str, image_size: int | Sequence[int], **options: Any) -> Any:
    """Return a timm model without its head. Transformers need the image size, which other models refuse."""
    try:
        model = timm.create_model(name, num_classes=0, img_size=image_size, **options)
    except TypeError:
        return timm.create_model(name, num_classes=0, **options)
    patch = getattr(getattr(model, "patch_embed", None), "patch_size", 1)
    if np.any(np.remainder(image_size, patch)):
        raise InputError(f"{name} would not see the edges of a {image_size} image; make its size a multiple of {patch}")
    return model


def check_backbone(name: str) -> str:
    """Return `name` if timm has such an architecture."""
    if name not in timm.list_models():
        raise InputError(f"timm has no backbone {name!r}{did_you_mean(name, timm.list_models())}")
    return name


class BackboneNetwork(nn.Module):
    """A network whose `backbone` starts from random weights, and which `load_pretrained` can fill.

    Args:
        backbone: the name of a timm architecture.
        image_size: of the backbone's input: a side, or (rows, columns).
        frozen: the backbone's weights and batch statistics stay as they are.
    """

    # Other parts that `load_pretrained` fills from a file of the same class of network.
    pretrained_parts: ClassVar[tuple[str, ...]] = ()

    def __init__(self, backbone: str, image_size: int | Sequence[int], frozen: bool) -> None:
        super().__init__()
        self.architecture, self.image_size, self.frozen = check_backbone(backbone), image_size, frozen
        self.backbone = create_backbone(backbone, image_size).requires_grad_(not frozen)
        self.train()

    def train(self, mode: bool = True) -> Self:
        # MONAI's trainer calls this at every step, so calling backbone.eval() once would not last.
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self
