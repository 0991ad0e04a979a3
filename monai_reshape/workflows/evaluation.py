"""``evaluate.yaml``: a trained run at its frozen threshold, on its own held-out images or on a new cohort."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from monai.engines import Evaluator

from monai_reshape import ranks
from monai_reshape.data import ImageCache
from monai_reshape.data.splits import check_both_classes
from monai_reshape.errors import InputError
from monai_reshape.workflows.cohort import Cohort, read_cohort
from monai_reshape.workflows.localization import MapJudge
from monai_reshape.workflows.options import JudgingOptions
from monai_reshape.workflows.output_folder import OutputFolder
from monai_reshape.workflows.results import score_images, with_scores, write_results
from monai_reshape.workflows.run_folder import RunFolder


def evaluation_cohort(options: JudgingOptions, run: RunFolder) -> Cohort:
    """Return the run's own held-out images or, given a table or a folder of other images, those as the test split."""
    own = run.images().query("split != 'train'").reset_index(drop=True)
    folder = options.dataset_dir or Path(run.config["dataset_dir"])
    if not (options.labels or options.target) and any((folder / image).exists() for image in own["image"]):
        if options.subgroups:
            raise InputError("--subgroups needs the table that holds those columns; give --dataset_dir and --labels")
        lesions = run.config.get("lesions") and Path(run.config["lesions"])
        return Cohort(folder, own, run.question, list(run.config["notices"]), from_run=True, lesions=lesions)
    if not options.dataset_dir:
        raise InputError(f"the run's images are no longer in {folder}; say where they are with --dataset_dir")
    if options.target and run.question.classes:
        raise InputError(f"this run has fixed classes, {run.question.classes}; leave out --target")
    if options.labels and list(map(str, options.labels)) == run.config["labels"]:  # read it as training did
        names = [*options.for_reader(), "laterality_column", "view_column", "exam_column"]
        inherited: dict[str, Any] = {
            name: getattr(options, name) or run.config.get(name) for name in names if hasattr(options, name)
        }
        options = replace(options, **inherited)
    cohort = read_cohort(
        options, folder, options.labels, replace(run.question, target=options.target or run.question.target)
    )
    if "split" in cohort.images and cohort.within("test").any() and not cohort.within("test").all():
        cohort.images = cohort.images[cohort.within("test")].reset_index(drop=True)
        cohort.note(f"The table has its own split, so its {len(cohort.images):,} test images are evaluated.")
    cohort.images["split"] = "test"
    return cohort


def leave_out_seen(cohort: Cohort, cache: ImageCache, run: RunFolder) -> pd.Series:
    """Drop from the test split the patients who shaped the model or its threshold; return the mask of what is left."""
    images, own = cohort.images, run.images()
    if cohort.from_run:
        if changed := int((images["fingerprint"] != cache.fingerprints).sum()):
            cohort.note(f"{changed:,} of the run's images no longer have the pixels that they had in training.")
        return pd.Series(True, index=images.index)
    used = own[own["split"] != "test"]
    seen = pd.Series(cache.fingerprints).isin(used["fingerprint"])
    same_id = images["patient"].isin(used["patient"]) & cohort.named_patients & run.config["named_patients"]
    if str(cohort.folder) == run.config["dataset_dir"]:
        seen |= same_id | images["image"].isin(used["image"])
    seen = images["patient"].isin(images.loc[seen, "patient"])
    if seen.all():
        raise InputError("every one of these patients was used to train the run or set its threshold; give new ones")
    if seen.any():
        cohort.note(f"{seen.sum():,} images are left out: their patients were used for training or the threshold.")
    if count := images.loc[same_id & ~seen, "patient"].nunique():
        cohort.note(f"{count:,} patient ids also occur in training. If they are the same people, take them out.")
    images.loc[seen, "split"] = "left out"
    check_both_classes(cohort.cases, ("test",))
    return ~seen


def evaluate_run(
    options: JudgingOptions,
    run: RunFolder,
    output: OutputFolder,
    cohort: Cohort,
    evaluator: Evaluator,
    preprocessing: Callable[[Path], Any],
    maps: MapJudge | None = None,
) -> None:
    """Score the cohort, and write its predictions, metrics and report."""
    point = run.operating_point
    output.claim()
    predictions = with_scores(cohort.images, score_images(evaluator, cohort.question), cohort.question)
    cohort.images, located = predictions, maps.located() if maps else None
    ranks.on_first_rank(
        lambda: write_results(
            output.path, cohort, predictions, point, run.config, preprocessing, options.subgroups, located
        )
    )
    output.release()
