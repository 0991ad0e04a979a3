"""Handlers that need all of an evaluator's outputs at once."""

import torch
from ignite.engine import Engine, Events

from monai_reshape import ranks
from monai_reshape.losses import AUCReshapingLoss
from monai_reshape.losses.tasks import batch_entry


class OutputCollector:
    """Keeps the outputs of a MONAI evaluator's last run, and the named entries of its batches.

    Args:
        batch_keys: entries of the batch to keep beside ``pred``.
    """

    def __init__(self, batch_keys: tuple[str, ...] = ("label",)) -> None:
        self.batch_keys = batch_keys
        self._parts: list[dict[str, torch.Tensor]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._parts.clear)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._keep)

    def gathered(self) -> dict[str, torch.Tensor]:
        """Return what all ranks kept, on the CPU; empty if there was no batch. Every rank must call this."""
        parts = ranks.gather_items(self._parts)
        return {key: torch.cat([part[key] for part in parts]) for key in parts[0]} if parts else {}

    def _keep(self, engine: Engine) -> None:
        sources = {"pred": engine.state.output} | dict.fromkeys(self.batch_keys, engine.state.batch)
        self._parts.append({key: batch_entry(source, key).detach().cpu() for key, source in sources.items()})


class ValidationThresholdHandler:
    """After each validation, hands its outputs to a loss with ``threshold_source="validation"``.

    Attach it to the evaluator, on every rank. For any other loss it does nothing.
    """

    def __init__(self, loss: torch.nn.Module) -> None:
        self.loss = loss

    def attach(self, engine: Engine) -> None:
        if isinstance(self.loss, AUCReshapingLoss) and self.loss.thresholds.source == "validation":
            collector = OutputCollector()
            collector.attach(engine)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._update, self.loss, collector)

    @staticmethod
    def _update(loss: AUCReshapingLoss, collector: OutputCollector) -> None:
        outputs = collector.gathered()
        loss.set_thresholds(outputs["pred"], outputs["label"])
