"""A copy of the image cache in a GPU's memory."""

import numpy as np
import torch

from monai_reshape.data.cache import ImageCache
from monai_reshape.radiographs.levels import TOP_LEVEL

UPLOAD = 256  # images at a time, so that the host never holds them all


class DeviceImages:
    """The images of `cache`, kept on `device` as 16-bit levels, so that a batch costs no read and no transfer."""

    def __init__(self, cache: ImageCache, device: torch.device | str) -> None:
        # torch cannot index unsigned 16-bit tensors, so the same bits are held as signed ones.
        self.bits = torch.empty((len(cache), *cache.shape), dtype=torch.int16, device=device)
        for start in range(0, len(cache), UPLOAD):
            levels = cache.levels(np.arange(start, min(start + UPLOAD, len(cache))))
            self.bits[start : start + UPLOAD] = torch.from_numpy(np.asarray(levels).view(np.int16))

    def __len__(self) -> int:
        return len(self.bits)

    def inputs(self, positions: np.ndarray) -> torch.Tensor:
        """Return the images at these positions in [0, 1], on the device."""
        bits = self.bits[torch.as_tensor(positions).to(self.bits.device, non_blocking=True)]
        return (bits.int() & TOP_LEVEL).float().div_(TOP_LEVEL)
