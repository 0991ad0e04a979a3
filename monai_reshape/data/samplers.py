"""Samplers that behave the same in one process and in many."""

from collections.abc import Iterator, Sequence, Sized
from math import ceil

import numpy as np
from torch.utils.data import DistributedSampler

from monai_reshape import ranks


def balancing_weights(labels: Sequence[int] | np.ndarray) -> list[float]:
    """Return a weight for each class that gives all classes the same total, and the samples a mean weight of 1."""
    counts = np.bincount(np.asarray(labels, dtype=int))
    return (counts.sum() / len(counts) / counts).tolist()


class EpochSampler(DistributedSampler):
    """Draws an epoch for all ranks at once from (seed, epoch), and takes this rank's share of it.

    MONAI's weighted sampler shards first, so a rank can go without a rare class. MONAI's engines call `set_epoch`.

    Args:
        labels: the class of each sample.
        balanced: draw with replacement so that the classes are equally frequent. Otherwise shuffle.
        batch_size: the epoch is topped up to whole batches of this size on every rank, which keeps ranks in step and
            spares batch normalisation a last batch of one.
        seed: must be the same on all ranks.
    """

    def __init__(
        self, labels: Sequence[int] | np.ndarray, balanced: bool = False, batch_size: int = 1, seed: int = 0
    ) -> None:
        self.labels = np.asarray(labels, dtype=int)
        super().__init__(self.labels, ranks.world_size(), ranks.rank(), seed=seed)  # type: ignore[arg-type]
        self.balanced = balanced
        self.num_samples = ceil(self.num_samples / batch_size) * batch_size
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        if self.balanced:
            weights = 1 / np.bincount(self.labels)[self.labels]
            drawn = random.choice(len(weights), self.total_size, p=weights / weights.sum())
        else:
            drawn = np.resize(random.permutation(len(self.labels)), self.total_size)
        return iter(drawn[self.rank :: self.num_replicas].tolist())


def own_shard(dataset: Sized) -> range:
    """Return this rank's indices for evaluation: each sample on exactly one rank, with no padding."""
    return range(ranks.rank(), len(dataset), ranks.world_size())
