"""A study's long table of predictions as runs, and the choice among a variant's settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape import stats
from monai_reshape.errors import InputError, listing
from monai_reshape.reports.cases import require_columns
from monai_reshape.stats.inputs import as_labels
from monai_reshape.stats.studies import ScoredCases
from monai_reshape.tables.split_names import SPLIT_NAMES

COHORTS = ("first", "second")
REQUIRED = ("variant", "image", "patient", "split", "label", "score", "decision")
DEFAULTS = {"setting": "", "partition": 0, "seed": 0, "cohort": "first", "trained_on": "first"}
CHOICES = {"cohort": COHORTS, "trained_on": COHORTS, "split": SPLIT_NAMES}


@dataclass
class Run:
    """One trained model. `rows` gives the positions of its predictions, by cohort and split."""

    variant: str
    setting: str
    partition: int
    seed: int
    trained_on: str
    rows: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    fault: str | None = None
    validation: float | None = None
    chosen: bool = False

    @property
    def key(self) -> tuple[int, int]:
        return self.partition, self.seed

    @property
    def name(self) -> str:
        setting = f" ({self.setting})" if self.setting else ""
        return f"{self.variant!r}{setting}, partition {self.partition}, seed {self.seed}"


def _coded(predictions: pd.DataFrame, name: str, sort: bool = False) -> tuple[np.ndarray, list[Any]]:
    """Number a column's values: millions of rows hold few distinct ones."""
    if name not in predictions:
        return np.zeros(len(predictions), dtype=np.int32), [DEFAULTS[name]]
    codes, found = pd.factorize(predictions[name])
    values = found.tolist()
    if codes.min() < 0:
        if name != "setting":
            raise InputError(f"the predictions lack a {name} in row {listing(np.flatnonzero(codes < 0).tolist())}")
        values.append("")  # an empty setting comes back from a CSV file as missing
    if name in ("partition", "seed"):
        if wrong := [value for value in values if not isinstance(value, int | float) or value % 1]:
            raise InputError(f"a {name} must be a whole number, got {listing(list(map(repr, wrong)))}")
        return codes.astype(np.int32), [int(value) for value in values]
    merged, texts = pd.factorize(np.array([str(value) for value in values], dtype=object), sort=sort)
    if wrong := [text for text in texts if name in CHOICES and text not in CHOICES[name]]:
        raise InputError(f"{name} must be one of {listing(CHOICES[name])}, got {listing(list(map(repr, wrong)))}")
    return merged.astype(np.int32)[codes], texts.tolist()


