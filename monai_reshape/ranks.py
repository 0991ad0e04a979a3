"""What components need to know of the process group; each function also works in a single process."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from monai_reshape.errors import InputError

T = TypeVar("T")


def world_size() -> int:
    """Return the number of processes."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    """Return this process's rank."""
    return dist.get_rank() if world_size() > 1 else 0


def gather(value: T) -> list[T]:
    """Return every rank's `value`, in rank order, on every rank. The values may differ in size."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def on_first_rank(action: Callable[[], object]) -> None:
    """Run `action` on rank 0 while the others wait. An `InputError` from it is raised on every rank."""
    failure = None
    if rank() == 0:
        try:
            action()
        except InputError as error:
            failure = error
    if failure := gather(failure)[0]:
        raise failure


def say(text: str) -> None:
    """Print a line once, however many ranks run."""
    if rank() == 0:
        print(text, flush=True)
