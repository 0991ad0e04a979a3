"""The reference images of Formula 1: all of them or a random few, run through the frozen layers once."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from monai_reshape.errors import InputError
from monai_reshape.response.inputs import Images, batches


def draw(stream: Iterable[Tensor], count: int, seed: int) -> tuple[Tensor, int]:
    """Return `count` rows of a stream of batches, drawn without replacement, and the length of the stream."""
    generator, total = torch.Generator().manual_seed(seed), 0
    kept: list[Tensor] = []
    keys = torch.empty(0, dtype=torch.float64)
    for batch in stream:
        total += len(batch)
        kept += batch.unbind()
        keys = torch.cat([keys, torch.rand(len(batch), generator=generator, dtype=torch.float64)])
        keys, lowest = keys.topk(min(count, len(keys)), largest=False)
        fresh = len(kept) - len(batch)  # a view would keep its whole batch alive
        kept = [kept[row].clone() if row >= fresh else kept[row] for row in lowest.tolist()]
    return torch.stack(kept), total


class Reference:
    """Iterates over ``prepare(batch)`` for the reference images, stored if that fits in `memory` bytes.

    Args:
        images: the reference.
        network: gives the device and precision.
        prepare: from a batch to tensors with a row for each image.
        count: how many images to draw; None for all.
        seed: of the draw.
        memory: beyond this, every iteration reads and prepares the images again.
    """

    def __init__(
        self,
        images: Images,
        network: nn.Module,
        prepare: Callable[[Tensor], tuple[Tensor, ...]],
        count: int | None,
        seed: int,
        memory: int,
    ) -> None:
        self.images, self.network, self.prepare = images, network, prepare
        self.total = self.used = 0
        if count:
            self.images, self.total = draw(batches(images, network, "reference"), count, seed)
        self.stored: list[tuple[Tensor, ...]] = []
        parts = []
        for part in self:
            parts.append(part)
            if (memory := memory - sum(values.nbytes for values in part)) < 0:
                if isinstance(self.images, Iterator):
                    raise InputError("the reference is too large to store; give a tensor or a loader, not an iterator")
                return
        # Joined so that a small tail takes many references at a time, however small the loader's batches are.
        self.stored = [tuple(map(torch.cat, zip(*parts, strict=True)))]

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        self.used = 0
        for part in self.stored or map(self.prepare, batches(self.images, self.network, "reference")):
            self.used += len(part[0])
            yield part

    def estimate(self, sums: Tensor, sums_of_squares: Tensor) -> tuple[Tensor, Tensor]:
        """Scale sums over the images used to the whole reference; return them with their standard errors."""
        used, total = self.used, self.total or self.used
        variance = (sums_of_squares - sums**2 / used).clamp(min=0) / max(used - 1, 1)
        return sums * (total / used), (variance * total * (total - used) / used).sqrt()
