"""Features that keep where things lie: the mean and a coarse grid of a backbone's last stages."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from monai_reshape.errors import InputError

STAGES = 3


def last_stages(backbone: Any, count: int = STAGES) -> dict[int, int]:
    """Return {index: channels} of a backbone's last stages, or of its output alone if it shows no others.

    A transformer's stages are the quarters of its depth.
    """
    if not hasattr(backbone, "forward_intermediates"):
        return {-1: backbone.num_features}
    layers = [backbone.feature_info[index] for index in range(len(backbone.feature_info))]
    one_resolution = len({layer["reduction"] for layer in layers}) == 1
    indices = range(len(layers) - 1, -1, -max(len(layers) // 4, 1) if one_resolution else -1)
    return {index: layers[index]["num_chs"] for index in sorted(indices[:count])}


def stage_maps(backbone: Any, images: Tensor, stages: Sequence[int]) -> list[Tensor]:
    """Return each stage's (N, channels, rows, columns)."""
    if hasattr(backbone, "forward_intermediates"):
        return backbone.forward_intermediates(images, indices=list(stages), norm=True, intermediates_only=True)
    maps = backbone.forward_features(images)
    if maps.ndim != 4 or maps.shape[1] != backbone.num_features:
        raise InputError(f"{backbone.pretrained_cfg['architecture']} shows no map of features, so it needs grid=0")
    return [maps]


def pool(maps: Tensor, grid: int) -> Tensor:
    """Return the channels' means, then each channel's `grid` x `grid` local means: (N, channels x (1 + `grid`²))."""
    rows, columns = _windows(maps, grid)
    return torch.cat([maps.mean((2, 3)), (rows @ maps @ columns.T).flatten(1)], 1)


def _windows(maps: Tensor, grid: int) -> list[Tensor]:
    """Return (`grid`, side) weights for the rows and for the columns: triangles that overlap, so no edge is sharp."""
    windows = []
    for side in maps.shape[2:]:
        centres, places = ((torch.arange(count, device=maps.device) + 0.5) / count for count in (grid, side))
        weights = (1 - (centres[:, None] - places).abs() * min(grid, side)).clamp(min=0)
        windows.append((weights / weights.sum(1, keepdim=True)).to(maps.dtype))
    return windows
