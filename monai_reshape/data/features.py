"""What a frozen backbone makes of each image: worked out once, for all epochs, ranks and runs."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from monai_reshape import ranks
from monai_reshape.data.cache import ImageCache
from monai_reshape.files import atomic_path

FEATURES_VERSION = 1
BLOCK = 256  # images in one file; a killed job loses at most one block


class FeatureCache:
    """The features of the images of an `ImageCache`, stored beside it. Constructing it works out those not there yet.

    A block's file is named after the function and its images' pixels, so a stale one is never read. Ranks share
    the work, and each then holds all the features in memory.

    Args:
        images: the inputs of `extract`.
        extract: from a batch of images to (N, features); an image's result must not depend on the others.
        key: bytes that change whenever `extract` does.
        batch_size: of the calls to `extract`.
        selected: a mask of the images that will be asked for; all by default.
    """

    def __init__(
        self,
        images: ImageCache,
        extract: Callable[[torch.Tensor], torch.Tensor],
        key: bytes,
        batch_size: int = 32,
        selected: np.ndarray | None = None,
    ) -> None:
        self.images, self.extract, self.key, self.batch_size = images, extract, key, batch_size
        self._positions = np.arange(len(images)) if selected is None else np.flatnonzero(selected)
        self._rows = np.full(len(images), len(images))  # past the end, so that asking for another image is an error
        self._rows[self._positions] = np.arange(len(self._positions))
        starts = range(0, len(self._positions), BLOCK)
        try:
            for start in ranks.progress(starts[ranks.rank() :: ranks.world_size()], "Features"):
                self._block(start)
            self.values = torch.empty(len(self._positions), self._block(0).shape[1])
            for start in starts:
                self.values[start : start + BLOCK] = self._block(start)
        except OSError as error:
            raise images.unwritable(error) from error

    def __len__(self) -> int:
        return len(self._rows)

    def inputs(self, positions: np.ndarray) -> torch.Tensor:
        """Return the features of the images at these positions."""
        return self.values[self._rows[positions]]

    def _block(self, start: int) -> torch.Tensor:
        positions = self._positions[start : start + BLOCK]
        pixels = [self.images.fingerprints[position] for position in positions]
        name = hashlib.sha256(repr((FEATURES_VERSION, self.key, pixels)).encode()).hexdigest()[:32]
        path = self.images.folder / "features" / f"{name}.npz"
        with FileLock(path.with_suffix(".lock")):
            if (values := _read(path)) is None:
                batches = np.split(positions, range(self.batch_size, len(pixels), self.batch_size))
                with torch.no_grad():
                    values = torch.cat([self.extract(self.images.inputs(batch)).float().cpu() for batch in batches])
                with atomic_path(path) as partial, partial.open("wb") as file:
                    np.savez(file, features=values.numpy())
        return values


def _read(path: Path) -> torch.Tensor | None:
    try:
        with np.load(path) as stored:
            return torch.from_numpy(stored["features"])
    except Exception:  # absent, or damaged, which the archive's checksum shows in many ways
        return None
