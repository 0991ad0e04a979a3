"""What each row of a label table says, under our own column names."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from monai_reshape.errors import listing
from monai_reshape.run_files import PREDICTION_COLUMNS
from monai_reshape.tables import patients
from monai_reshape.tables.cells import fold
from monai_reshape.tables.columns import columns_named, is_off, source_of
from monai_reshape.tables.image_column import image_names, resolve_images
from monai_reshape.tables.image_index import ImageIndex
from monai_reshape.tables.merging import READER_COLUMNS
from monai_reshape.tables.sources import Source
from monai_reshape.tables.split_names import find_split_column, read_splits, split_in_title
from monai_reshape.tables.targets import TargetColumns, read_verdicts


@dataclass(frozen=True)
class Options:
    """The user's choices, as `load_manifest` describes them."""

    image_column: str | None
    patient_column: str | None
    split_column: str | None
    uncertain: str | None
    empty: str | None
    conflict: str | None
    missing: str | None


def read_rows(
    source: Source, place: TargetColumns, index: ImageIndex, options: Options, pooled: bool, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of one table, and its other columns.

    The rows have name (as the table spells the image), image, verdict, voter, patient, private (the patient's id
    identifies them) and split. With `pooled`, other tables are read too, and the title may name a split.
    """
    frame, layout = source.frame, source.layout
    image, names = image_names(source, index, options.image_column)
    patient = options.patient_column
    if patient is None and (is_off(layout.patient) or not patients.patient_id_columns(frame)):
        patient = layout.patient
    patient = None if is_off(patient) else patients.find_patient_column(frame, patient)
    if patient == image and options.patient_column is None:
        patient = None  # the id names the image; the DICOM header may still know the person
    split = None if is_off(options.split_column) else find_split_column(frame, options.split_column)
    reader = next(iter(columns_named(frame, READER_COLUMNS)), None)
    stated_by_title = split_in_title(source.title) if pooled and not is_off(options.split_column) else ""

    if layout.row_per_finding or (reader and options.conflict):
        voters = frame[reader].str.casefold().to_numpy(object) if reader else ""
    else:
        voters = [f"{position} {source.title}" for position in range(len(frame))]
    rows = pd.DataFrame(
        {
            "name": names.to_numpy(object),
            "image": resolve_images(source, names, index),
            "verdict": read_verdicts(source, place, {"uncertain": options.uncertain, "empty": options.empty}, notes),
            "voter": voters,
            "patient": patients.read_patients(frame, patient) if patient else "",
            "private": bool(patient and patients.is_identifying(patient)),
            "split": read_splits(frame, split) if split else stated_by_title,
        },
        index=[f"{row} of {source.title}" for row in frame.index] if pooled else frame.index,
    )
    rows.attrs = frame.attrs
    chosen = {"images": image, "labels": ", ".join(place.columns), "patients": patient, "split": split}
    if frame.attrs.get("unit") != "file":
        notes.append("columns: " + ", ".join(f"{role} from {name!r}" for role, name in chosen.items() if name))

    used = {image, patient, split, reader, *place.columns, *columns_named(frame, layout.omit)}
    private = [column for column in frame.columns if column not in used and patients.is_identifying(column)]
    for column in [column for column in private if "accession" in fold(column)]:  # it tells exams apart
        masked = patients.pseudonyms(frame[column], rows["image"])
        frame = frame.assign(**{column: frame[column].mask(frame[column] != "", masked)})
        private.remove(column)
    if private:
        notes.append(f"left out columns that identify a person: {listing(private)}")
    return rows, frame[[column for column in frame.columns if column not in used and column not in private]]


def pool(parts: Sequence[tuple[pd.DataFrame, pd.DataFrame]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Stack the tables, with one spelling for each of their other columns."""
    spelling = {name: f"{name} (table)" for name in PREDICTION_COLUMNS}
    others = [frame.rename(columns=lambda name: spelling.setdefault(fold(name), name)) for _, frame in parts]
    others = [frame.loc[:, ~frame.columns.duplicated()] for frame in others]
    rows = pd.concat([frame for frame, _ in parts])
    rows.attrs = parts[0][0].attrs | {"source": listing([source_of(frame) for frame, _ in parts], " and ")}
    return rows, pd.concat(others, ignore_index=True).fillna("") if len(others) > 1 else others[0]
