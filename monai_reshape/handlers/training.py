"""Small handlers that keep a training run sound."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from ignite.engine import Engine, Events
from monai.engines import Evaluator
from monai.transforms import Randomizable

from monai_reshape import ranks
from monai_reshape.errors import InputError
from monai_reshape.losses.tasks import batch_entry

STEPS_BETWEEN_READS = 10


def time_to_read(engine: Engine) -> bool:
    """Whether to read the latest steps' results now. A read waits for the GPU, which then idles until the next step."""
    step = (engine.state.iteration - 1) % (engine.state.epoch_length or 1) + 1
    return step % STEPS_BETWEEN_READS == 0 or step == (engine.state.epoch_length or 1)


class ReseedHandler:
    """Seeds torch and the given transforms from (seed, epoch, rank) as each epoch starts.

    Ranks then augment differently, and a resumed run draws what an unbroken one would have drawn.
    """

    def __init__(self, seed: int, transforms: Sequence[object] = ()) -> None:
        self.seed, self.transforms = seed, transforms

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Engine) -> None:
        entropy = np.random.SeedSequence([self.seed, engine.state.epoch, ranks.rank()])
        torch_seed, *seeds = entropy.generate_state(1 + len(self.transforms)).tolist()
        torch.manual_seed(torch_seed)
        for transform, seed in zip(self.transforms, seeds, strict=True):
            if isinstance(transform, Randomizable):
                transform.set_random_state(seed)


class FiniteLossHandler:
    """Stops a MONAI trainer, with an `InputError`, within a few steps of a loss that is not finite.

    Attached to an evaluator, it checks the outputs, which a last diverging step can spoil after a finite loss.
    """

    def __init__(self) -> None:
        self._finite: bool | torch.Tensor = True

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        key, name = ("pred", "network's output") if isinstance(engine, Evaluator) else ("loss", "loss")
        self._finite = batch_entry(engine.state.output, key).isfinite().all() & self._finite
        if time_to_read(engine) and not self._finite:
            raise InputError(
                f"the {name} is not finite in epoch {engine.state.epoch}, so training has stopped; try a lower --lr"
            )


class SharedBuffersHandler:
    """Copies rank 0's batch-norm statistics to all ranks as an evaluator starts, so that all score alike."""

    def __init__(self, network: torch.nn.Module) -> None:
        self.network = network

    def attach(self, engine: Engine) -> None:
        if ranks.world_size() > 1:
            engine.add_event_handler(Events.STARTED, self)

    def __call__(self) -> None:
        for buffer in self.network.buffers():
            dist.broadcast(buffer, 0)


class BestEpochHandler:
    """Keeps a copy of the weights of the epoch that a MONAI evaluator's key metric rates best.

    Its `state_dict` includes the best score, which a restarted evaluator would otherwise forget.

    Args:
        network: whose weights are kept.
        after: only later epochs compete. A small validation set often rates a half-trained network best by chance.
    """

    def __init__(self, network: torch.nn.Module, after: float = 0) -> None:
        self.network, self.after = network, after
        self.weights: dict[str, torch.Tensor] = {}

    def attach(self, engine: Engine) -> None:
        self.evaluator: Any = engine
        engine.add_event_handler(Events.COMPLETED, self)

    @property
    def epoch(self) -> int:
        """The best epoch so far, counted from 1."""
        return self.evaluator.state.best_metric_epoch

    def __call__(self, engine: Engine) -> None:
        if engine.state.epoch <= self.after:
            self.evaluator.state.best_metric_epoch = -1  # MONAI's mark for no best so far
        elif self.epoch == engine.state.epoch:
            self.weights = {key: value.to("cpu", copy=True) for key, value in self.network.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "epoch": self.epoch, "score": float(self.evaluator.state.best_metric)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights = state["weights"]
        self.evaluator.state.best_metric_epoch, self.evaluator.state.best_metric = state["epoch"], state["score"]
