"""The tabular bundle's ``train.yaml``: from options to the labelled and split rows of a table of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape import ranks, stats
from monai_reshape.data.rows import SYNTHETIC_TARGET, TableRows, synthetic_table
from monai_reshape.data.splits import check_both_classes
from monai_reshape.errors import listing
from monai_reshape.reports.formatting import count, target
from monai_reshape.tables import load_features
from monai_reshape.tables.leaks import repeats_are_chance
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.cohorts.identities import join_patients
from monai_reshape.workflows.cohorts.splitting import check_and_show_splits, draw_splits
from monai_reshape.workflows.options import option, values
from monai_reshape.workflows.options.shared import LabelledRowOptions
from monai_reshape.workflows.options.training import ClassifierOptions
from monai_reshape.workflows.options.values import optional, several, text, whole
from monai_reshape.workflows.question import Question
from monai_reshape.workflows.training import run_config

UNIT = "row"
SYNTHETIC = "These rows are SYNTHETIC. The results show that the code runs, and nothing about real data."


@dataclass(frozen=True)
class TabularOptions(LabelledRowOptions, ClassifierOptions):
    """The options of the tabular bundle's ``train.yaml``."""

    features: list[str] | None = option(optional(several(text)), for_reader=True)
    exclude: list[str] | None = option(optional(several(text)), for_reader=True)
    reported_specificities: list[float] = option(several(values.rate))
    hidden: list[int] = option(several(whole(1, 8192)))
    dropout: float = option(values.fraction)

    def check(self) -> None:
        super().check()
        if self.dataset_dir or self.target:
            self.require(labels="the table, with the features and the target in its columns")
        if self.labels:
            self.require(target="what is positive, as the name of a 0/1 column or a value of the label column")


@dataclass
class RowCohort(Cohort):
    """A `Cohort` whose ``images`` are the rows of a table, with ``image`` as the row's id.

    Attributes:
        rows: the features of each.
        columns: their names.
        repeats_are_chance: whether the features have so few values that different cases have identical rows.
    """

    rows: TableRows = field(kw_only=True)
    columns: list[str] = field(kw_only=True)
    repeats_are_chance: bool = False

    def values(self, split: str) -> np.ndarray:
        """Return the features of one split."""
        return self.rows.values[self.within(split)]

    def keep(self, kept: np.ndarray | pd.Series) -> None:
        super().keep(kept)
        self.rows = TableRows(self.rows.values[np.asarray(kept)])


def read_rows(labels: Sequence[Path] | None, question: Question, reader: Mapping[str, Any]) -> RowCohort:
    """Read the tables, or else the synthetic one, with the keyword arguments `reader` of `tables.load_features`."""
    table = load_features(labels or synthetic_table(), question.target, **reader)
    images, folder = table.rows, labels[0].parent if labels else Path()
    cohort = RowCohort(folder, images, question, rows=TableRows(table.values), columns=table.columns)
    cohort.table_notes, cohort.named_patients = table.notes, table.named_patients
    for note in table.notes:
        ranks.say(f"Table: {note}")
    for notice in [*[SYNTHETIC] * (not labels), *table.notices]:
        cohort.note(notice)
    if "label" in images:
        images["label"] = question.labels(images["label"])
        if "patient" not in images:
            ranks.say("Table: no patient column, so each row is a case of its own; if not, give --patient_column")
            images["patient"] = images["image"]
    return cohort


def training_rows(options: TabularOptions) -> RowCohort:
    """Return the checked and split rows of a training run; synthetic ones if no table was given."""
    question = Question(options.target or [SYNTHETIC_TARGET], options.positive, None, UNIT)
    cohort = read_rows(options.labels, question, options.for_reader())
    _keep_copies_together(cohort)

    def draw() -> None:
        cohort.images["split"] = draw_splits(cohort.images, options)
        check_both_classes(cohort.images)
        check_and_show_splits(cohort)

    cohort.split_with(draw)
    note_too_few_negatives(cohort, [*options.reported_specificities, options.specificity], options.confidence)
    return cohort


def _keep_copies_together(cohort: RowCohort) -> None:
    images = cohort.images
    copies = pd.Series(pd.factorize(np.array(cohort.rows.fingerprints, dtype=object))[0])
    if copies.is_unique:
        return
    cohort.repeats_are_chance = repeats_are_chance(cohort.rows.values)
    if cohort.repeats_are_chance:
        cohort.note("The features have so few values that identical rows count as different cases, not as copies.")
        return
    repeats = int(copies.duplicated().sum())
    # Only the patients who have a repeated row are joined: a table may have a million others.
    involved = images["patient"].isin(images.loc[copies.duplicated(keep=False), "patient"])
    joined = join_patients(images.loc[involved, "patient"], copies[involved])
    apart = images.loc[involved, "split"].groupby(joined).transform("nunique") > 1 if "split" in images else None
    if apart is not None and apart.any():
        across = images["split"].groupby(copies).transform("nunique") > 1
        cohort.note(
            "Identical rows are in more than one of the table's own splits, so the results may be too good: "
            f"{listing(images.loc[across, 'image'].tolist())}. Delete them, or draw a split with --split_column none."
        )
        joined = joined[~apart]
    else:
        cohort.note(f"Identical rows stay in one split and count as one case: {count(repeats, 'repeat')}.")
    images.loc[joined.index, "patient"] = joined


def note_too_few_negatives(cohort: Cohort, specificities: Sequence[float], confidence: float) -> None:
    """Name the specificities that the test split cannot show, even with no false alarm."""
    negatives = cohort.images.loc[cohort.within("test") & (cohort.labels == 0), "patient"].nunique()
    for specificity in sorted(set(specificities)):
        if negatives < (needed := stats.negatives_needed(specificity, confidence)):
            cohort.note(
                f"Too few negatives for {target(specificity)} specificity: the test split has {negatives:,}, and "
                f"showing it takes {needed:,}. The sensitivity given there rests on the few highest negative scores."
            )


def tabular_config(options: TabularOptions, cohort: RowCohort) -> dict[str, Any]:
    """Return `run_config`, with the columns that evaluation and inference look for."""
    config: dict[str, Any] = run_config(options, cohort)
    config |= {"columns": cohort.columns, "inputs": len(cohort.columns)}
    config["repeats_are_chance"] = cohort.repeats_are_chance
    if "inputs" in config["network_def"]:
        config["network_def"]["inputs"] = len(cohort.columns)
    return config
