"""Reading a cohort: from a label table, a folder per class, a table of numbers, or generated data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from monai_reshape import ranks
from monai_reshape.cohorts.breasts import add_breasts, studies_of
from monai_reshape.cohorts.cohort import Cohort
from monai_reshape.cohorts.identities import add_patients, header_ids, join_patients
from monai_reshape.data import TableRows, synthetic_table, write_mammogram_phantoms, write_phantoms
from monai_reshape.deployment.decisions import first_names
from monai_reshape.errors import InputError
from monai_reshape.options import TABLE_OPTIONS, Options
from monai_reshape.radiographs import NotAnImageError, read_radiograph
from monai_reshape.radiographs.reading import Source
from monai_reshape.reports.subgroups import USUAL
from monai_reshape.tables import find_column, list_files, load_features, load_manifest
from monai_reshape.tables.cells import fold
from monai_reshape.tables.folders import expand_folders
from monai_reshape.tasks import Task, task_for

SYNTHETIC = {
    "image": "These images are SYNTHETIC phantoms. The results show that the code runs, and nothing about patients.",
    "row": "These rows are SYNTHETIC. The results show that the code runs, and nothing about real data.",
}
PHANTOMS = {"image": ("chest", write_phantoms), "breast": ("breast", write_mammogram_phantoms)}


def read_manifest(options: Options) -> Cohort:
    """Return the labelled cases that `options` name for training; generated ones if they name none."""
    task, is_demonstration = task_for(options), not options.has_data
    if task.unit == "row" and (options.dataset_dir or options.target):
        options.require(labels="the table, with the features and the target in its columns")
    if task.unit != "row" and (options.labels or options.target):
        options.require(dataset_dir="the folder that holds the images")
    if is_demonstration and task.unit != "row":
        options = options.changed(**_phantoms(options.cache_dir, task.unit))
    elif options.dataset_dir and not (options.target or options.findings):
        return _all_normal(options, task)
    cohort = read_cohort(options, task)
    if is_demonstration:
        cohort.note(SYNTHETIC[cohort.noun])
        cohort.patients_known = True
        cohort.lesions = cohort.folder / "lesions.csv" if options.bundle == "mammo_localization" else None
    return cohort


def read_cohort(options: Options, task: Task, trained: bool = False) -> Cohort:
    """Read labelled cases, and find which belong together.

    Args:
        options: name the data, and say how to read its table.
        task: says which labels to read.
        trained: the task is that of a trained run, so the table may lack some of its findings.
    """
    reader, notices = _Reader(options, task), list[str]()
    task, rows = task.read_labels(reader, notices.append if trained else None)
    cohort = reader.cohort(task, rows)
    for notice in notices:
        cohort.note(notice)
    group_cases(cohort, options, reader.patients_guessed)
    if task.unit == "breast":
        labels = cohort.images.groupby("breast")[task.label_columns]
        if mixed := int(((labels.max() == 1) & (labels.min() == 0)).any(axis=1).sum()):
            cohort.note(f"{mixed:,} breasts have both positive and negative views; they count as positive.")
    if task.unit != "row" and options.subgroups:
        add_characteristics(cohort)
        for column in options.subgroups:
            find_column(cohort.images, (), given=column, option="--subgroups")
    return cohort


def unlabelled_cohort(options: Options, task: Task, table: pd.DataFrame | None = None) -> Cohort:
    """Return the cases that the table of `options` names or else every file, since many have no extension.

    Args:
        options: name the data.
        task: of the run.
        table: rows of numbers, in place of ``labels``.
    """
    if task.unit == "row" and table is None:
        options.require(labels="the table of rows to score")
    elif task.unit != "row":
        options.require(dataset_dir="the folder of images to score")
    if options.dataset_dir and not options.labels:
        if options.stated(*TABLE_OPTIONS):
            options.require(labels="the table that the column and row options apply to")
        return Cohort(options.dataset_dir, pd.DataFrame({"image": list_files(options.dataset_dir)}, dtype=object), task)
    reader = _Reader(options, task, table)
    rows = reader() if task.unit == "row" else reader(labelled=False)
    return reader.cohort(task, rows.drop(columns="split", errors="ignore"))


def cohort_of(sources: Sequence[Source], task: Task) -> Cohort:
    """Return the images that are given as paths, folders or pydicom data sets."""
    found = expand_folders(sources)
    private = {"source": np.fromiter((each.source for each in found), object), "named": [each.named for each in found]}
    images = pd.DataFrame({"image": [each.name for each in found]}, dtype=object)
    return Cohort(Path(), images, task, private=pd.DataFrame(private))


def add_studies(cohort: Cohort, exam_column: str | None) -> None:
    """Add ``study``: the name of its first image, since its id would identify the patient."""
    images = cohort.images
    ids = images["exam"] if cohort.task.unit == "breast" else studies_of(cohort, exam_column)
    images["study"] = first_names(images["image"], (images.get("patient", "") + " " + ids).mask(ids == ""))


def group_cases(cohort: Cohort, options: Options, guessed: bool = False) -> None:
    """Add ``patient`` unless the table gave it, and a mammogram's breast. Ids `guessed` from paths yield to headers."""
    images, by_breast = cohort.images, cohort.task.unit == "breast"
    if "patient" in images:
        if guessed and (ids := header_ids(cohort)).nunique() > 1:
            images["patient"] = join_patients(images["patient"], ids)
    elif cohort.noun == "row":
        ranks.say("Table: no patient column, so each row is split on its own; if not right, give --patient_column")
        images["patient"] = images["image"]
    else:
        add_patients(cohort, studies_of(cohort, options.exam_column))
    if by_breast:
        add_breasts(cohort, options)


