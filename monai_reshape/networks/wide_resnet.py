"""The wide residual network of Gao and Wu (2020, Figure 1), registered with timm as ``wrn_10_4`` and ``wrn_10_1``."""

from itertools import pairwise
from typing import Any

from timm.layers import ClassifierHead
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor, nn

STEM_CHANNELS = 16
_CONFIG = {"mean": (0.5,) * 3, "std": (0.25,) * 3, "input_size": (3, 64, 64), "first_conv": "stem"}
default_cfgs = generate_default_cfgs({name: _CONFIG | {"classifier": "head.fc"} for name in ("wrn_10_4", "wrn_10_1")})


class _Block(nn.Module):
    """Halves the image with three 3 x 3 convolutions, one of them on the skip connection."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.skip = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.activate(maps)
        return self.skip(maps) + self.residual(maps)


class WideResidualNetwork(nn.Module):
    """Three pre-activation blocks for small images, with timm's interface. There are no pretrained weights.

    Args:
        widening: the blocks have 16, 32 and 64 times this many channels. At the paper's 4, a 32 x 32 image ends as
            4 x 4 x 256.
        in_chans: of the images.
        num_classes: the number of logits; 0 returns the pooled features.
    """

    def __init__(self, widening: int = 4, in_chans: int = 3, num_classes: int = 2) -> None:
        super().__init__()
        widths = [STEM_CHANNELS * widening * 2**block for block in range(3)]
        self.num_classes, self.num_features, self.head_hidden_size = num_classes, widths[-1], widths[-1]
        self.stem = nn.Conv2d(in_chans, STEM_CHANNELS, 3, padding=1, bias=False)
        self.blocks = nn.Sequential(*(_Block(a, b) for a, b in pairwise([STEM_CHANNELS, *widths])))
        self.activate = nn.Sequential(nn.BatchNorm2d(widths[-1]), nn.ReLU(inplace=True))
        self.head = ClassifierHead(widths[-1], num_classes)

    def forward_features(self, images: Tensor) -> Tensor:
        return self.activate(self.blocks(self.stem(images)))

    def forward_head(self, maps: Tensor, pre_logits: bool = False) -> Tensor:
        return self.head(maps, pre_logits=pre_logits)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))


@register_model
def wrn_10_4(pretrained: bool = False, **options: Any) -> WideResidualNetwork:
    """The paper's network."""
    return build_model_with_cfg(WideResidualNetwork, "wrn_10_4", pretrained, widening=4, **options)


@register_model
def wrn_10_1(pretrained: bool = False, **options: Any) -> WideResidualNetwork:
    """The same at a quarter of the width, for a CPU."""
    return build_model_with_cfg(WideResidualNetwork, "wrn_10_1", pretrained, widening=1, **options)
