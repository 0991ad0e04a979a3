"""Writing files of tensors, and reading them back only if they are whole."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from monai_reshape.files import atomic_path
from monai_reshape.networks.weights import read_checkpoint
from monai_reshape.run_files import damaged


def save_tensors(path: str | Path, content: Mapping[str, Any]) -> None:
    """`torch.save`, atomically."""
    with atomic_path(path) as partial:
        write_tensors(partial, content)


def write_tensors(path: Path, content: Mapping[str, Any]) -> None:
    """`torch.save` in place, which raises the cause if the write is broken off."""
    with path.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # once a write is broken off, closing the archive fails too, and hides the cause
            if isinstance(error.__context__, OSError | SystemExit | KeyboardInterrupt):
                raise error.__context__ from None
            raise


def load_tensors(path: str | Path) -> Any:
    """Read what `save_tensors` wrote. Unlike `torch.load`, it notices changed bytes."""
    if Path(path).is_file() and not is_sound(path):
        raise damaged(path)
    return read_checkpoint(path)


def is_sound(path: str | Path) -> bool:
    """Say whether a file of `torch.save` passes its checksums."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # torch leaves the tensor of a member that is marked as a folder unfilled, and says nothing.
                return archive.testzip() is None and not any(part.external_attr & 0x10 for part in archive.infolist())
        except Exception:  # damaged files raise almost anything
            return False
