"""Checkpoints from which a killed run continues exactly."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events

from monai_reshape import ranks
from monai_reshape.errors import InputError
from monai_reshape.files import atomic_path
from monai_reshape.networks.weights import read_checkpoint

CHECKPOINT_VERSION = 1


def save_tensors(path: str | Path, content: Mapping[str, Any]) -> None:
    """`torch.save`, atomically."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


class ResumeHandler:
    """Saves a trainer's state after each epoch, in one atomic file, and continues from that file if it exists.

    Put it last among the trainer's handlers, on every rank. With `ReseedHandler` the continuation is exact.

    Args:
        path: the checkpoint.
        parts: {name: anything with `state_dict` and `load_state_dict`}, the same on all ranks. Give the bare network,
            not its distributed wrapper.
    """

    def __init__(self, path: str | Path, parts: Mapping[str, Any]) -> None:
        self.path, self.parts = Path(path), parts

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._load)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _parts(self, engine: Engine) -> dict[str, Any]:
        scaler = getattr(engine, "scaler", None)
        return {**self.parts, "scaler": scaler} if scaler else dict(self.parts)

    def _save(self, engine: Engine) -> None:
        if ranks.rank() == 0:
            states = {name: part.state_dict() for name, part in self._parts(engine).items()}
            position = {"epoch": engine.state.epoch, "iteration": engine.state.iteration}
            save_tensors(self.path, {"format_version": CHECKPOINT_VERSION, **position, **states})

    def _load(self, engine: Engine) -> None:
        found = ranks.gather(self.path.exists())
        if not any(found):
            return
        if not all(found):
            raise InputError(f"only some ranks can see {self.path}; put it on a file system that all of them share")
        stored = read_checkpoint(self.path)
        if stored.get("format_version") != CHECKPOINT_VERSION:
            raise InputError(
                f"{self.path} is not a checkpoint of format {CHECKPOINT_VERSION}, which this release reads"
            )
        for name, part in self._parts(engine).items():
            if name in stored or name in self.parts:  # a run begun on a CPU has no gradient scaler
                part.load_state_dict(stored[name])
        engine.state.epoch, engine.state.iteration = stored["epoch"], stored["iteration"]
        ranks.say(f"Resuming after epoch {stored['epoch']} of {engine.state.max_epochs}")
