"""The convolutional autoencoder of Gao and Wu (2020, Table 1)."""

from itertools import pairwise

from torch import Tensor, nn

from monai_reshape.errors import InputError

IMAGE_SIZES = (32, 64)
SMALLEST_SIDE = 4


class OneClassAutoencoder(nn.Module):
    """Reconstructs grey images (N, 1, side, side) in [0, 1].

    Strided 3 x 3 convolutions halve the image down to 4 x 4, a dense layer gives the code, and transposed convolutions
    go back up. The paper's table gives the last layer 64 filters but the output one channel; here it has one filter.

    Args:
        image_size: 32 (three layers each way) or 64 (four).
        width: the filters of the first layer; each further one doubles them. The paper has 64.
        code: the size of the bottleneck.

    Example:
        >>> import torch
        >>> OneClassAutoencoder(32, width=8)(torch.rand(2, 1, 32, 32)).shape
        torch.Size([2, 1, 32, 32])
    """

    def __init__(self, image_size: int = 64, width: int = 64, code: int = 256) -> None:
        super().__init__()
        if image_size not in IMAGE_SIZES:
            raise InputError(f"the autoencoder's image_size is 32 or 64, got {image_size}")
        down = [width * 2**layer for layer in range(3 + IMAGE_SIZES.index(image_size))]
        up = [*down[:0:-1], down[1]]
        grid = (down[-1], SMALLEST_SIDE, SMALLEST_SIDE)
        cells = down[-1] * SMALLEST_SIDE**2
        self.encoder = nn.Sequential(
            *(_normalized(nn.Conv2d(a, b, 3, stride=2, padding=1), b) for a, b in pairwise([1, *down])),
            nn.Flatten(),
            nn.Linear(cells, code),
        )
        self.decoder = nn.Sequential(
            nn.Linear(code, cells),
            nn.BatchNorm1d(cells),
            nn.ReLU(inplace=True),
            _normalized(nn.Unflatten(1, grid), down[-1]),
            *(_normalized(_doubling(a, b), b) for a, b in pairwise(up)),
            _doubling(up[-1], 1),
            nn.Tanh(),
            nn.ReLU(),
        )
        # Start at mid-grey: a pixel that starts below zero gets no gradient through the last ReLU.
        nn.init.zeros_(self.decoder[-3].get_parameter("weight"))
        nn.init.constant_(self.decoder[-3].get_parameter("bias"), 0.5)

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images))


def _doubling(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 3, stride=2, padding=1, output_padding=1)


def _normalized(layer: nn.Module, channels: int) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(channels), nn.ReLU(inplace=True))
