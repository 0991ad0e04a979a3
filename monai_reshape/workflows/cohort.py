"""From options to the labelled images of a run, with their patients and splits."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from monai_reshape import ranks
from monai_reshape.data.phantoms import FINDING, write_phantoms
from monai_reshape.data.splits import check_both_classes, split_by_patient
from monai_reshape.errors import InputError
from monai_reshape.radiographs import read_patient_id
from monai_reshape.tables import find_column, load_manifest
from monai_reshape.workflows.options import TableOptions, TrainOptions

SYNTHETIC = "These images are SYNTHETIC phantoms. The results show that the code runs, and nothing about real patients."


@dataclass
class Cohort:
    """Labelled images.

    Attributes:
        folder: where the images are.
        images: one row each: ``image`` (relative to `folder`), ``patient``, ``split``, ``label`` (1 is the positive
            class), and the table's other columns.
        target: the findings that were asked for.
        notices: what a reader of the results must know.
        table_notes: how the label table was read.
        named_patients: whether the patient ids are the table's own, which can be compared with another table's.
    """

    folder: Path
    images: pd.DataFrame
    target: list[str]
    notices: list[str] = field(default_factory=list)
    table_notes: list[str] = field(default_factory=list)
    named_patients: bool = False

    @property
    def files(self) -> list[Path]:
        return [self.folder / image for image in self.images["image"]]

    @property
    def labels(self) -> np.ndarray:
        return self.images["label"].to_numpy()

    def within(self, *splits: str) -> np.ndarray:
        """Return the mask of the images in these splits."""
        return self.images["split"].isin(splits).to_numpy()

    def note(self, notice: str) -> None:
        """Print `notice`, and keep it for the report."""
        self.notices.append(notice)
        ranks.say(notice)


def read_cohort(
    options: TableOptions, folder: Path, labels: Sequence[Path] | None, target: list[str], positive: str
) -> Cohort:
    """Read a label table, or a folder per class, and find each image's patient."""
    images = load_manifest(folder, labels, target, **options.for_reader())
    notes, images.attrs = images.attrs.get("notes", []), {"source": "the label table"}
    cohort = Cohort(folder, images, target, table_notes=notes, named_patients="patient" in images)
    for note in notes:
        ranks.say(f"Labels: {note}")
    for column in options.subgroups or ():
        find_column(images, (), given=column, option="subgroups")
    images["label"] = (images["label"] == (positive == "present")).astype(int)
    if not cohort.named_patients:
        images["patient"] = _pseudonyms_from_headers(cohort)
    cohort.images = images.sort_values("image", ignore_index=True)
    return cohort


def training_cohort(options: TrainOptions) -> Cohort:
    """Return the checked and split images of a training run; phantoms if no data was given."""
    if options.dataset_dir and options.target:
        cohort = read_cohort(options, options.dataset_dir, options.labels, options.target, options.positive)
    else:
        labels = _phantoms(options.cache_dir)
        ranks.say(f"No --dataset_dir was given, so this is a demonstration on the files in {labels.parent}")
        cohort = read_cohort(options, labels.parent, [labels], [FINDING], options.positive)
        cohort.note(SYNTHETIC)
    fractions = {name: getattr(options, f"{name}_fraction") for name in ("validation", "calibration", "test")}
    cohort.images["split"] = split_by_patient(cohort.images, fractions, options.split_seed)
    check_both_classes(cohort.images)
    if (count := cohort.within("validation").sum()) < ranks.world_size():
        raise InputError(f"{count} validation images are too few for {ranks.world_size()} processes; start fewer")
    for split, rows in sorted(cohort.images.groupby("split"), key=lambda item: -len(item[1])):
        patients, positives = rows["patient"].nunique(), rows["label"].sum()
        ranks.say(f"{split:>12}: {len(rows):,} images of {patients:,} patients, {positives:,} positive")
    return cohort


def _pseudonyms_from_headers(cohort: Cohort) -> pd.Series:
    """Number the patients in order of their first image. A header's id, or even its hash, would identify them."""
    with ThreadPoolExecutor() as pool:
        ids = pd.Series(list(pool.map(_patient_id, cohort.files)), index=cohort.images.index, dtype=object)
    if unknown := int(ids.isna().sum()):
        cohort.note(
            f"{unknown:,} of {len(ids):,} images have no patient id in the table or a header, so each counts as a "
            "patient. If a patient has several, the results are too good; give --patient_column."
        )
    names = cohort.images["image"]
    firsts = names.groupby(ids).transform("min").fillna(names)
    return firsts.rank(method="dense").astype(int).map("patient-{:06d}".format)


def _patient_id(file: Path) -> str | None:
    try:
        return read_patient_id(file)
    except InputError:
        return None  # the cache reports it, together with every other bad file


def _phantoms(cache_dir: Path) -> Path:
    folder = cache_dir / "phantoms"
    with FileLock(cache_dir / "phantoms.lock"):
        # The table is written last, so it marks a complete set.
        return folder / "labels.csv" if (folder / "labels.csv").exists() else write_phantoms(folder)
