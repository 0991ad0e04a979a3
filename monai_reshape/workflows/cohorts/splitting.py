"""Splitting a cohort for training, so that no patient and no copy of an image is on both sides."""

import numpy as np
import pandas as pd

from monai_reshape import ranks
from monai_reshape.data import ImageCache
from monai_reshape.data.splits import check_both_classes, fold_by_patient, split_by_patient
from monai_reshape.errors import InputError, listing
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.cohorts.identities import join_patients
from monai_reshape.workflows.cohorts.phantoms import PHANTOMS, phantom_cohort
from monai_reshape.workflows.cohorts.reading import read_cohort
from monai_reshape.workflows.options.training import ClassifierOptions, LocalizationOptions, TrainOptions
from monai_reshape.workflows.question import Question


def training_cohort(options: TrainOptions) -> Cohort:
    """Return the checked and split images of a training run; phantoms if no data was given."""
    organ = "breast" if options.unit == "breast" else "chest"
    finding = PHANTOMS[organ][1]
    localizes = isinstance(options, LocalizationOptions)
    benign = options.benign if isinstance(options, LocalizationOptions) else None
    question = Question(options.target or [finding], options.positive, options.classes, options.unit, benign)
    if options.dataset_dir:
        cohort = read_cohort(options, options.dataset_dir, options.labels, question)
    else:
        cohort = phantom_cohort(options, organ, question)
        cohort.lesions = cohort.folder / "lesions.csv" if localizes else None
    return cohort.split_with(lambda: _split(cohort, options))


def keep_copies_together(cohort: Cohort, cache: ImageCache) -> Cohort:
    """Count patients who share an identical image as one, and split again. A table's own split is only reported on."""
    images, pixels = cohort.images, pd.Series(cache.fingerprints)
    if cohort.redraw:
        joined = join_patients(images["patient"], pixels)
        if count := images["patient"].nunique() - joined.nunique():
            cohort.note(f"{count:,} patients share an identical image with another, and count as that one.")
            cohort.images = images.assign(patient=joined).drop(columns="split")
            cohort.redraw()
    elif copies := images.loc[images["split"].groupby(pixels).transform("nunique") > 1, "image"].tolist():
        cohort.note(
            f"Identical images are in more than one split, so the results may be too good: {listing(copies)}. "
            "Take the copies out of the table, or draw a new split with --split_column none."
        )
    return cohort


def draw_splits(images: pd.DataFrame, options: ClassifierOptions) -> pd.Series:
    """Return each image's split, as the fractions or the fold ask."""
    if not options.folds:
        return split_by_patient(images, options.fractions, options.split_seed)
    if "split" in images:
        raise InputError("--folds would replace the table's own split; to allow that, add --split_column none")
    tested = fold_by_patient(images, options.folds, options.split_seed) == options.fold
    # The fractions stay shares of all patients, and each fold draws other validation patients.
    shares = {name: share * options.folds / (options.folds - 1) for name, share in options.fractions.items()}
    splits = images.assign(split=np.where(tested, "test", "train"))
    return split_by_patient(splits, shares | {"test": 0}, options.split_seed + options.fold + 1)


def _split(cohort: Cohort, options: TrainOptions) -> None:
    cohort.images["split"] = draw_splits(cohort.images.assign(label=cohort.labels), options)
    check_both_classes(cohort.cases)
    learnt = set(cohort.labels[cohort.within("train")])
    if absent := [name for index, name in enumerate(options.classes or ()) if index not in learnt]:
        raise InputError(f"no patient with {listing(absent)} is left for training; add patients, or merge classes")
    check_and_show_splits(cohort)


def check_and_show_splits(cohort: Cohort) -> None:
    """Print each split's size, if every process gets a validation image."""
    if (count := cohort.within("validation").sum()) < ranks.world_size():
        raise InputError(
            f"{count} validation {cohort.noun} are too few for {ranks.world_size()} processes; start fewer"
        )
    for split, rows in sorted(cohort.images.groupby("split"), key=lambda item: -len(item[1])):
        patients, positives = rows["patient"].nunique(), rows["label"].sum()
        ranks.say(f"{split:>12}: {len(rows):,} {cohort.noun} of {patients:,} patients, {positives:,} positive")
