"""Several findings, each with an output and a threshold of its own."""

import re
from collections.abc import Callable
from itertools import compress
from typing import Literal, Self

import numpy as np
import pandas as pd
from torch import Tensor

from monai_reshape.errors import InputError, count, listing
from monai_reshape.tasks.task import MASKED, MapSpec, TableReader, Task

MIN_POSITIVE_PATIENTS = 5  # in training


class Findings(Task):
    """``--findings``.

    Attributes:
        findings: their names.
    """

    loss_task = "multilabel"
    lists_findings = True

    kind: Literal["findings"] = "findings"
    findings: list[str]

    def __str__(self) -> str:
        return listing(self.findings) if len(self.findings) < 4 else f"{len(self.findings)} findings"

    @property
    def names(self) -> list[str]:
        return self.findings

    @property
    def label_columns(self) -> list[str]:
        return [f"label of {name}" for name in self.findings]

    @property
    def maps(self) -> list[MapSpec]:
        return [MapSpec(name, name, "target", [name], f".{self.file_name(name)}") for name in self.findings]

    def file_name(self, finding: str) -> str:
        """Return a name for a finding's files that no other finding has."""
        safe = [re.sub(r"[^\w-]", "_", name)[:60] for name in self.findings]
        own = safe[at := self.findings.index(finding)]
        return own if [name.casefold() for name in safe].count(own.casefold()) == 1 else f"{own}-{at}"

    def read_labels(self, read: TableReader, note: Callable[[str], None] | None = None) -> tuple[Self, pd.DataFrame]:
        rows = read(findings=self.findings, optional_findings=note is not None)
        spelt = self.model_copy(update={"findings": rows.attrs["findings"]})
        if note is None:
            return spelt, rows
        rows = rows.rename(columns=dict(zip(spelt.label_columns, self.label_columns, strict=True)))
        unknown = (self.targets(rows) == MASKED).all(0)
        if unknown.any():
            note(f"These labels say nothing of {listing(np.array(self.findings)[unknown].tolist())}.")
        return self, rows

    def scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def finding_maps(self, maps: Tensor) -> Tensor:
        return maps

    def targets(self, rows: pd.DataFrame) -> np.ndarray:
        return rows[self.label_columns].to_numpy(int)

    def shown(self, rows: pd.DataFrame) -> np.ndarray:
        return self.targets(rows)

    def label_names(self, rows: pd.DataFrame) -> np.ndarray:
        return np.array([", ".join(compress(self.findings, row)) or "none" for row in self.targets(rows) == 1])

    def strata(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row counts for the rarest of its findings, so that rare ones reach every split."""
        present = self.targets(rows) == 1
        rarity = 1 + np.argsort(np.argsort(-present.sum(0), kind="stable"))
        return (present * rarity).max(1)

    def class_weights(self, rows: pd.DataFrame) -> None:
        return None

    def positive_weights(self, rows: pd.DataFrame) -> list[float]:
        """The root of the odds against a finding; the odds themselves would let the rarest rule every step."""
        negatives, positives = ((self.targets(rows) == label).sum(0).clip(1) for label in (0, 1))
        return np.sqrt(negatives / positives).tolist()

    def check_splits(self, cases: pd.DataFrame, splits: tuple[str, ...]) -> None:
        for split in splits:
            labels = self.targets(cases[cases["split"] == split])
            if not ((labels == 1).any(0) & (labels == 0).any(0)).any():
                raise InputError(
                    f"no finding has both positive and negative cases among the {len(labels):,} of the {split} split; "
                    "check --findings, the patient ids and the table's split, or add patients"
                )

    def too_rare(self, rows: pd.DataFrame, calibrating: np.ndarray) -> dict[str, str]:
        reasons, training = {}, (rows["split"] == "train").to_numpy()
        for name, labels in zip(self.findings, self.targets(rows).T, strict=True):
            learnt_from = rows.loc[training & (labels == 1), "patient"].nunique()
            if training.any() and learnt_from < MIN_POSITIVE_PATIENTS:
                reasons[name] = f"only {count(learnt_from, 'training patient')} had it"
            elif lacking := {0, 1} - set(labels[calibrating]):
                reasons[name] = f"no {'positive' if 1 in lacking else 'negative'} case is held out to set one"
        return {name: f"Too rare for a threshold: {reason}." for name, reason in reasons.items()}
