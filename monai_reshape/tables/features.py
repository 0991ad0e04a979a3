"""From tables of numbers to a matrix of features, with each row's id, label, patient and split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, listing
from monai_reshape.run_files import PREDICTION_COLUMNS
from monai_reshape.tables import patients
from monai_reshape.tables.array_files import ARRAY_LABELS
from monai_reshape.tables.cells import fold
from monai_reshape.tables.columns import columns_named, find_column, is_off, is_stated, rows_of, source_of
from monai_reshape.tables.feature_columns import choose_features, named_features, note_missing
from monai_reshape.tables.label_values import Verdict
from monai_reshape.tables.leaks import names_an_id
from monai_reshape.tables.number_columns import holds_floats, with_text
from monai_reshape.tables.number_tables import read_number_table
from monai_reshape.tables.row_filter import keep_rows
from monai_reshape.tables.sources import Source
from monai_reshape.tables.split_names import find_split_column, read_splits, split_in_title
from monai_reshape.tables.targets import TargetColumns, locate_targets, read_verdicts

_RESERVED = (*PREDICTION_COLUMNS, "fingerprint")


@dataclass
class FeatureTable:
    """What `load_features` found.

    Attributes:
        rows: ``image`` (the row's id), then ``label``, ``patient`` and ``split`` where they are known, then the
            columns asked for as ``subgroups``.
        values: the features, as (rows, columns) float32, with NaN for a missing value.
        columns: their names.
        notes: how the table was read.
        notices: what a reader of the results must know.
        named_patients: whether ``patient`` holds the table's own ids, and not pseudonyms.
    """

    rows: pd.DataFrame
    values: np.ndarray
    columns: list[str]
    notes: list[str]
    notices: list[str]
    named_patients: bool


def load_features(
    tables: Sequence[str | Path] | pd.DataFrame,
    target: Sequence[str] = (),
    *,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    split_column: str | None = None,
    subgroups: Sequence[str] | None = None,
    where: str | None = None,
    uncertain: str | None = None,
    empty: str | None = None,
) -> FeatureTable:
    """Read tables with a row for each case.

    Args:
        tables: CSV, TSV, gzipped CSV, xlsx or ``.npz`` files with the same columns, or a frame. Names such as
            ``train.csv`` and ``test.csv`` state a split.
        target: What is positive: the name of a 0/1 column or a value of the label column. Empty for unlabelled rows.
        features: The columns to use, in this order. By default every numeric column without another role, but for ids
            and those that give the target away.
        exclude: Further columns not to use.
        id_column: The column that names the rows, or ``"none"`` for row numbers.
        label_column: This, `patient_column`, `split_column`, `where`, `uncertain` and `empty` are `load_manifest`'s.
        subgroups: Columns to keep as text beside the labels.

    Raises:
        InputError: Something is wrong or unclear. The message names the rows and the mend.

    Example:
        >>> frame = pd.DataFrame({"id": [7, 8], "age": [61, 45], "site": ["a", "b"], "Sepsis": [1, 0]})
        >>> table = load_features(frame, ["Sepsis"])
        >>> table.columns, table.rows["label"].tolist()
        (['age'], [True, False])
    """
    notes: list[str] = []
    frame = _stacked(tables, is_off(split_column))
    filtered = [condition.partition("=")[0].rstrip("! ") for condition in (where or "").split(";")]
    given = [id_column, label_column, patient_column, split_column, *target, *filtered, *(subgroups or ())]
    names = frame.iloc[:0]
    frame = with_text(frame, [*columns_named(names, filter(None, given)), *patients.patient_id_columns(names)])
    source = Source(frame, Path(), Path(source_of(frame)).name)
    if where:
        keep_rows([source], where, notes)
    frame = source.frame
    texts = source.frame = frame.loc[:, ~holds_floats(frame)]

    place = _locate(frame, texts, target, label_column) if target else TargetColumns()
    verdicts = read_verdicts(source, place, {"uncertain": uncertain, "empty": empty}, notes)
    if (dropped := verdicts == Verdict.DROPPED).all():
        raise InputError(f"{source_of(frame)}: every row was dropped; check uncertain and empty")
    if dropped.any():
        frame, texts, verdicts = frame[~dropped], texts[~dropped], verdicts[~dropped]
    patient = None if is_off(patient_column) else patients.find_patient_column(texts, patient_column)
    split = None if is_off(split_column) or not target else find_split_column(texts, split_column)
    named_by = _id_column(texts, id_column, patient)
    roles = {"ids": named_by, "labels": ", ".join(place.columns), "patients": patient, "split": split}
    if chosen := [f"{role} from {name!r}" for role, name in roles.items() if name]:
        notes.append("columns: " + ", ".join(chosen))

    labels = verdicts == Verdict.POSITIVE
    rows = _describe(texts, named_by, patient, split, notes)
    named_patients = "patient" in rows
    if named_patients and (patients.is_identifying(str(patient)) or patients.looks_like_names(rows["patient"])):
        rows["patient"], named_patients = patients.pseudonyms(rows["patient"], rows["image"]), False
        notes.append(patients.PSEUDONYMS_NOTE)
    if target:
        rows.insert(1, "label", labels)
    for name in subgroups or ():
        column = str(find_column(texts, [], name, "subgroups"))
        rows[f"{column} (table)" if fold(column) in _RESERVED else column] = texts[column].to_numpy(object)

    notices: list[str] = []
    excluded = [find_column(names, [], name, "exclude") for name in exclude or ()]
    if features:
        columns, values = named_features(frame, features, place.columns, excluded)
    else:
        taken = {named_by, patient, split, *place.columns, *excluded, *frame.attrs.get("beside", ())}
        taken |= {*patients.patient_id_columns(names), *columns_named(names, ["split"])}
        columns, values = choose_features(frame, taken, labels, notes, notices)
    note_missing(frame, columns, values, notices)
    return FeatureTable(rows, values, columns, notes, notices, named_patients)


def _stacked(tables: Sequence[str | Path] | pd.DataFrame, ignore_split: bool) -> pd.DataFrame:
    if isinstance(tables, pd.DataFrame):
        others = tables.columns[~holds_floats(tables)]
        return tables.assign(**{name: tables[name].astype(str).astype(object).fillna("") for name in others})
    paths = [Path(path).expanduser() for path in tables]
    frames = [read_number_table(path) for path in paths]
    for frame in frames:
        if frame.empty:
            raise InputError(f"{source_of(frame)} has no rows below its header")
        if unshared := sorted(set(frame.columns) ^ set(frames[0].columns)):
            raise InputError(f"{source_of(frames[0])} and {source_of(frame)} do not both have {listing(unshared)}")
    if len(frames) == 1:
        return frames[0]
    titles = [path.name for path in paths]
    titles = titles if len(set(titles)) == len(titles) else [f"{path.parent.name}/{path.name}" for path in paths]
    texts = {name for frame in frames for name in frame.columns[~holds_floats(frame)]}
    stacked = pd.concat([with_text(frame, texts) for frame in frames], ignore_index=True)
    stacked.index = pd.Index(
        [f"{row} of {name}" for name, part in zip(titles, frames, strict=True) for row in part.index]
    )
    stacked.attrs = frames[0].attrs | {"source": listing(paths, " and ")}
    splits = [split_in_title(title) for title in titles]
    if any(splits) and not ignore_split and not columns_named(stacked, ["split"]):
        stacked["split"] = pd.Series(np.repeat(splits, list(map(len, frames))), stacked.index, dtype=object)
    return stacked


def _locate(frame: pd.DataFrame, texts: pd.DataFrame, target: Sequence[str], label_column: str | None) -> TargetColumns:
    if frame.attrs.get("arrays") and ARRAY_LABELS in texts and not columns_named(texts, target):
        label_column = label_column or ARRAY_LABELS
    # One column of floats stands for all, or a lone text column would be taken for the labels.
    stand_in = dict.fromkeys(frame.columns[holds_floats(frame)][:1], "")
    try:
        return locate_targets([Source(texts.assign(**stand_in), Path())], target, label_column)[0]
    except InputError as error:
        hint = "; for 0/1 labels in an .npz file, the target is y" * (label_column == ARRAY_LABELS)
        raise InputError(f"{error}{hint}") from None


def _id_column(texts: pd.DataFrame, given: str | None, patient: str | None) -> str | None:
    """Return the column that gives every row a name of its own, and identifies nobody."""
    if is_off(given):
        return None
    column = find_column(texts, [], given, "id_column") if given else None
    usual = [name for name in texts.columns if names_an_id(name) or name == patient]
    for name in [column] if column else usual:
        unfit = (texts[name].duplicated() | (texts[name] == "")).to_numpy()
        if column and unfit.any():
            raise InputError(
                f"{rows_of(texts, unfit)}: the id in {name!r} is empty or repeated; choose another id_column"
            )
        if not (unfit.any() or patients.is_identifying(name) or patients.looks_like_names(texts[name])):
            return name
    if column:
        raise InputError(f"{column!r} identifies people, and ids are written to the results; choose another id_column")
    return None


def _describe(
    texts: pd.DataFrame, named_by: str | None, patient: str | None, split: str | None, notes: list[str]
) -> pd.DataFrame:
    ids = texts[named_by].to_numpy(object) if named_by else [f"row {number}" for number in texts.index]
    rows = pd.DataFrame({"image": ids}, dtype=object)
    for role, column, read in (("patient", patient, patients.read_patients), ("split", split, read_splits)):
        if column and is_stated(texts, cells := read(texts, column), role):
            rows[role] = cells
    if "patient" in rows:
        rows["patient"] = patients.unify_spellings(rows["patient"], notes)
    return rows.drop(columns="split") if "split" in rows and (rows["split"] == "train").all() else rows
