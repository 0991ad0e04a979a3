"""What a user watches during training: TensorBoard, a progress bar, and a line for each epoch."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch.utils.tensorboard import SummaryWriter

from monai_reshape import ranks
from monai_reshape.handlers.training import time_to_read
from monai_reshape.losses import AUCReshapingLoss
from monai_reshape.metrics import SensitivityAtSpecificity
from monai_reshape.reports import roc_figure
from monai_reshape.workflows.saliency.judging import MapJudge

SAMPLE_INPUTS = 16


class TrainingMonitor:
    """A trainer's handler; put it after the validation handler and before the checkpoint, on every rank.

    Rank 0 alone writes, and every tag counts in training steps, so that a resumed run can purge what it repeats.

    Args:
        log_dir: for TensorBoard.
        evaluator: the validator, whose metrics are logged.
        sensitivity: the validator's metric whose cases and specificity the ROC curve shows.
        maps: if it is active, its overlays of validation images are logged after each epoch.
        pictures: log sample inputs, the ROC curve and the overlays.
    """

    def __init__(
        self,
        log_dir: str | Path,
        evaluator: Engine,
        sensitivity: SensitivityAtSpecificity | None = None,
        maps: MapJudge | None = None,
        pictures: bool = True,
    ) -> None:
        self.log_dir, self.evaluator, self.sensitivity, self.maps = log_dir, evaluator, sensitivity, maps
        self.pictures = pictures
        self.writer: Any = None
        self._unread: list[tuple[int, float, torch.Tensor]] = []  # step, learning rate, and what adds to the totals

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        engine.add_event_handler(Events.COMPLETED, self._close)

    def _start_epoch(self, engine: Engine) -> None:
        if ranks.rank() == 0 and self.writer is None:
            self.writer = SummaryWriter(str(self.log_dir), purge_step=engine.state.iteration + 1)
        self.totals = torch.zeros(4, dtype=torch.float64)  # loss, steps, boosted positives, positives
        self.bar: Any = ranks.progress(None, self._name(engine), total=engine.state.epoch_length)

    def _step(self, engine: Any) -> None:
        value, loss = engine.state.output["loss"].detach().float(), engine.loss_function
        counts = (loss.last_boosted, loss.last_positives) if isinstance(loss, AUCReshapingLoss) else (value * 0,) * 2
        row = torch.stack([value, torch.ones_like(value), *counts])
        self._unread.append((engine.state.iteration, engine.optimizer.param_groups[0]["lr"], row))
        self.bar.update()
        if time_to_read(engine):
            self._read_steps()

    def _read_steps(self) -> None:
        steps, rates, rows = zip(*self._unread, strict=True)
        self._unread.clear()
        table = torch.stack(rows).cpu()
        self.totals += table.sum(0)
        self.bar.set_postfix(loss=f"{table[:, 0].mean():.3f}", refresh=False)
        if self.writer:
            self.writer.add_scalar("train/loss", table[:, 0].mean().item(), steps[-1])
            self.writer.add_scalar("train/learning_rate", rates[-1], steps[-1])

    def _end_epoch(self, engine: Any) -> None:
        self.bar.close()
        loss, steps, boosted, positives = torch.stack(ranks.gather(self.totals)).sum(0).tolist()
        metrics, step = self.evaluator.state.metrics, engine.state.iteration
        if not self.writer:
            return
        scalars = {"train/epoch_loss": loss / steps} | {f"validation/{name}": value for name, value in metrics.items()}
        if positives:
            scalars["train/share_of_positives_boosted"] = boosted / positives
        for tag, value in scalars.items():
            if isinstance(value, float) and math.isfinite(value):
                self.writer.add_scalar(tag, value, step)
        if self.pictures:
            self._log_pictures(engine, step)
        self.writer.flush()
        shown = ", ".join(
            f"{name} {metrics[name]:.3f}" for name in ("loss", "auc", "partial_auc", "sensitivity") if name in metrics
        )
        best = (
            " (best so far)" if getattr(self.evaluator.state, "best_metric_epoch", None) == engine.state.epoch else ""
        )
        ranks.say(f"{self._name(engine)}: loss {loss / steps:.3f}; validation {shown}{best}")

    def _log_pictures(self, engine: Any, step: int) -> None:
        if engine.state.epoch == 1:  # validation images stand in, so that the run folder holds no training image
            batch = engine.prepare_batch(next(iter(self.evaluator.state.dataloader or ())), engine.state.device)
            if batch[0].ndim == 4:
                self.writer.add_images("train/inputs", batch[0][:SAMPLE_INPUTS], step)
        # An epoch on rows or on cached features can take less time than drawing its curve.
        wanted = engine.state.output["image"].ndim > 2 or engine.state.epoch == engine.state.max_epochs
        if self.sensitivity and wanted:
            scores, labels = (part[:, 0] for part in self.sensitivity.last_cases)
            figure = roc_figure(scores, labels, [self.sensitivity.specificity])
            self.writer.add_figure("validation/roc", figure, step, close=False)
        if self.maps and (overlays := self.maps.validation_overlays()):
            self.writer.add_images("validation/saliency", np.stack(overlays), step, dataformats="NHWC")

    def _close(self) -> None:
        if self.writer:
            self.writer.close()
            self.writer = None

    @staticmethod
    def _name(engine: Engine) -> str:
        return f"Epoch {engine.state.epoch}/{engine.state.max_epochs}"