class Runs:
    """The checked columns of a study's predictions, and its runs: by variant and setting as they first appear."""

    def __init__(self, predictions: pd.DataFrame) -> None:
        require_columns(predictions, REQUIRED)
        if predictions.empty:
            raise InputError("the predictions are empty; a study needs at least one finished run")
        if not pd.api.types.is_numeric_dtype(predictions["score"]):
            raise InputError(f"scores must be numbers, got values such as {listing(predictions['score'][:3].tolist())}")
        self.scores = predictions["score"].to_numpy(dtype=np.float64, na_value=np.nan)
        self.labels = as_labels(predictions["label"].to_numpy())
        self.decisions = as_labels(predictions["decision"].to_numpy(), "decisions")
        self.images, self.image_names = _coded(predictions, "image", sort=True)
        self.patients, self.patient_names = _coded(predictions, "patient", sort=True)
        self.all = self._split(predictions)
        for run in self.all:
            run.fault = self._fault(run)

    @staticmethod
    def _split(predictions: pd.DataFrame) -> list[Run]:
        names = ["variant", "setting", "partition", "seed", "trained_on", "cohort", "split"]
        codes, values = zip(*(_coded(predictions, name) for name in names), strict=True)
        groups = pd.DataFrame(dict(zip(names, codes, strict=True)), copy=False).groupby(names).indices
        runs: dict[tuple[int, ...], Run] = {}
        for key, rows in groups.items():
            variant, setting, partition, seed, trained_on, *part = (of[at] for of, at in zip(values, key, strict=True))
            run = runs.setdefault((*key[:2], partition, seed), Run(variant, setting, partition, seed, trained_on))
            if run.trained_on != trained_on:
                raise InputError(f"the run {run.name} is said to be trained on both cohorts; trained_on names one")
            run.rows[part[0], part[1]] = rows
        return [runs[key] for key in sorted(runs)]

    def _fault(self, run: Run) -> str | None:
        for (cohort, split), rows in run.rows.items():
            images = np.sort(self.images[rows])
            if len(twice := images[1:][images[1:] == images[:-1]]):
                raise InputError(
                    f"the run {run.name} scores {self.image_names[twice[0]]!r} twice in its {split} split; "
                    "give each run its own variant, setting, partition or seed"
                )
            if not np.isfinite(self.scores[rows]).all():
                return "its scores are not all finite"
            if split == "test" and not self.has_both_classes(rows):
                return f"its test set in the {cohort} cohort has one class only"
        return None if any(split == "test" for _, split in run.rows) else "it has no test rows"

    def has_both_classes(self, rows: np.ndarray) -> bool:
        return 0 < int(self.labels[rows].sum()) < len(rows)

    def shares_test_patients(self, run: Run) -> bool:
        """Say whether another of a run's splits holds one of its test patients."""
        return any(
            np.isin(self.patients[rows], self.patients[run.rows[cohort, "test"]]).any()
            for (cohort, split), rows in run.rows.items()
            if split != "test" and (cohort, "test") in run.rows
        )

    def test_cases(self, run: Run, cohort: str) -> ScoredCases:
        rows = run.rows[cohort, "test"]
        return ScoredCases(self.scores[rows], self.labels[rows], self.decisions[rows], self.patients[rows])

    def tested(self, cohort: str, chosen: bool = True) -> list[Run]:
        """The sound runs that were tested on a cohort and chosen, or else passed over."""
        return [run for run in self.all if not run.fault and run.chosen == chosen and (cohort, "test") in run.rows]

    def missing(self) -> list[Run]:
        """The runs that would give every variant and setting every partition and seed that the study has."""
        keys = sorted({run.key for run in self.all})
        found = {(run.variant, run.setting, run.key) for run in self.all}
        settings = {(run.variant, run.setting): run.trained_on for run in self.all}
        return [
            Run(variant, setting, *key, trained_on, fault="it has no predictions")
            for (variant, setting), trained_on in settings.items()
            for key in keys
            if (variant, setting, key) not in found
        ]


def by_variant(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Group runs by variant, each group in the order of partition and seed."""
    groups: dict[str, list[Run]] = {run.variant: [] for run in runs}
    for run in sorted(runs, key=lambda run: run.key):
        groups[run.variant].append(run)
    return groups


def choose_settings(runs: Runs, min_specificity: float) -> list[dict[str, Any]]:
    """Mark as chosen, for each variant and partition, the runs of the setting that did best on validation.

    The choice never looks across partitions, since one's validation patients are another's test patients. Of equal
    settings the first in sorted order wins, so the order of the rows decides nothing.

    Returns:
        For each variant and partition with several settings: `chosen`, and each setting's mean in `settings`.
    """
    grids: dict[tuple[str, int], dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs.all:
        if run.fault:
            continue
        rows = run.rows.get((run.trained_on, "validation"))
        if rows is not None and runs.has_both_classes(rows):
            run.validation = stats.standardized_partial_auc(runs.scores[rows], runs.labels[rows], min_specificity)
        grids[run.variant, run.partition][run.setting].append(run)
    search = []
    for (variant, partition), grid in grids.items():
        best = next(iter(grid))
        if len(grid) > 1:
            if blind := [run for group in grid.values() for run in group if run.validation is None]:
                raise InputError(
                    f"choosing a setting needs validation rows of both classes from the {blind[0].trained_on} cohort, "
                    f"and the run {blind[0].name} has none"
                )
            means = {name: np.mean([run.validation or 0.0 for run in group]) for name, group in grid.items()}
            best = max(sorted(means), key=means.__getitem__)
            search.append({"variant": variant, "partition": partition, "chosen": best, "settings": means})
        for run in grid[best]:
            run.chosen = True
    return search
