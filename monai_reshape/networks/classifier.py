"""A backbone with a linear head, for grey images."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.data import MetaTensor
from monai.utils import ensure_tuple_rep
from torch import Tensor, nn

from monai_reshape.errors import InputError
from monai_reshape.networks.activation_maps import Combine, Saliency, activation_maps, unchanged
from monai_reshape.networks.backbone import BackboneNetwork
from monai_reshape.networks.cells import place_stages
from monai_reshape.networks.grid import last_stages, pool, stage_maps
from monai_reshape.networks.map_head import MapHead


def _drop_feature_mean(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Release 0.2 stored this beside a head with a grid, for maps alone."""
    state.pop(f"{prefix}feature_mean", None)


class RadiographClassifier(BackboneNetwork):
    """Maps images (N, 1, rows, columns) in [0, 1] to logits (N, `outputs`).

    It starts from random weights; `load_pretrained` fills the backbone. The input normalisation that the weights expect
    is part of the network and of its state.

    Args:
        backbone: a timm architecture (``resnet50``, ``resnet50.a1_in1k``, ``vit_base_patch16_224``), a model of
            torchxrayvision (``densenet121-res224-nih``), or a `transformers` encoder's hub name or folder.
        image_size: a side, or (rows, columns).
        outputs: the number of logits.
        frozen: train the head alone. The backbone's weights and batch statistics then stay as they are.
        grid: with 0 the head reads the backbone's pooled output. Otherwise it reads, for each of the last three
            stages, the mean and a `grid` x `grid` grid of local means; 3 suits a frozen backbone and `fit_head`.
        architecture: from `describe_backbone`. With it, a `transformers` encoder is built without its hub or folder.
        map_head: add a `MapHead` on the last three stages, which outlines can teach, and whose peaks add to the logits.
            Without a `grid`, the head then reads the mean of the last stage. In training mode the call returns a
            `Saliency`, for `OutlineLoss`.

    Attributes:
        stage_widths: how many of the `features` come from each stage, in order.
        localizes: whether it has a map head, so that the bundles show its maps unasked.
    """

    __constants__ = ("pooled",)  # TorchScript then passes over the stages' code, which it cannot compile
    pretrained_parts = ("mean", "std")
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: str = "resnet50",
        image_size: int | Sequence[int] = 256,
        outputs: int = 1,
        frozen: bool = False,
        grid: int = 0,
        architecture: Mapping[str, Any] | None = None,
        map_head: bool = False,
    ) -> None:
        if not isinstance(grid, int) or grid < 0:
            raise InputError(f"grid must be a whole number of at least 0, got {grid!r}")
        super().__init__(backbone, image_size, frozen, architecture)
        self.grid, self.stages = grid, last_stages(self.backbone) if grid or map_head else {}
        self.pooled = not self.stages
        widths = [channels * (1 + grid**2) for channels in self.stages.values()]
        self.stage_widths = (widths if grid else widths[-1:]) or [self.backbone.head_hidden_size]
        self.head = nn.Linear(sum(self.stage_widths), outputs)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.backbone.pretrained_cfg[name]))
        self.register_load_state_dict_pre_hook(_drop_feature_mean)
        self.map_head, self.localizes = None, map_head
        if map_head:
            placements = place_stages(
                self.backbone, list(self.stages), (len(self.mean), *ensure_tuple_rep(image_size, 2))
            )
            self.map_head = MapHead(list(self.stages.values()), placements, outputs)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:  # TorchScript needs this type, though see `map_head` on training
        """Return the logits of images, or of their `features`."""
        are_features = isinstance(images, Tensor) and images.ndim == 2  # torch.fx traces with stand-ins for images
        if self.map_head is None:
            logits = self.head(images if are_features else self.features(images))
        else:
            logits = self._with_map_head(images, are_features)
        return logits

    def _with_map_head(self, images: Tensor, are_features: bool) -> Any:
        if are_features:
            return self._logits(images)
        found = self.saliency(images)
        return found if self.training else found.logits

    def features(self, images: Tensor) -> Tensor:
        """Return what the head reads, (N, features); with a map head, followed by the features at each map's peaks."""
        return self.backbone(self._colour(images)) if self.pooled else self._features_of_stages(images)

    def _features_of_stages(self, images: Tensor) -> Tensor:
        if self.map_head:
            return self.read_stages(self.stage_features(images), images.shape[2:])[0]
        return torch.cat([pool(maps, self.grid) for maps in self.stage_features(images)], 1)

    def stage_features(self, images: Tensor) -> list[Tensor]:
        """Return the (N, channels, rows, columns) of each stage that a `grid` or a map head reads."""
        images = images.as_tensor() if isinstance(images, MetaTensor) else images
        return stage_maps(self.backbone, self._colour(images), list(self.stages))

    def read_stages(self, stages: Sequence[Tensor], image_shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return the `features` and the map head's maps, from the `stage_features` of images of `image_shape`."""
        assert self.map_head
        with torch.autocast(stages[0].device.type, enabled=False):  # half precision would merge the highest cells
            stages = [stage.to(self.head.weight.dtype) for stage in stages]
            maps = self.map_head(stages, image_shape)
            pooled = [pool(stage, self.grid) for stage in stages] if self.grid else [stages[-1].mean((2, 3))]
            # Detached, so that a map keeps to the lesion, whatever else in the image predicts the label.
            return torch.cat([*pooled, self.map_head.attend(stages, image_shape, maps.detach()).flatten(1)], 1), maps

    def _logits(self, features: Tensor) -> Tensor:
        assert self.map_head
        evidence = self.map_head.evidence
        pooled, attended = features.split([self.head.in_features, evidence.numel()], 1)
        return self.head(pooled) + (attended.unflatten(1, evidence.shape) * evidence).sum(2)

    def saliency(self, images: Tensor, combine: Combine = unchanged) -> Saliency:
        """Return the logits, and the map head's maps or else `activation_maps`. Call it in eval mode.

        Args:
            images: as for the call.
            combine: from log-odds (N, outputs, rows, columns) to those to map; by default each output gets a map.
        """
        if self.map_head:
            features, maps = self.read_stages(self.stage_features(images), images.shape[2:])
            return Saliency(self._logits(features), combine(maps))
        return activation_maps(self, images.as_tensor() if isinstance(images, MetaTensor) else images, combine)

    def _colour(self, images: Tensor) -> Tensor:
        colour = (images - self.mean[:, None, None]) / self.std[:, None, None]
        return colour.contiguous(memory_format=torch.channels_last)
