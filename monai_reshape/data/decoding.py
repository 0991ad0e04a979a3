"""Decoding many files in parallel into the 16-bit levels that both training and inference see."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from monai_reshape import ranks
from monai_reshape.errors import InputError

TOP_LEVEL = 65535
MAX_THREADS = 16  # decoders release the GIL, but header parsing does not, so more threads only cost memory

T = TypeVar("T")
Preprocessing = Callable[[Path], Any]


def to_intensities(levels: np.ndarray) -> torch.Tensor:
    """Return 16-bit levels as float32 in [0, 1]."""
    return torch.from_numpy(levels.astype(np.float32)).div_(TOP_LEVEL)


def for_each_file(files: Sequence[Path], work: Callable[[Path], T], description: str) -> Iterator[T]:
    """Yield `work` of each file in order, from a pool of threads that runs only a little ahead."""
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for file in ranks.progress(files, description, unit="file"):
            pending.append(pool.submit(work, file))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def decode_all(
    files: Sequence[Path], preprocessing: Preprocessing, description: str
) -> Iterator[np.ndarray | InputError]:
    """Yield, in order, each file's levels (channels, rows, columns) or the reason why it cannot be read."""
    return for_each_file(files, lambda file: _decode(file, preprocessing), description)


def read_batch(files: Sequence[Path], preprocessing: Preprocessing, description: str = "Reading") -> torch.Tensor:
    """Return `files` as the network sees them; one that cannot be read is an error."""
    levels = list(decode_all(files, preprocessing, description))
    if failure := next((item for item in levels if isinstance(item, InputError)), None):
        raise failure
    return to_intensities(np.array(levels))


def _decode(file: Path, preprocessing: Preprocessing) -> np.ndarray | InputError:
    try:
        image = np.asarray(preprocessing(file), dtype=np.float32)
    except (InputError, RuntimeError) as error:
        if cause := InputError.behind(error):
            return cause.with_traceback(None)  # the traceback would keep the file's bytes alive
        raise
    levels = np.rint(image * TOP_LEVEL)
    if not (levels.min() >= 0 and levels.max() <= TOP_LEVEL):
        raise InputError(f"preprocessing must give values in [0, 1], but {file} has {image.min():g} to {image.max():g}")
    if levels.min() == levels.max():
        return InputError(f"{file}: it is blank, or its window hides all of it")
    return levels.astype(np.uint16)
