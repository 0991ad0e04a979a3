"""Bringing a backbone's stages onto one even grid of cells, each at the centre of its receptive field."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from monai_reshape.networks.grid import stage_maps


class Placement(NamedTuple):
    """Where one stage's cells lie in the image, in pixels along the rows and along the columns.

    Attributes:
        step: from one cell to the next.
        first: the centre of the first cell.
    """

    step: list[float]
    first: list[float]

    def onto(self, stage: Tensor, image_shape: Sequence[int], shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return the matrices with which ``rows @ stage @ columns.T`` has `shape` and covers the image evenly.

        They interpolate a coarser stage, and average a finer one.

        Args:
            stage: (N, channels, rows, columns).
            image_shape: rows and columns of the backbone's input.
            shape: of the result.
        """
        matrices = []
        for have, step, first, side, want in zip(stage.shape[2:], *self, image_shape, shape, strict=True):
            centres = first + step * torch.arange(have, device=stage.device, dtype=stage.dtype)
            wanted = (torch.arange(want, device=stage.device, dtype=stage.dtype) + 0.5) * (side / want)
            distances = wanted.clamp(first, first + step * (have - 1))[:, None] - centres
            weights = (1 - distances.abs() / max(step, side / want)).clamp(min=0)
            matrices.append(weights / weights.sum(1, keepdim=True))
        return matrices[0], matrices[1]


class StridedLayers:
    """What one pass shows of the layers at which a backbone shrinks its features.

    Attributes:
        features: by their rows and columns, the last that went into such a layer, or else that came out of one.
    """

    def __init__(self) -> None:
        self.features: dict[tuple[int, ...], Tensor] = {}
        self._windows: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}  # the stride, and the first's centre

    @contextmanager
    def watching(self, backbone: nn.Module) -> Iterator[Self]:
        """Make the pass within this block."""
        hooks = [
            layer.register_forward_hook(self._note)
            for layer in backbone.modules()
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d) and np.max(layer.stride) > 1
        ]
        try:
            yield self
        finally:
            for hook in hooks:
                hook.remove()

    def _note(self, layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        before, after = np.array(inputs[0].shape[2:]), np.array(output.shape[2:])
        stride, kernel = np.broadcast_to(layer.stride, 2), np.array(layer.kernel_size)
        # TensorFlow's kind of padding is worked out at each call, and the layer states none.
        padding = layer.padding if np.any(layer.padding) else ((after - 1) * stride + kernel - before).clip(0) // 2
        self._windows.setdefault(tuple(before), (stride, kernel / 2 - padding))
        self.features[tuple(before)] = inputs[0]
        self.features.setdefault(tuple(after), output)

    def place(self, image_shape: Sequence[int], shape: Sequence[int]) -> Placement:
        """Return where the cells of features of `shape` lie.

        A ResNet's first cell is centred on the image's first pixel, not on the middle of the first 32. Stretching its
        map over the image, as is usual, draws everything 16 pixels too low and too far right.
        """
        step, first = np.ones(2), np.full(2, 0.5)
        for before, (stride, centre) in self._windows.items():
            if np.prod(before) > np.prod(shape):
                first, step = first + step * (centre - 0.5), step * stride
        if (abs(image_shape / step - shape) > 3).any():  # it also shrinks in some other way, such as by merging patches
            step = np.divide(image_shape, shape)
            first = step / 2
        return Placement(step.tolist(), first.tolist())


@torch.no_grad()
def place_stages(backbone: Any, stages: Sequence[int], image_shape: Sequence[int]) -> list[Placement]:
    """Return where the cells of each of `stages` lie, from one pass that changes nothing in `backbone`.

    Args:
        backbone: on the CPU.
        stages: as `last_stages` numbers them.
        image_shape: channels, rows and columns of an image that it takes.
    """
    training = backbone.training
    with StridedLayers().watching(backbone.eval()) as layers:
        found = stage_maps(backbone, torch.zeros(1, *image_shape), stages)
    backbone.train(training)
    return [layers.place(image_shape[1:], stage.shape[2:]) for stage in found]
