"""The narrow residual network that sees a whole mammogram."""

from itertools import pairwise
from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from monai_reshape.errors import InputError

CELL_SIZES = (8, 16, 32, 64, 128)
STEM_WIDTH, STEM_STRIDE = 16, 4


class PreActivationBlock(nn.Module):
    """Batch norm, ReLU and a 3 x 3 convolution, twice, plus a shortcut.

    Args:
        inputs: channels.
        outputs: channels.
        stride: of the first convolution. None keeps the input itself as the shortcut.
        odd: with a stride of 2, centre the windows on the odd positions.
    """

    def __init__(self, inputs: int, outputs: int, stride: int | None = None, odd: bool = False) -> None:
        super().__init__()
        self.odd = odd
        self.norm1, self.norm2 = nn.BatchNorm2d(inputs), nn.BatchNorm2d(outputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride or 1, padding=0 if odd else 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if stride else None

    def forward(self, features: Tensor) -> Tensor:
        active = self.norm1(features).relu_()
        if self.shortcut is not None:
            features = self.shortcut(active[..., 1:, 1:] if self.odd else active)
        if self.odd:
            active = F.pad(active, (0, 1, 0, 1))
        return self.conv2(self.norm2(self.conv1(active)).relu_()).add_(features)


class GlobalNetwork(nn.Module):
    """Maps images (N, 1, rows, columns) to features (N, 4 x `cell_size`, rows / `cell_size`, columns / `cell_size`).

    The cells tile the image exactly: a side that is no multiple of `cell_size` is first stretched to the next one.

    Args:
        cell_size: pixels along a cell's side. Each doubling adds a stage of two blocks; the published 64 has five.
    """

    def __init__(self, cell_size: int = 64) -> None:
        super().__init__()
        if cell_size not in CELL_SIZES:
            raise InputError(f"cell_size must be one of {', '.join(map(str, CELL_SIZES))}, got {cell_size}")
        self.cell_size, self.width = cell_size, STEM_WIDTH * cell_size // STEM_STRIDE
        widths = [STEM_WIDTH * 2**stage for stage in range((cell_size // STEM_STRIDE).bit_length())]
        self.stem = nn.Conv2d(1, STEM_WIDTH, 7, stride=2, padding=3, bias=False)
        blocks = []
        for inputs, outputs in pairwise([STEM_WIDTH, *widths]):
            # Even steps alone would centre each cell on its top left corner; one odd step moves it to the middle.
            first = PreActivationBlock(inputs, outputs, outputs // inputs, odd=outputs == self.width)
            blocks += [first, PreActivationBlock(outputs, outputs)]
        self.blocks = nn.Sequential(*blocks)
        self.norm = nn.BatchNorm2d(self.width)

    def forward(self, images: Tensor) -> Tensor:
        shape = [ceil(side / self.cell_size) * self.cell_size for side in images.shape[2:]]
        if shape != list(images.shape[2:]):
            images = F.interpolate(images, shape, mode="bilinear")
        if torch.is_grad_enabled():
            # The stem holds a quarter of all activations and does a fifteenth of the work, so it is run twice.
            features = checkpoint(self._stem, images, use_reentrant=False, preserve_rng_state=False)
        else:
            features = self._stem(images)
        return self.norm(self.blocks(features)).relu_()

    def _stem(self, images: Tensor) -> Tensor:
        # With one channel both layouts hold the same bytes, and only the strides say which the output should have.
        images = images.permute(0, 2, 3, 1).contiguous().view(-1, *images.shape[2:], 1).permute(0, 3, 1, 2)
        return F.max_pool2d(self.stem(images), 3, stride=2, ceil_mode=True)
