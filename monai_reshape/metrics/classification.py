"""Ignite metrics of one score a case. They only gather; `monai_reshape.stats` counts."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ignite.engine import Engine
from scipy.special import log_expit

from monai_reshape import stats
from monai_reshape.errors import InputError, check_rate
from monai_reshape.losses.tasks import Task, batch_entry, plain_batch
from monai_reshape.metrics.gathered import GatheredMetric, prediction_and_label


def _merge_groups(
    scores: np.ndarray, labels: np.ndarray, groups: np.ndarray, probabilities: bool
) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((*scores.T, groups))  # a fixed order of summing, whatever the shards were
    scores, labels = scores[order], labels[order]
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    if probabilities:
        means = np.add.reduceat(scores, starts) / sizes[:, None]
    else:  # the log-odds of the mean probability, without leaving logarithms
        means = np.logaddexp.reduceat(log_expit(scores), starts) - np.logaddexp.reduceat(log_expit(-scores), starts)
    return means, np.maximum.reduceat(labels, starts)


class ScoreMetric(GatheredMetric):
    """The arguments and results that the classification metrics share.

    With one question, the result is that of the question. With several, it is their mean, followed by each question's
    results under its number: attached as ``auc``, the engine gets ``auc``, ``auc_0``, ``auc_1`` and so on.

    Args:
        task: ``"binary"`` (outputs (N,), (N, 1) or (N, 2)), ``"multilabel"`` (outputs and targets (N, L); each label on
            its own) or ``"multiclass"`` (outputs (N, C) and N class indices; each class against the rest).
        critical_classes: for ``"multiclass"``, ask one question only: these classes together against the rest.
        probabilities: the outputs went through a softmax. It matters only where a case has several outputs to combine.
            Prefer logits, which do not saturate. A threshold is in log-odds for logits, and otherwise a probability.
        group_key: the entry of the engine's batch that numbers each sample's group, such as its breast. A group is then
            one case: its probability is the mean of its samples', and it is positive if any is. Without an engine,
            pass the numbers as ``update((y_pred, y, groups))``.
        output_transform: see `GatheredMetric`.

    Attributes:
        last_cases: the scores and labels, each (cases, questions), that were last measured.
    """

    def __init__(
        self,
        *,
        task: str = "binary",
        critical_classes: int | Sequence[int] | None = None,
        probabilities: bool = False,
        group_key: str | None = None,
        output_transform: Callable[[Any], Any] = prediction_and_label,
    ) -> None:
        self.task = Task(task, critical_classes)
        self.probabilities, self.group_key = probabilities, group_key
        super().__init__(output_transform)

    @abstractmethod
    def measure_question(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        """Return the named results for one question, the main one first."""

    def iteration_completed(self, engine: Engine) -> None:
        if self.group_key is None:
            super().iteration_completed(engine)
        else:
            y_pred, y = self._output_transform(engine.state.output)
            self.update((y_pred, y, batch_entry(engine.state.batch, self.group_key)))

    def record(self, y_pred: Any, y: Any, groups: Any = None) -> tuple[np.ndarray, ...]:
        outputs, target = plain_batch(y_pred).detach().cpu().double(), plain_batch(y).cpu()
        scores, labels = self.task.questions(outputs, target, self.probabilities)
        if self.task.kind == "multiclass" and not np.isin(target.numpy(), range(outputs.shape[1])).all():
            raise InputError(f"targets must be class indices from 0 to {outputs.shape[1] - 1}")
        parts = (scores, labels) if groups is None else (scores, labels, plain_batch(groups).cpu().reshape(-1))
        return tuple(part.numpy().copy() for part in parts)

    def measure(self, records: list[Any]) -> float | dict[str, float]:
        scores, labels, *groups = (np.concatenate(parts) for parts in zip(*records, strict=True))
        if groups:
            scores, labels = _merge_groups(scores, labels, groups[0], self.probabilities)
        self.last_cases = scores, labels
        if scores.shape[1] == 1:
            result = self.measure_question(scores[:, 0], labels[:, 0])
            return result if len(result) > 1 else next(iter(result.values()))
        mains = []
        details: dict[str, float] = {}
        for question in range(scores.shape[1]):
            try:
                (_, main), *others = self.measure_question(scores[:, question], labels[:, question]).items()
            except InputError as error:
                raise InputError(f"label or class {question}: {error}") from None
            mains.append(main)
            details |= {str(question): main} | {f"{question}_{key}": value for key, value in others}
        return {"mean": float(np.mean(mains)), **details}


class SensitivityAtSpecificity(ScoreMetric):
    """The highest sensitivity that a real threshold attains with at least the given specificity.

    Attached as ``name``, it also gives ``name_threshold`` (positive at or above it) and ``name_specificity`` (the one
    attained). The other arguments are those of `ScoreMetric`.

    Example:
        >>> import torch
        >>> metric = SensitivityAtSpecificity(specificity=0.95)
        >>> metric.update((torch.tensor([-2.0, 0.0, -1.0, 3.0]), torch.tensor([0, 0, 1, 1])))
        >>> metric.compute()
        {'sensitivity': 0.5, 'threshold': 3.0, 'specificity': 1.0}
    """

    def __init__(self, specificity: float = 0.95, **options: Any) -> None:
        self.specificity = check_rate("specificity", specificity)
        super().__init__(**options)

    def measure_question(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        point = stats.sensitivity_at_specificity(scores, labels, self.specificity)
        return {"sensitivity": point.sensitivity, "threshold": point.threshold, "specificity": point.specificity}


class AUC(ScoreMetric):
    """The area under the ROC curve. The arguments are those of `ScoreMetric`."""

    def measure_question(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return {"auc": stats.roc_auc(scores, labels)}


class PartialAUC(ScoreMetric):
    """The area under the ROC curve from `min_specificity` to 1.

    Args:
        min_specificity: where the region begins.
        standardized: return McClish's form, 0.5 for chance and 1 for a perfect curve, instead of the raw area.
        options: those of `ScoreMetric`.
    """

    def __init__(self, min_specificity: float = 0.9, standardized: bool = False, **options: Any) -> None:
        self.min_specificity = check_rate("min_specificity", min_specificity)
        self.standardized = standardized
        super().__init__(**options)

    def measure_question(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        area = stats.standardized_partial_auc if self.standardized else stats.partial_auc
        return {"partial_auc": area(scores, labels, self.min_specificity)}


class PRAUC(ScoreMetric):
    """The area under the precision-recall curve, as average precision. The arguments are those of `ScoreMetric`."""

    def measure_question(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return {"pr_auc": stats.average_precision(scores, labels)}


class LogLoss(ScoreMetric):
    """Binary cross-entropy of the logits over the whole set, exact for any sharding.

    Args:
        class_weights: (negative, positive), as in `AUCReshapingLoss`.
        options: those of `ScoreMetric`, but for `probabilities`.
    """

    def __init__(self, class_weights: Sequence[float] | None = None, **options: Any) -> None:
        if options.get("probabilities"):
            raise InputError("LogLoss takes logits, not probabilities")
        self.class_weights = (1.0, 1.0) if class_weights is None else class_weights
        super().__init__(**options)

    def measure_question(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        if not np.isin(labels, (0, 1)).all():
            raise InputError(f"labels must be 0 or 1, got {np.setdiff1d(labels, (0, 1))[0]:g}")
        losses = np.logaddexp(0, scores) - labels * scores
        weights = np.interp(labels, (0, 1), self.class_weights)
        return {"log_loss": math.fsum(losses * weights) / math.fsum(weights)}
