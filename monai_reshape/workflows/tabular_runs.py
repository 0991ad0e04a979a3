"""The tabular bundle's ``evaluate.yaml`` and ``inference.yaml``. The run folder says which columns are features."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from monai.engines import Evaluator

from monai_reshape.data.splits import check_both_classes
from monai_reshape.errors import InputError, listing
from monai_reshape.reports.formatting import count
from monai_reshape.run_files import PREDICTIONS
from monai_reshape.workflows.cohorts.cohort import IDS_NOT_COMPARED
from monai_reshape.workflows.options import option
from monai_reshape.workflows.options.shared import LabelledRowOptions, RowOptions
from monai_reshape.workflows.options.trained_run import StoredRunOptions
from monai_reshape.workflows.options.values import flag
from monai_reshape.workflows.output_folder import OutputFolder
from monai_reshape.workflows.results import score_images, with_scores, write_predictions
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.tabular import RowCohort, note_too_few_negatives, read_rows


@dataclass(frozen=True)
class RowInputOptions(RowOptions):
    """What configs that score the rows of a table take."""

    def check(self) -> None:
        super().check()
        self.require(output_dir="a new folder for the results")
        if self.dataset_dir:
            self.require(labels="the table of rows")


@dataclass(frozen=True)
class RowScoringOptions(RowInputOptions, StoredRunOptions):
    """The options of ``inference.yaml``."""


@dataclass(frozen=True)
class RowJudgingOptions(RowScoringOptions, LabelledRowOptions):
    """The options of ``evaluate.yaml``."""

    other_patients: bool = option(flag)
    inherit_table_options: bool = option(flag)
    lean: bool = option(flag)


def tabular_run(options: RowScoringOptions) -> RunFolder:
    """Return the run folder, if it is this bundle's."""
    assert options.run_dir
    run = RunFolder(options.run_dir, options.trust_run)
    run.require("tabular")
    return run


def rows_to_judge(options: RowJudgingOptions, run: RunFolder) -> RowCohort:
    """Return the run's own held-out rows or, given a table, those of its rows that did not shape the run."""
    own = run.config["labels"] and [Path(file) for file in run.config["labels"]]
    reader: dict[str, Any] = options.for_reader()
    if not options.labels:
        if given := [name for name in (*reader, "target") if getattr(options, name) and name != "subgroups"]:
            raise InputError(f"--{given[0]} needs the table; give --labels")
        if gone := [file for file in own or () if not file.exists()]:
            raise InputError(f"the run's table is no longer at {gone[0]}; say where it is with --labels")
    if not options.labels or (options.labels == own and options.inherit_table_options):
        reader = {name: value or run.config[name] for name, value in reader.items()}
    question = replace(run.question, target=options.target or run.question.target)
    cohort = read_rows(options.labels or own, question, reader | {"features": run.config["columns"]})
    if options.labels:
        _leave_out_seen(cohort, run, options.other_patients)
    else:
        _restore_split(cohort, run)
    check_both_classes(cohort.images, ("test",))
    specificities = [*run.config["reported_specificities"], run.config["specificity"]]
    note_too_few_negatives(cohort, specificities, run.config["confidence"])
    return cohort


def _restore_split(cohort: RowCohort, run: RunFolder) -> None:
    held_out = run.images().query("split != 'train'").set_index("image")
    found = cohort.images.assign(fingerprint=cohort.rows.fingerprints).set_index("image")
    compared = ["label", "fingerprint"]
    if changed := held_out.index[(found[compared].reindex(held_out.index) != held_out[compared]).any(axis=1)].tolist():
        raise InputError(
            f"the run's table has changed since training, in {listing(changed)}; to judge it anew, give --labels"
        )
    ids = cohort.images["image"]
    cohort.images = cohort.images.assign(patient=ids.map(held_out["patient"]), split=ids.map(held_out["split"]))
    cohort.notices = list(run.config["notices"])
    cohort.keep(ids.isin(held_out.index))


def _leave_out_seen(cohort: RowCohort, run: RunFolder, other_patients: bool) -> None:
    cohort.keep_for_testing()
    images, used = cohort.images, run.images().query("split != 'test'")
    fingerprints = pd.Series(cohort.rows.fingerprints)
    seen = fingerprints.isin(used["fingerprint"])
    if run.config["repeats_are_chance"]:  # equal numbers then need the same id to be the same case
        seen = (images["image"] + fingerprints).isin(used["image"] + used["fingerprint"])
    # The same row may come back with its numbers rounded, filled in or in other units.
    same_id = images["image"].isin(used["image"]) & ~images["image"].str.fullmatch(r"row \d+") & (not other_patients)
    seen |= same_id
    by_patient = cohort.named_patients and run.config["named_patients"] and not other_patients
    if by_patient:
        seen |= images["patient"].isin(used["patient"])
    elif not other_patients and (run.config["named_patients"] or (images["patient"] != images["image"]).any()):
        cohort.note(IDS_NOT_COMPARED)
    seen = images["patient"].isin(images.loc[seen, "patient"])
    mend = " If only their ids coincide, as between hospitals, add --other_patients." * bool(
        by_patient or same_id.any()
    )
    if seen.all():
        raise InputError(f"All of these rows were used to train the run or to set its threshold.{mend}")
    if seen.any():
        cohort.note(f"Left out, as they served training or the threshold: {count(int(seen.sum()), 'row')}.{mend}")
    cohort.keep(~seen)


def rows_to_score(options: RowInputOptions, run: RunFolder) -> RowCohort:
    """Return the rows of a table that needs no labels. Its columns are matched by name."""
    options.require(labels="the table of rows to score")
    reader = options.for_reader() | {"features": run.config["columns"]}
    return read_rows(options.labels, replace(run.question, target=[]), reader)


def score_rows(run: RunFolder, output: OutputFolder, cohort: RowCohort, evaluator: Evaluator) -> None:
    """Write ``predictions.csv``, in the order of the table."""
    point, question = run.operating_point, run.question
    output.claim()
    rows = with_scores(cohort.images, score_images(evaluator, question), question)

    def write() -> None:
        called = write_predictions(output.path, rows, question, point)["decision"].sum()
        summary = f"{called:,} of {len(rows):,} rows are positive ({question})."
        print(summary, point.promise, f"Scores: {output.path / PREDICTIONS}", sep="\n", flush=True)

    output.finish(write)
