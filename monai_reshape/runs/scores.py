"""The table of scores: a row for each case and finding, indexed by the case's place in its cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.engines import Evaluator, SupervisedEvaluator
from monai.inferers import Inferer
from torch import Tensor, nn

from monai_reshape.cohorts import Cohort
from monai_reshape.cohorts.cohort import NO_FOLD
from monai_reshape.data import BatchLoader, CachedImages
from monai_reshape.data.batches import Inputs
from monai_reshape.deployment.decisions import FINDING, by_finding
from monai_reshape.errors import InputError, listing
from monai_reshape.handlers import OutputCollector
from monai_reshape.stats import folds
from monai_reshape.tasks import Task
from monai_reshape.tasks.units import probability_columns, with_unit_scores

RESULTS = ["score", "image_score", "decision", "ruled_out", "probability", "response", "unusual", "study", "reason"]


class TaskInferer(Inferer):
    """Gives all of the logits of `task`."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self.task.logits(network, inputs)


def batches_of(inputs: Inputs, selected: np.ndarray | None, batch_size: int) -> BatchLoader:
    """Return this rank's batches of the `selected` inputs, or of all."""
    return BatchLoader(CachedImages(inputs, selected=selected), batch_size)


def evaluator_for(
    network: nn.Module,
    task: Task,
    batches: Any,
    device: torch.device,
    inferer: Inferer | None = None,
    handlers: Sequence[Any] = (),
) -> Evaluator:
    """Return MONAI's evaluator, set to give all of the logits of `task`."""
    inferer = inferer or TaskInferer(task)
    return SupervisedEvaluator(device, batches, network, inferer=inferer, val_handlers=list(handlers), decollate=False)


def collect_logits(evaluator: Evaluator) -> tuple[np.ndarray, Tensor]:
    """Run `evaluator`, and return the batches' ``index`` and the logits of all ranks. Every rank must call this."""
    collector = OutputCollector(("index",))
    collector.attach(evaluator)
    evaluator.run()
    if not (outputs := collector.gathered()):
        return np.empty(0, int), torch.empty(0, 1)
    positions, order = outputs["index"].sort()
    return positions.numpy(), outputs["pred"].reshape(len(order), -1)[order]


def rows_for(cohort: Cohort, positions: Any, finding: str) -> pd.DataFrame:
    """Return the cases at these positions, with their ``label`` for one finding and their split in the predictions."""
    task, images = cohort.task, cohort.images
    own = task.label_columns[task.names.index(finding)]
    taken = [*RESULTS, *probability_columns(images), *task.label_columns]  # a user's table may have such columns too
    rows = images.drop(columns=taken, errors="ignore").assign(**{FINDING: finding})
    rows = rows.assign(label=images[own]) if own in images else rows
    return (rows.assign(split=cohort.scored_splits) if "split" in images else rows).iloc[positions]


def score_table(cohort: Cohort, positions: np.ndarray, logits: Tensor) -> pd.DataFrame:
    """Return the table of scores for the `logits` of the cases at these `positions`."""
    task, logits = cohort.task, logits.double()  # in float32 the highest scores, where the threshold lies, would merge
    scores = task.scores(logits).numpy()
    if broken := cohort.images["image"].iloc[positions[np.isnan(scores).any(1)]].tolist():
        raise InputError(f"the network gives no finite score for {listing(broken)}; train it with a lower --lr")
    details = {name: column.numpy() for name, column in task.details(logits).items()}
    tables = [
        with_unit_scores(rows_for(cohort, positions, name).assign(score=column, **details), task.unit)
        for name, column in zip(task.names, scores.T, strict=True)
    ]
    return pd.concat(tables).sort_index(kind="stable")


def aligned(scores: pd.DataFrame) -> pd.DataFrame:
    """Put out-of-fold scores on the scale of the deployed mean, which is that of the threshold."""
    if "fold" not in scores or (scores["fold"] == NO_FOLD).all():
        return scores
    tables = []
    for _, rows in by_finding(scores):
        unit = rows["breast"] if "image_score" in rows else rows["image"]
        cases = rows[(rows["fold"] != NO_FOLD) & ~unit.duplicated()]
        moved, collapsed = folds.aligned(cases["score"].to_numpy(), cases["fold"], cases["patient"])
        # Stretching a collapsed fold would hide it from the rule that sets the threshold.
        new = pd.Series(cases["score"].to_numpy() if collapsed.any() else moved, unit[cases.index])
        tables.append(rows.assign(score=unit.map(new).fillna(rows["score"])))
    return pd.concat(tables).sort_index(kind="stable")
