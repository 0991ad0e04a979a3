"""Reader studies from tidy tables, and the checks that every source of readings goes through."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monai_reshape.errors import InputError, listing
from monai_reshape.stats.detection.axes import canonical
from monai_reshape.stats.detection.matched import UNMARKED, MatchedMarks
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

Readings = tuple[dict[tuple[str, str], MatchedMarks], Literal["ROC", "FROC"]]


@dataclass(frozen=True)
class Truth:
    """The names of the cases, and for each lesion its case's number, its name and its weight."""

    source: str
    cases: pd.Index
    lesion_cases: NDArray[np.intp]
    lesion_names: NDArray
    weights: NDArray[np.float64]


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
        _refuse(marks[clash], f"{label_column!r} disagrees with {truth.source}")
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
    return np.array([re.sub(r"^(\d+)[.,]0+$", r"\1", text) for text in texts], dtype=object)[codes]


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


def _ordered(names: Iterable[str]) -> list[str]:
    """Sort with numbers in their order, so that a result does not depend on the order of the rows."""
    return sorted(set(names), key=lambda name: (re.sub(r"\d+", lambda run: run[0].zfill(20), name.casefold()), name))


def _refuse(marks: pd.DataFrame, message: str) -> None:
    """Raise if there are any such `marks`, naming those of the first one's file or sheet."""
    if len(marks):
        marks.attrs["source"] = marks["source"].iloc[0]
        raise InputError(f"{rows_of(marks, marks['source'].to_numpy() == source_of(marks))}: {message}")


def assemble(
    truth: Truth, marks: pd.DataFrame, source: str, paradigm: str | None, declared: Iterable[tuple[str, str]] = ()
) -> Readings:
    """Group marks by modality and reader. `declared` names readings that took place even if they hold no mark."""
    present = {*marks[["modality", "reader"]].drop_duplicates().itertuples(index=False, name=None), *declared}
    if not present:
        raise InputError(f"{source} holds no ratings")
    marks = marks[marks["rating"].notna()]
    is_roc = canonical(paradigm, ("ROC", "FROC"), "paradigm") == "ROC" if paradigm else _like_roc(truth, marks, present)
    hint = "" if paradigm else "; if the readers marked only what they found, state the paradigm as FROC"
    if is_roc:
        again = marks.duplicated(["modality", "reader", "case"])
        _refuse(marks[again], f"the reader has rated this case already, and an ROC study has one rating a case{hint}")
        astray = (marks["lesion"] < 0) & np.isin(marks["case"], truth.lesion_cases)
        _refuse(marks[astray], f"in an ROC study the rating of a diseased case must name its lesion{hint}")
    again = (marks["lesion"] >= 0) & marks.duplicated(["modality", "reader", "lesion"])
    _refuse(marks[again], "the reader has rated this lesion already; keep the highest rating")
    rows = marks.groupby(["modality", "reader"]).indices
    cases, lesions, ratings = (marks[column].to_numpy() for column in ("case", "lesion", "rating"))
    readings = {}
    modalities, readers = map(_ordered, zip(*present, strict=True))
    for key in product(modalities, readers):
        if key not in present:
            continue
        own = rows.get(key, np.empty(0, np.intp))
        if is_roc and len(own) < len(truth.cases):
            raise InputError(
                f"{source}: reader {key[1]!r} has no rating in modality {key[0]!r} for case "
                f"{listing(list(truth.cases.delete(cases[own])))}; an ROC study needs every rating{hint}"
            )
        true, false = own[lesions[own] >= 0], own[lesions[own] < 0]
        scores = np.full(len(truth.lesion_cases), UNMARKED)
        scores[lesions[true]] = ratings[true]
        readings[key] = MatchedMarks(
            len(truth.cases), cases[false], ratings[false], truth.lesion_cases, scores, truth.weights
        )
    return readings, "ROC" if is_roc else "FROC"


def _like_roc(truth: Truth, marks: pd.DataFrame, readings: set) -> bool:
    """Whether the data look like one rating a case. Gaps or slips in such a study must not make it pass as FROC."""
    if len(np.unique(truth.lesion_cases)) < len(truth.lesion_cases):
        return False
    once = len(marks.drop_duplicates(["modality", "reader", "case"], keep=False))
    false = marks.loc[marks["lesion"] < 0, "case"]
    # Readers who mark what they find put some of their false marks on diseased cases, or two on one case.
    unlocalised = once == len(marks) and len(false) >= 20 and not np.isin(false, truth.lesion_cases).any()
    return unlocalised or once > 0.8 * len(readings) * len(truth.cases)
