"""Decoding many files in parallel into the values that both training and inference see."""

import hashlib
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
from monai_reshape.radiographs import ReadOptions
from monai_reshape.radiographs.levels import TOP_LEVEL, to_levels
from monai_reshape.radiographs.reading import source_name

DIGEST_BYTES = 16
MAX_THREADS = 16  # decoders release the GIL, but header parsing does not, so more threads only cost memory

T = TypeVar("T")
Preprocessing = Callable[[Path], Any]


def to_intensities(levels: np.ndarray) -> torch.Tensor:
    """Return what `decode_all` gave as float32: 16-bit levels in [0, 1], and other values as they are."""
    if levels.dtype == np.float32:
        return torch.from_numpy(levels)
    return torch.from_numpy(levels.astype(np.float32)).div_(TOP_LEVEL)


def stored_type(preprocessing: Preprocessing) -> type:
    """Return uint16 for our own loaders, whose values lie in [0, 1], and float32 for any other preprocessing."""
    return np.uint16 if isinstance(preprocessing, ReadOptions) else np.float32


def fingerprint(levels: np.ndarray) -> bytes:
    """Return the digest of a decoded image. Equal images have the same, whichever type holds them."""
    if levels.dtype == np.float32 and levels.min() >= 0 and levels.max() <= 1:
        levels = np.rint(levels * TOP_LEVEL).astype(np.uint16)
    return digest(levels.tobytes())


def digest(content: bytes) -> bytes:
    """Return a short hash that no two contents share."""
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def for_display(image: Any) -> np.ndarray:
    """Return the first channel of a network's input in [0, 1]."""
    pixels = np.asarray(image)[0]
    low, high = min(pixels.min(), 0), max(pixels.max(), 1)
    return (pixels - low) / (high - low)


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
    """Yield, in order, each file's (channels, rows, columns) in its `stored_type`, or why it cannot be read."""
    return for_each_file(files, lambda file: _decode(file, preprocessing), description)


def read_batch(files: Sequence[Path], preprocessing: Preprocessing, description: str = "Reading") -> torch.Tensor:
    """Return `files` as the network sees them; one that cannot be read is an error."""
    levels = list(decode_all(files, preprocessing, description))
    if failure := next((item for item in levels if isinstance(item, InputError)), None):
        raise failure
    return to_intensities(np.array(levels))


def _decode(file: Path, preprocessing: Preprocessing) -> np.ndarray | InputError:
    name = source_name(file)
    try:
        image = np.asarray(preprocessing(file), dtype=np.float32)
        levels = to_levels(image, name)
    except (InputError, RuntimeError) as error:
        if cause := InputError.behind(error):
            return cause.with_traceback(None)  # the traceback would keep the file's bytes alive
        raise
    if image.ndim != 3:
        raise InputError(f"preprocessing must give (channels, rows, columns), but {name} becomes {image.shape}")
    if stored_type(preprocessing) is np.uint16:
        return levels.astype(np.uint16)
    return levels / np.float32(TOP_LEVEL) if levels.min() >= 0 and levels.max() <= TOP_LEVEL else image