def add_characteristics(cohort: Cohort) -> None:
    """Add ``sex``, ``age`` and ``view`` from the headers, where the table has no such column."""
    stated = " ".join(fold(name) for name in cohort.images if USUAL.fullmatch(fold(name)))
    for name, synonyms in {"sex": ("sex", "gender"), "age": ("age",), "view": ("view", "projection", "ap/pa")}.items():
        if cohort.noun == "image" and not any(word in stated.replace("image", "") for word in synonyms):
            found = [h.tags.get("ViewPosition") if name == "view" else getattr(h, name) for h in cohort.headers]
            if any(value is not None for value in found):
                cohort.images[name] = ["" if value is None else str(value) for value in found]


class _Reader:
    """A `TableReader` for images or for numbers, which keeps what else the table said."""

    def __init__(self, options: Options, task: Task, table: pd.DataFrame | None = None) -> None:
        self.options, self.of_numbers, self.patients_guessed = options, task.unit == "row", False
        self.table = table
        self.facts: dict[str, Any] = {}

    def __call__(self, **labels: Any) -> pd.DataFrame:
        options, stated = self.options, self.options.stated(*TABLE_OPTIONS)
        if self.of_numbers:
            stated |= options.stated("features", "exclude", "subgroups")
            source = options.labels or synthetic_table() if self.table is None else self.table
            table = load_features(source, **labels, **stated)
            self.facts = {"inputs": TableRows(table.values), "columns": table.columns, "notices": table.notices}
            self.facts |= {"named_patients": table.named_patients, "excluded": table.excluded}
            self.facts |= {"folder": options.labels[0].parent if options.labels else Path(), "table_notes": table.notes}
            rows = table.rows if table.identities is None else table.rows.assign(identity=table.identities)
            rows.attrs = {"findings": table.findings}
            return rows
        assert options.dataset_dir
        rows = load_manifest(options.dataset_dir, options.labels, **labels, **stated, identities=True)
        self.patients_guessed, named = rows.attrs["patients_guessed"], not rows.attrs["private_patients"]
        self.facts = {"folder": options.dataset_dir, "table_notes": rows.attrs["notes"], "notices": []}
        self.facts |= {"named_patients": "patient" in rows and named, "excluded": rows.attrs["excluded"]}
        return rows

    def cohort(self, task: Task, rows: pd.DataFrame) -> Cohort:
        private = pd.DataFrame({"table_id": rows.pop("identity")} if "patient" in rows else {})
        rows = rows.rename(columns={name: f"{name} (table)" for name in ("fold", "fingerprint")})  # a run's own
        rows.attrs, private.attrs = {"source": "the label table"}, {}
        known = {"patients_known": "patient" in rows, "own_split": "split" in rows, "private": private}
        cohort = Cohort(images=rows, task=task, **self.facts | known)
        for line in [
            *(f"{'Table' if self.of_numbers else 'Labels'}: {n}" for n in cohort.table_notes),
            *cohort.notices,
        ]:
            ranks.say(line)
        return cohort


def _phantoms(cache_dir: Path, unit: str) -> dict[str, Path]:
    organ, write = PHANTOMS[unit]
    folder = cache_dir / f"{organ}-phantoms"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "labels.csv").exists():  # it is written last, so it marks a complete set
            write(folder)
    ranks.say(f"No --dataset_dir was given, so this is a demonstration on the files in {folder}")
    return {"dataset_dir": folder, "labels": folder / "labels.csv"}


def _all_normal(options: Options, task: Task) -> Cohort:
    cohort = unlabelled_cohort(options, task)
    cohort.keep([_may_be_image(file) for file in cohort.files])
    if cohort.images.empty:
        raise InputError(f"there is no image below {options.dataset_dir}; check --dataset_dir")
    cohort.images["label"] = 0
    group_cases(cohort, options)
    return cohort


def _may_be_image(file: Path) -> bool:
    try:
        read_radiograph(file, max_pixels=1)  # every image is past this limit, so none is decoded before the cache
    except InputError as error:
        return not isinstance(error, NotAnImageError)  # the cache reports damaged images, all together
    return True
