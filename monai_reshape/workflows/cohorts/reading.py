"""Reading a cohort from a label table, or from a folder per class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape import ranks
from monai_reshape.errors import InputError, listing
from monai_reshape.tables import find_column, load_manifest
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.cohorts.identities import Identities
from monai_reshape.workflows.options.shared import BreastColumns, LabelledImageOptions
from monai_reshape.workflows.options.training import TrainOptions
from monai_reshape.workflows.question import Question


def read_cohort(
    options: LabelledImageOptions, folder: Path, labels: Sequence[Path] | None, question: Question
) -> Cohort:
    """Read a label table, or a folder per class, and find which images belong together."""
    images = load_manifest(folder, labels, question.target, **options.for_reader())
    notes, guessed = images.attrs["notes"], images.attrs["patients_guessed"]
    images.attrs = {"source": "the label table"}
    cohort = Cohort(folder, images, question, table_notes=notes, named_patients="patient" in images)
    for note in notes:
        ranks.say(f"Labels: {note}")
    images["label"] = question.labels(images["label"])
    if question.classes:
        each = [load_manifest(folder, labels, name, **options.for_reader()) for name in question.classes]
        images["class_index"] = _class_indices(images, each, question.classes)
    if question.benign:
        _add_benign_labels(cohort, options, labels)
    identities = Identities(folder, images, cohort.note)
    identities.add_patients(guessed, options.exam_column if isinstance(options, BreastColumns) else None)
    if question.unit == "breast" and isinstance(options, BreastColumns):
        identities.add_breasts(options)
        if mixed := int((images.groupby("breast")["label"].nunique() > 1).sum()):
            cohort.note(f"{mixed:,} breasts have both positive and negative views; they count as positive.")
    for column in options.subgroups or ():
        find_column(images, (), given=column, option="--subgroups")
    return cohort


def _add_benign_labels(cohort: Cohort, options: LabelledImageOptions, labels: Sequence[Path] | None) -> None:
    try:
        benign = load_manifest(cohort.folder, labels, cohort.question.benign or [], **options.for_reader())
    except InputError as error:
        if isinstance(options, TrainOptions):
            raise InputError(f"--benign: {error}") from None
        cohort.note(f"These labels do not say which images are {cohort.question.findings[1]}, so that is not judged.")
    else:
        cohort.images["benign_label"] = cohort.images["image"].isin(benign.loc[benign["label"], "image"]).astype(int)


def _class_indices(images: pd.DataFrame, manifests: list[pd.DataFrame], classes: list[str]) -> np.ndarray:
    members = np.array([images["image"].isin(each.loc[each["label"], "image"]) for each in manifests])
    if unclear := images.loc[members.sum(0) != 1, "image"].tolist():
        raise InputError(
            f"each image must be in exactly one of --classes {classes}, but these are in none or several: "
            f"{listing(unclear)}; add the missing class, or leave those rows out with --where"
        )
    return members.argmax(0)
