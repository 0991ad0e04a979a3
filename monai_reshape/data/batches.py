"""Feeding MONAI's engines whole batches: from the cache, or straight from files."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from monai.engines import PrepareBatch, default_prepare_batch
from torch.utils.data import DataLoader, Dataset

from monai_reshape.data.decoding import Preprocessing, decode_all, to_intensities
from monai_reshape.data.samplers import own_shard
from monai_reshape.errors import InputError

Batch = dict[str, torch.Tensor]


class Inputs(Protocol):
    """A network's inputs, by position: an `ImageCache`, `DeviceImages` or a `FeatureCache`."""

    def __len__(self) -> int: ...

    def inputs(self, positions: np.ndarray) -> torch.Tensor: ...


class CachedImages(Dataset):
    """Labelled images of an `ImageCache`. An item has ``image`` in [0, 1], ``label``, and ``index``, its place there.

    Args:
        cache: the images.
        labels: one for each file of the cache.
        selected: a mask of the files to use; all by default.
        groups: a number for each file of the cache, which items then have as ``group``.
    """

    def __init__(self, cache: Inputs, labels: Any, selected: Any = None, groups: Any = None) -> None:
        self.cache = cache
        self.positions = np.arange(len(cache)) if selected is None else np.flatnonzero(selected)
        self.labels = np.asarray(labels, dtype=np.int64)[self.positions]
        self.groups = None if groups is None else np.asarray(groups, dtype=np.int64)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, item: int) -> Batch:
        return {key: values[0] for key, values in self.batch([item]).items()}

    def batch(self, items: Sequence[int]) -> Batch:
        """Return these items already collated, in one read."""
        positions = self.positions[items]
        return {
            "image": self.cache.inputs(positions),
            "label": torch.from_numpy(self.labels[items]),
            "index": torch.from_numpy(positions),
        } | ({} if self.groups is None else {"group": torch.from_numpy(self.groups[positions])})


class BatchLoader(DataLoader):
    """A `DataLoader` that reads each batch of `CachedImages` in one piece.

    Without a sampler it goes once through this rank's shard, in order. `options` are those of `DataLoader`.
    """

    def __init__(self, dataset: CachedImages, batch_size: int, sampler: Any = None, **options: Any) -> None:
        items: Any = range(len(dataset))
        sampler = own_shard(dataset) if sampler is None else sampler
        super().__init__(items, batch_size, sampler=sampler, collate_fn=dataset.batch, **options)


class FileBatches:
    """This rank's share of `files`, decoded on the way and stored nowhere.

    A batch has ``image`` and ``index``, the place in `files`. A file that cannot be read is in no batch, so the last
    batches may be missing; MONAI's evaluator then ends early.

    Attributes:
        failures: {place in `files`: the reason}, for the files passed so far.
    """

    def __init__(self, files: Sequence[Path], preprocessing: Preprocessing, batch_size: int) -> None:
        self.files, self.preprocessing, self.batch_size = files, preprocessing, batch_size
        self.failures: dict[int, InputError] = {}

    def __iter__(self) -> Iterator[Batch]:
        readable = self._readable()
        while items := list(islice(readable, self.batch_size)):
            positions, levels = zip(*items, strict=True)
            yield {"image": to_intensities(np.stack(levels)), "index": torch.tensor(positions)}

    def _readable(self) -> Iterator[tuple[int, np.ndarray]]:
        positions = own_shard(self.files)
        decoded = decode_all([self.files[position] for position in positions], self.preprocessing, "Scoring")
        for position, levels in zip(positions, decoded, strict=True):
            if isinstance(levels, InputError):
                self.failures[position] = levels
            else:
                yield position, levels


class AugmentOnDevice(PrepareBatch):
    """A trainer's ``prepare_batch``: moves the batch to the device, and applies `augmentation` to its images there."""

    def __init__(self, augmentation: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.augmentation = augmentation

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        images, labels = default_prepare_batch(batchdata, device, non_blocking, **kwargs)
        return images if images.ndim == 2 else self.augmentation(images), labels  # cached features stay as they are


class InputAsTarget(PrepareBatch):
    """An engine's ``prepare_batch`` for an autoencoder: the images are their own labels."""

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        images = batchdata["image"].to(device, non_blocking=non_blocking, **kwargs)
        return images, images
