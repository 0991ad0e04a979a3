"""Reading the tables of a reader study: the truth, and the marks."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monai_reshape.errors import InputError, listing
from monai_reshape.stats.readers.assembly import Readings, Truth, assemble, refuse
from monai_reshape.tables import find_column, parse_binary, parse_numbers, read_table
from monai_reshape.tables.cells import is_missing
from monai_reshape.tables.columns import rows_of, source_of

CASE = ("case", "case_id", "image", "image_id")
LESION = ("lesion", "lesion_id")
LABEL = ("label", "truth")
READER = ("reader", "reader_id")
MODALITY = ("modality", "modality_id", "treatment", "treatment_id")
RATING = ("rating", "score")
ONLY_MODALITY = "1"


def read_tidy(truth_path: str | Path, marks_path: str | Path | None, paradigm: str | None) -> Readings:
    """See `ReaderStudy.from_csv`."""
    truth_table = read_table(truth_path)
    table = truth_table if marks_path is None else read_table(marks_path)
    if marks_path is None and not (
        find_column(table, RATING, required=False) and find_column(table, LABEL, required=False)
    ):
        raise InputError(
            f"{source_of(table)}: a study in one table needs the columns reader, case, label and rating; otherwise "
            "give the table of the truth and then the table of the marks"
        )
    truth = read_truth(truth_table)
    lesion_column = find_column(table, LESION, required=False)
    if lesion_column is None and (paradigm or "ROC").upper() != "ROC":
        find_column(table, LESION)
    marks = read_marks(table, truth, str(find_column(table, RATING)), lesion_column)
    if lesion_column is None and (label_column := find_column(table, LABEL, required=False)):
        clash = parse_binary(table, label_column) != np.isin(marks["case"], truth.lesion_cases)
        refuse(marks[clash], f"{label_column!r} disagrees with {truth.source}")
    if lesion_column is None:  # one rating a case, which belongs to the case as a whole
        ill = np.unique(truth.lesion_cases)
        truth = Truth(truth.source, truth.cases, ill, np.ones(len(ill)), np.ones(len(ill)))
        marks["lesion"] = pd.Index(ill).get_indexer(marks["case"])
        paradigm = "ROC"
    return assemble(truth, marks, source_of(table), paradigm)


def names_in(table: pd.DataFrame, usual: tuple[str, ...]) -> NDArray:
    """Return a column of names, none of them empty. A spreadsheet's 3.0 is the name 3."""
    column = str(find_column(table, usual))
    names = _plain(table[column])
    if (names == "").any():
        raise InputError(f"{rows_of(table, names == '')}: {column!r} is empty; every row needs it")
    return names


def _plain(cells: pd.Series) -> NDArray:
    codes, texts = pd.factorize(cells)
    spaced = (" ".join(unicodedata.normalize("NFKC", text).split()) for text in texts)
    return np.array([re.sub(r"^(\d+)[.,]0+$", r"\1", text) for text in spaced], dtype=object)[codes]


def _lesion_names(table: pd.DataFrame, column: str) -> NDArray:
    """Lesion names, with "" where the cell says that there is none."""
    codes, names = pd.factorize(_plain(table[column]))
    return np.array(["" if name == "0" or is_missing(name) else name for name in names], dtype=object)[codes]


def read_truth(table: pd.DataFrame) -> Truth:
    """Read a table with a row for each lesion and each normal case, or one with a label for each case."""
    numbers, cases = pd.factorize(names_in(table, CASE))
    lesion_column, label_column = (find_column(table, names, required=False) for names in (LESION, LABEL))
    if lesion_column:
        names = _lesion_names(table, lesion_column)
        if label_column and (clash := parse_binary(table, label_column) != (names != "")).any():
            raise InputError(f"{rows_of(table, clash)}: {label_column!r} and {lesion_column!r} disagree")
    elif label_column:
        names = np.where(parse_binary(table, label_column), "1", "").astype(object)
    else:
        raise InputError(f"{source_of(table)} needs a column 'lesion' or 'label'; it has {listing(list(table))}")
    is_lesion = names != ""
    # A note or a total beside the table would otherwise count as a normal case that nobody marked.
    wordy = ~np.array([any(map(str.isdigit, case)) for case in cases], dtype=bool)[numbers]
    if len(table) > 12 and not wordy[1:-3].any() and (note := wordy & ~is_lesion).any():
        raise InputError(f"{rows_of(table, note)}: unlike the other cases it has no number; remove it if it is a note")
    if (clash := ~is_lesion & np.isin(numbers, numbers[is_lesion])).any():
        raise InputError(f"{rows_of(table, clash)}: the case is normal here but diseased in another row")
    again = is_lesion & pd.MultiIndex.from_arrays([numbers, names]).duplicated()
    if lesion_column and again.any():
        raise InputError(f"{rows_of(table, again)}: the case has this lesion already; give each its own number")
    is_lesion &= ~again
    if not is_lesion.any():
        raise InputError(f"{source_of(table)} has no diseased case")
    weights = _weights(table[is_lesion], numbers[is_lesion])
    return Truth(source_of(table), pd.Index(cases), numbers[is_lesion], names[is_lesion], weights)


def _weights(lesions: pd.DataFrame, cases: NDArray) -> NDArray[np.float64]:
    column = find_column(lesions, ("weight", "weights", "lesion_weight"), required=False)
    if column is None:
        return np.ones(len(cases))
    weights = np.nan_to_num(parse_numbers(lesions, column, allow_empty=True))
    totals = np.bincount(cases, weights)[cases]
    if (wrong := (weights < 0) | ((totals != 0) & (np.abs(totals - 1) > 0.01 + 1e-9))).any():
        raise InputError(
            f"{rows_of(lesions, wrong)}: a case's weights cannot be negative and must sum to 1, not "
            f"{totals[wrong][0]:g}; leave them all 0 or empty to weigh its lesions equally"
        )
    return np.where(totals == 0, 1, weights)


def read_marks(table: pd.DataFrame, truth: Truth, rating_column: str, lesion_column: str | None) -> pd.DataFrame:
    """Return `modality, reader, case, lesion, rating`, with cases and lesions numbered as in `truth`; -1 is no lesion.

    A row with neither lesion nor rating says that the reader read the case and marked nothing: its rating is NaN.
    """
    case_names = names_in(table, CASE)
    cases = truth.cases.get_indexer(case_names)
    if (cases < 0).any():
        unknown = listing(list(dict.fromkeys(case_names[cases < 0])))
        raise InputError(f"{rows_of(table, cases < 0)}: {truth.source} has no case {unknown}")
    ratings, lesions = parse_numbers(table, rating_column, allow_empty=True), np.full(len(table), -1)
    if lesion_column:
        names = _lesion_names(table, lesion_column)
        known = pd.MultiIndex.from_arrays([truth.lesion_cases, truth.lesion_names])
        lesions = known.get_indexer(pd.MultiIndex.from_arrays([cases, names]))
        if (unknown_lesions := (lesions < 0) & (names != "")).any():
            raise InputError(f"{rows_of(table, unknown_lesions)}: {truth.source} does not give the case this lesion")
    parse_numbers(table[lesions >= 0], rating_column)  # a mark on a lesion cannot lack its rating
    modalities = names_in(table, MODALITY) if find_column(table, MODALITY, required=False) else ONLY_MODALITY
    return pd.DataFrame(
        {
            "modality": modalities,
            "reader": names_in(table, READER),
            "case": cases,
            "lesion": lesions,
            "rating": ratings,
        },
        index=table.index,
    ).assign(source=source_of(table))
