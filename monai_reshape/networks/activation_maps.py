"""Maps for a network that was not built to give any: LayerCAM (Jiang et al., IEEE TIP 2021) on its early stages.

Each cell of a last stage sees most of a radiograph, so a class activation map puts the evidence anywhere.
"""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_reshape.errors import InputError
from monai_reshape.networks.cells import StridedLayers

CELL_SIZE, COARSEST_STEP = 4, 8  # in pixels: the stages from the one step to the other make the map
BLUR = 5  # cells
SPAN = 5.0  # in log-odds: a map's mean lies this far below its peak and below 0, so that no image glows all over

# From log-odds (N, outputs, rows, columns) to those of the findings to map.
Combine = Callable[[Tensor], Tensor]


class Saliency(NamedTuple):
    """Scores, and where they come from.

    Attributes:
        logits: (N, classes).
        maps: (N, classes, rows, columns) log-odds. Each covers its whole image, at a lower resolution.
    """

    logits: Tensor
    maps: Tensor


def unchanged(maps: Tensor) -> Tensor:
    """The `Combine` that keeps a map for each output."""
    return maps


@torch.enable_grad()
def activation_maps(network: nn.Module, images: Tensor, combine: Combine = unchanged) -> Saliency:
    """Return the logits of `network`, which is in eval mode, and maps of the features that raise them.

    A map's highest cell has the log-odds of the whole image. Each map costs a backward pass.
    """
    with StridedLayers().watching(network) as layers:
        logits = network(images.detach().requires_grad_())
    if not layers.features:
        raise InputError(f"{type(network).__name__} has no activation maps, since no convolution or pooling shrinks it")
    sides, log_odds = images.shape[2:], combine(logits[..., None, None]).flatten(1)
    shape, stages = [ceil(side / CELL_SIZE) for side in sides], list(layers.features.values())
    places = [layers.place(sides, stage.shape[2:]) for stage in stages]
    # A vision transformer has only its patches.
    chosen = [at for at, place in enumerate(places) if CELL_SIZE <= place.step[0] <= COARSEST_STEP] or [-1]
    maps = []
    for own in log_odds.T:
        gradients, shares = torch.autograd.grad(own.sum(), [stages[at] for at in chosen], retain_graph=True), []
        for at, gradient in zip(chosen, gradients, strict=True):
            cells = (stages[at].detach().relu() * gradient.relu()).sum(1, keepdim=True).to(images.dtype)
            rows, columns = places[at].onto(cells, sides, shape)
            shares.append(_over_highest(rows @ cells @ columns.T))
        total = F.avg_pool2d(torch.stack(shares).sum(0), BLUR, 1, BLUR // 2, count_include_pad=False)
        maps.append(_over_highest(total - total.mean((2, 3), keepdim=True)))
    peaks = log_odds.detach()[..., None, None]
    return Saliency(logits.detach(), peaks + (SPAN + peaks.relu()) * (torch.cat(maps, 1) - 1))


def _over_highest(maps: Tensor) -> Tensor:
    return maps / maps.amax((2, 3), keepdim=True).clamp(min=torch.finfo(maps.dtype).tiny)
