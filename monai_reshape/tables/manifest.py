"""From a folder and its labels to one checked row an image."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, did_you_mean, listing
from monai_reshape.tables import patients
from monai_reshape.tables.class_folders import read_class_folders
from monai_reshape.tables.columns import is_off, is_stated, source_of
from monai_reshape.tables.image_column import missing_images
from monai_reshape.tables.image_index import ImageIndex
from monai_reshape.tables.merging import CONFLICT_RULES, common_values, refuse_disagreement, vote
from monai_reshape.tables.row_filter import keep_rows
from monai_reshape.tables.rows import Options, pool, read_rows
from monai_reshape.tables.sources import Source, open_sources
from monai_reshape.tables.targets import POLICIES, TargetColumns, locate_targets


def load_manifest(
    dataset_dir: str | Path,
    labels: str | Path | Sequence[str | Path] | None,
    target: str | Sequence[str],
    *,
    image_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    split_column: str | None = None,
    where: str | None = None,
    uncertain: str | None = None,
    empty: str | None = None,
    conflict: str | None = None,
    missing: str | None = None,
    labelled: bool = True,
) -> pd.DataFrame:
    """List the labelled images of a data set.

    Args:
        dataset_dir: The folder that holds the images, at any depth.
        labels: A table (CSV, TSV, gzipped CSV or xlsx), a MONAI datalist (JSON), a list of these, or None for a folder
            per class. The tables of the large public sets are recognised by their headers.
        target: What is positive: the name of a 0/1 column or a whole value of the label column. A list means any.
        image_column: The column that names the images, where the headers do not say.
        label_column: The column whose values `target` is among.
        patient_column: The column that tells patients apart, or ``"none"`` to ignore the table's.
        split_column: The column that states the split, or ``"none"`` to ignore any stated split.
        where: The rows to use, such as ``"View Position=PA,AP; Sex!=M"``.
        uncertain: ``"negative"``, ``"positive"`` or ``"drop"``, for -1, "unknown" and a likely mistyped target.
        empty: The same choices, for an empty label.
        conflict: ``"any"``, ``"majority"`` (a tie is dropped), ``"all"`` or ``"drop"``, for an image whose rows or
            readers disagree.
        missing: ``"drop"`` leaves out the rows whose image is not in `dataset_dir`.
        labelled: False for a table that only describes images; give no `target`, and the result has no ``label``.

    Returns:
        One row an image, sorted by ``image``, its POSIX path relative to `dataset_dir`. ``label`` says whether the
        target is present. ``patient`` and ``split`` (train, validation, calibration or test) follow if the labels give
        them, and then the other columns as text, without those that identify a person. ``attrs["notes"]`` holds lines
        for the user on what was chosen and dropped, and ``attrs["patients_guessed"]`` that no column gave patients.

    Raises:
        InputError: Something is wrong or unclear and no option settles it. The message names rows and mend.
    """
    options = Options(
        image_column=_text(image_column),
        patient_column=_text(patient_column),
        split_column=_text(split_column),
        uncertain=_choice("uncertain", uncertain, POLICIES),
        empty=_choice("empty", empty, POLICIES),
        conflict=_choice("conflict", conflict, CONFLICT_RULES),
        missing=_choice("missing", missing, ["drop"]),
    )
    targets, paths = _texts(target), [Path(path).expanduser() for path in _texts(labels)]
    if labelled and not targets:
        raise InputError("target is not set; it says what is positive: a 0/1 column, or a value of the label column")
    notes: list[str] = []
    sources = open_sources(paths, notes)
    index = ImageIndex(Path(dataset_dir).expanduser())
    if not paths:
        sources = [Source(read_class_folders(index.folder, index.files, targets, notes), index.folder, "the folders")]
    places = locate_targets(sources, targets, _text(label_column)) if labelled else [TargetColumns() for _ in sources]
    if _texts(where):
        keep_rows(sources, ";".join(_texts(where)), notes)

    parts = [
        read_rows(source, place, index, options, len(sources) > 1, notes)
        for source, place in zip(sources, places, strict=True)
        if len(source.frame)
    ]
    rows, others = pool(parts)
    found = (rows["image"] != "").to_numpy()
    if not found.all():
        if options.missing is None or not found.any():
            raise InputError(missing_images(rows, index))
        notes.append(f"dropped {rows['name'][~found].nunique()} images that are not in {index.folder}")
        rows, others = rows[found], others[found]
    if unlisted := len(index.files) - rows["image"].nunique():
        notes.append(f"{unlisted} of the {len(index.files)} files in {index.folder} are in none of these rows")
    guessed = (rows["patient"] == "").all()
    manifest = _one_row_an_image(rows, others, options, notes)
    manifest = manifest if labelled else manifest.drop(columns="label")
    manifest.attrs = {"source": source_of(rows), "notes": list(dict.fromkeys(notes)), "patients_guessed": guessed}
    return manifest


def _text(value: object) -> str | None:
    """Return an option as text; a command line hands over ``1`` as a number."""
    return None if value is None else str(value).strip() or None


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(text for item in items if (text := _text(item))))


def _choice(option: str, value: object, choices: Collection[str]) -> str | None:
    text = _text(value)
    if text and text.lower() not in choices:
        raise InputError(
            f"{option} must be {listing(list(choices), ' or ')}, got {text!r}{did_you_mean(text, choices)}"
        )
    return text and text.lower()


def _one_row_an_image(rows: pd.DataFrame, others: pd.DataFrame, options: Options, notes: list[str]) -> pd.DataFrame:
    label = vote(rows, options.conflict, notes)
    if label.empty:
        raise InputError(f"{source_of(rows)}: every image was dropped; check uncertain, empty and conflict")
    kept = rows["image"].isin(label.index).to_numpy()
    rows, others = rows[kept].copy(), others[kept]

    if not is_stated(rows, rows["patient"], "patient") and not is_off(options.patient_column):
        folders = patients.patients_from_folders(rows["image"])
        if folders is not None:
            rows["patient"] = folders
            notes.append(f"patients are taken from folder names such as {folders[0]}")
    stated = [column for column in ("patient", "split") if is_stated(rows, rows[column], column)]
    if "patient" in stated:
        rows["patient"] = patients.unify_spellings(rows["patient"], notes)
        if rows["private"].any() or patients.looks_like_names(rows["patient"]):
            rows["patient"] = patients.pseudonyms(rows["patient"], rows["image"])
            notes.append(patients.PSEUDONYMS_NOTE)
    for column in stated:
        refuse_disagreement(rows, column)
    if set(rows["split"]) == {"train"}:
        stated.remove("split")  # nothing is held out, so there is no split to honour

    manifest = common_values(rows["image"], others.set_axis(rows.index)).copy()
    first = ~rows["image"].duplicated().to_numpy()
    for column in reversed(stated):
        manifest.insert(0, column, rows[column].to_numpy(object)[first])
    manifest.insert(0, "label", label.reindex(manifest.index).to_numpy(np.bool_))
    return manifest.sort_index().rename_axis("image").reset_index()
