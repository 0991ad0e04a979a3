"""Augmentation of whole batches, on whichever device holds them."""

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform

from monai_reshape.errors import InputError


class RandAugmentBatch(RandomizableTransform):
    """Flips, warps and scales the intensity of each image of a batch (N, C, rows, columns) in [0, 1], independently.

    Every amount is drawn uniformly from minus to plus its argument. What a warp brings in from outside is black.

    Args:
        flip: the probability of a left-right flip.
        intensity: values are multiplied by 1 plus this, then clipped to [0, 1].
        degrees: rotation about the centre.
        zoom: the field of view is multiplied by 1 plus this.
        shift: along each axis, as a share of the image's side.
    """

    def __init__(
        self, flip: float = 0.5, intensity: float = 0.1, degrees: float = 0.0, zoom: float = 0.0, shift: float = 0.0
    ) -> None:
        super().__init__()
        for name, amount in {"flip": flip, "intensity": intensity, "zoom": zoom, "shift": shift}.items():
            if not 0 <= amount <= 1:
                raise InputError(f"{name} must lie from 0 to 1, got {amount}")
        self.flip, self.intensity, self.degrees, self.zoom, self.shift = flip, intensity, degrees, zoom, shift

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        if images.ndim != 4:
            raise InputError(f"RandAugmentBatch takes a batch (N, C, rows, columns), got {tuple(images.shape)}")
        flipped = self.R.random(len(images)) < self.flip
        gains = 1 + self._draw(self.intensity, len(images))
        if self.degrees or self.zoom or self.shift:
            images = self._warp(images, flipped)
        else:
            images = torch.stack(
                [image.flip(-1) if flip else image for image, flip in zip(images, flipped, strict=True)]
            )
        return images.mul_(images.new_tensor(gains).view(-1, 1, 1, 1)).clamp_(0, 1)

    def _draw(self, amount: float, count: int) -> np.ndarray:
        return self.R.uniform(-amount, amount, count)

    def _warp(self, images: torch.Tensor, flipped: np.ndarray) -> torch.Tensor:
        count, _, rows, columns = images.shape
        angle, scale = np.radians(self._draw(self.degrees, count)), 1 + self._draw(self.zoom, count)
        cos, sin, mirror = scale * np.cos(angle), scale * np.sin(angle), np.where(flipped, -1, 1)
        # Both axes of the grid run from -1 to 1, so a rotation must allow for the aspect ratio.
        matrices = [
            [mirror * cos, -sin * rows / columns, 2 * self._draw(self.shift, count)],
            [mirror * sin * columns / rows, cos, 2 * self._draw(self.shift, count)],
        ]
        grid = F.affine_grid(images.new_tensor(np.moveaxis(matrices, -1, 0)), list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, align_corners=False)
