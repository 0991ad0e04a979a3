"""What is exported, and a few cases with which to check it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from monai_reshape.bundling.overlays import is_code, leaves
from monai_reshape.cohorts import Cohort, unlabelled_cohort
from monai_reshape.data.decoding import read_batch
from monai_reshape.deployment.decisions import by_finding
from monai_reshape.errors import InputError
from monai_reshape.runs import Predictor, Record
from monai_reshape.runs.ensembles import SAME_SPLIT
from monai_reshape.runs.results import Results
from monai_reshape.runs.thresholds import TARGETS

CHECKED = 6  # images or rows
FOR_RANGES = 32


@dataclass(frozen=True)
class Contents:
    """All that an export is made from.

    Attributes:
        predictor: the run or runs, as they score.
        record: of the export. It names no path, file or patient.
        results: the run's cases, their scores and the thresholds.
    """

    predictor: Predictor
    record: Record
    results: Results

    @classmethod
    def of(cls, predictor: Predictor) -> Self:
        """Gather them. Every rank must call this."""
        own, cohort = predictor.record, predictor.cohort()
        components = {"preprocessing": own.preprocessing, "network_def": predictor.model.config}
        for name, text in (
            (name, leaf) for name, config in components.items() for leaf in leaves(config) if isinstance(leaf, str)
        ):
            if (
                is_code(text)
                or text.startswith("~")
                or any(p(text).is_absolute() for p in (PurePosixPath, PureWindowsPath))
            ):
                raise InputError(
                    f"{name} of {predictor.run.path} depends on {text!r}, which an export cannot take along; "
                    "write a plain value there"
                )
        if (
            len(predictor.runs) > 1
            and (cohort.images.loc[cohort.within("test"), cohort.task.label_columns].nunique() < 2).all()
        ):
            raise InputError(f"these runs share no test patients of both classes for the model card; {SAME_SPLIT}")
        points, judged = predictor.operating_points, "test" if cohort.within("test").any() else "calibration"
        scores = predictor.run.scores(cohort) if predictor.as_stored else predictor.rescore(judged)
        kept = {"bundle", "prediction_task", "input_shape", "scope", "columns", "batch_size", *TARGETS}
        record = Record(**own.model_dump(mode="json", include=kept), **components)
        record.takes_first_pass = predictor.takes_first_pass
        return cls(predictor, record, Results(cohort, scores, points, own))

    @cached_property
    def output_names(self) -> list[str]:
        """What each logit of a plain call of the network stands for."""
        names, inputs = self.predictor.task.output_names, torch.zeros(1, *self.record.input_shape)
        with torch.no_grad():
            count = self.predictor.network(inputs.to(self.predictor.device)).numel()
        # A stock network may have two logits for one target, and a localising one keeps back its benign logit.
        return [f"not {names[0]}", *names] if count > len(names) else names[:count]

    @property
    def has_classes(self) -> bool:
        """Whether those outputs exclude each other."""
        return len(self.output_names) > 1 and self.predictor.task.loss_task != "multilabel"

    def examples(self, preprocessing: Any) -> tuple[Tensor, np.ndarray] | None:
        """Return a few held-out inputs, from the lowest score to the highest, and the run's (inputs, findings) scores.

        None if the run's data is gone. Out-of-fold scores do not serve, since no deployed model gave them.
        """
        cohort, scores = self.results.cohort, self.results.scores
        scores = scores[cohort.within("test", "calibration")[scores.index]]
        each = pd.DataFrame({name: rows.get("image_score", rows["score"]) for name, rows in by_finding(scores)})
        if each.empty:
            return None
        chosen = each.loc[_lowest_to_highest(each.iloc[:, 0], CHECKED)]
        cases = cohort.images.loc[chosen.index]
        inputs = self._images(cohort, cases, preprocessing) if preprocessing else self._rows(cases)
        return None if inputs is None else (inputs, chosen.to_numpy())

    def images_of_every_score(self) -> Tensor | None:
        """Return some held-out images that span each finding's scores; None if the run's data is gone."""
        cohort, findings = self.results.cohort, by_finding(self.results.scores)
        each = max(FOR_RANGES // len(findings), 2)
        chosen = np.unique(np.concatenate([_lowest_to_highest(rows["score"], each) for _, rows in findings]))
        return self._images(cohort, cohort.images.loc[chosen], self.predictor.preprocessing)

    def _images(self, cohort: Cohort, cases: pd.DataFrame, preprocessing: Any) -> Tensor | None:
        files = [cohort.folder / name for name in cases["image"]]
        if all(file.is_file() for file in files):
            return read_batch(files, preprocessing)
        if self.predictor.options.run_images:
            raise InputError(f"--run_images {cohort.folder} does not hold the run's images, such as {files[0].name}")
        return None

    def _rows(self, cases: pd.DataFrame) -> Tensor | None:
        options = self.predictor.record.options
        if not (options.labels and all(file.exists() for file in options.labels)):
            return None
        reading = options.changed(label_column=None, split_column=None).with_features(self.record.columns)
        rows = unlabelled_cohort(reading, self.predictor.task).inputs
        places = cases["fingerprint"].map(dict(zip(rows.fingerprints, range(len(rows)), strict=True)))
        return None if places.isna().any() else rows.inputs(places.to_numpy(int))


def _lowest_to_highest(scores: pd.Series, count: int) -> pd.Index:
    return scores.sort_values().index[np.unique(np.linspace(0, len(scores) - 1, count).astype(int))]


def scores_of(predictor: Predictor, inputs: Tensor) -> np.ndarray:
    """Return the (inputs, findings) scores that a predictor gives."""
    with torch.no_grad():
        logits = predictor.task.logits(predictor.network, inputs.to(predictor.device)).cpu()
    return predictor.task.scores(logits.reshape(len(inputs), -1).double()).numpy()
