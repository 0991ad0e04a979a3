"""``evaluate.yaml``: a trained run at its frozen threshold, on its own held-out images or on a new cohort."""

from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd
from monai.engines import Evaluator

from monai_reshape.data import ImageCache
from monai_reshape.data.decoding import Preprocessing
from monai_reshape.data.splits import check_both_classes
from monai_reshape.errors import InputError
from monai_reshape.workflows.cohorts.cohort import IDS_NOT_COMPARED, Cohort
from monai_reshape.workflows.cohorts.identities import Identities
from monai_reshape.workflows.cohorts.reading import read_cohort
from monai_reshape.workflows.options.shared import BreastColumns
from monai_reshape.workflows.options.trained_run import JudgingOptions
from monai_reshape.workflows.output_folder import OutputFolder
from monai_reshape.workflows.rescoring import SAME_SPLIT
from monai_reshape.workflows.results import score_images, with_scores, write_predictions, write_results
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.saliency.judging import MapJudge
from monai_reshape.workflows.scorer import Scorer


def evaluation_cohort(options: JudgingOptions, run: RunFolder) -> Cohort:
    """Return the run's own held-out images or, given a table or a folder of other images, those as the test split."""
    own = run.images().query("split != 'train'").reset_index(drop=True)
    folder = options.dataset_dir or getattr(options, "run_images", None) or Path(run.config["dataset_dir"])
    breast_columns = ["laterality_column", "view_column", "exam_column"] * isinstance(options, BreastColumns)
    table_options = [*options.for_reader(), *breast_columns]
    if not (options.labels or options.target) and any((folder / image).exists() for image in own["image"]):
        for name in (*table_options, "subgroups"):
            if getattr(options, name):
                raise InputError(f"--{name} needs the label table; give --dataset_dir and --labels")
        if isinstance(run, Scorer):
            own = _held_out_of(run, own, folder)
        lesions = run.config.get("lesions") and Path(run.config["lesions"])
        return Cohort(folder, own, run.question, list(run.config["notices"]), from_run=True, lesions=lesions)
    if not options.dataset_dir:
        raise InputError(f"the run's images are no longer in {folder}; say where they are with --dataset_dir")
    if options.target and run.question.classes:
        raise InputError(f"this run has fixed classes, {run.question.classes}; leave out --target")
    if options.inherit_table_options and options.labels and list(map(str, options.labels)) == run.config["labels"]:
        inherited: dict[str, Any] = {name: getattr(options, name) or run.config.get(name) for name in table_options}
        options = replace(options, **inherited)
    cohort = read_cohort(
        options, folder, options.labels, replace(run.question, target=options.target or run.question.target)
    )
    cohort.keep_for_testing()
    return cohort


def _held_out_of(run: Scorer, own: pd.DataFrame, folder: Path) -> pd.DataFrame:
    run.images_dir = run.options.run_images or folder
    if len(run.runs) > 1 and own.loc[own["split"] == "test", "label"].nunique() < 2:
        raise InputError(
            "these runs share no test patients of both classes; give new patients with --dataset_dir and --labels, "
            f"or {SAME_SPLIT}"
        )
    # The others were scored for the threshold, by a network that adapted to them and not to the test images.
    return own[own["split"] == "test"].reset_index(drop=True) if run.adapts else own


def leave_out_seen(options: JudgingOptions, cohort: Cohort, cache: ImageCache, run: RunFolder) -> pd.Series:
    """Drop from the test split the patients who shaped the model or its threshold; return the mask of what is left."""
    images, same_folder = cohort.images, str(cohort.folder) == run.config["dataset_dir"]
    if cohort.from_run:
        if not same_folder and (images["fingerprint"] != cache.fingerprints).mean() > 0.5:
            raise InputError(
                f"{cohort.folder} has the file names of the run's images, but other pixels; "
                "to judge it as a new cohort, give --labels or, for a folder per class, --target"
            )
        cohort.note_changed_pixels(cache)
        return pd.Series(True, index=images.index)
    used = run.images().query("split != 'test'")
    seen = pd.Series(cache.fingerprints).isin(used["fingerprint"]) | (images["image"].isin(used["image"]) & same_folder)
    if not options.other_patients:
        seen |= _same_patient_ids(cohort, used, run)
    seen = images["patient"].isin(images.loc[seen, "patient"])
    mend = "" if options.other_patients else " If only their ids coincide, as between hospitals, add --other_patients."
    if seen.all():
        raise InputError(f"All of these patients were used to train the run or to set its threshold.{mend}")
    if seen.any():
        cohort.note(f"{seen.sum():,} images are left out: their patients served training or the threshold.{mend}")
    images.loc[seen, "split"] = "left out"
    check_both_classes(cohort.cases, ("test",))
    return ~seen


def _same_patient_ids(cohort: Cohort, used: pd.DataFrame, run: RunFolder) -> pd.Series:
    if cohort.named_patients and run.config["named_patients"]:
        return cohort.images["patient"].isin(used["patient"])
    # A run stores no id from a header, so its files are asked again.
    earlier = Identities(Path(run.config["dataset_dir"]), used, cohort.note).header_ids.dropna()
    present = Identities(cohort.folder, cohort.images, cohort.note).header_ids
    if earlier.nunique() < 2 or present.isna().all():
        cohort.note(IDS_NOT_COMPARED)
        return pd.Series(False, index=present.index)
    return present.isin(earlier)


def evaluate_run(
    options: JudgingOptions,
    run: RunFolder,
    output: OutputFolder,
    cohort: Cohort,
    evaluator: Evaluator,
    preprocessing: Preprocessing,
    maps: MapJudge | None = None,
) -> None:
    """Score the cohort, and write its predictions, metrics and report."""
    point, settings = run.operating_point, {}
    if isinstance(run, Scorer):
        settings = run.settings
        for notice in run.notices:
            cohort.note(notice)
        run.adapt_to(list(compress(cohort.files, cohort.within("test"))), "test images")
    output.claim()
    predictions = with_scores(cohort.images, score_images(evaluator, cohort.question), cohort.question)
    if getattr(options, "lean", False):
        output.finish(lambda: write_predictions(output.path, predictions, cohort.question, point))
        return
    cohort.images, located = predictions, maps.located() if maps else None
    output.finish(
        lambda: write_results(
            output.path, cohort, predictions, point, run.config, preprocessing, options.subgroups, located, **settings
        )
    )
