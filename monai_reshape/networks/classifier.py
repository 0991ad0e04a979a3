"""A timm backbone with a linear head, for grey images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monai_reshape.networks.activation_maps import Saliency, class_activation_maps
from monai_reshape.networks.backbone import BackboneNetwork


class RadiographClassifier(BackboneNetwork):
    """Maps images (N, 1, rows, columns) in [0, 1] to logits (N, `outputs`).

    It starts from random weights and downloads nothing; `load_pretrained` fills the backbone. The input normalisation
    that the weights expect is part of the network and of its state.

    Args:
        backbone: the name of a timm architecture, such as ``resnet50``, ``densenet121`` or ``vit_base_patch16_224``.
        image_size: a side, or (rows, columns).
        outputs: the number of logits.
        frozen: train the head alone. The backbone's weights and batch statistics then stay as they are.
    """

    pretrained_parts = ("mean", "std")
    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: str = "resnet50", image_size: int | Sequence[int] = 256, outputs: int = 1, frozen: bool = False
    ) -> None:
        super().__init__(backbone, image_size, frozen)
        self.head = nn.Linear(self.backbone.head_hidden_size, outputs)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.backbone.pretrained_cfg[name]))
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits of images, or of their `features`."""
        are_features = isinstance(images, Tensor) and images.ndim == 2  # torch.fx traces with stand-ins for images
        return self.head(images if are_features else self.features(images))

    def features(self, images: Tensor) -> Tensor:
        """Return what the head reads, (N, features)."""
        return self.backbone(self._colour(images))

    def saliency(self, images: Tensor) -> Saliency:
        """Return the logits, and a class activation map for each. Call it in eval mode.

        Raises:
            InputError: for a backbone that does not average a grid of features, such as a vision transformer.
        """
        return class_activation_maps(self.backbone, self.head, self._colour(images))

    def _colour(self, images: Tensor) -> Tensor:
        colour = (images - self.mean[:, None, None]) / self.std[:, None, None]
        return colour.contiguous(memory_format=torch.channels_last)
