"""From rows of marks to readings, with the checks that tables and workbooks share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monai_reshape.errors import InputError, listing
from monai_reshape.stats.detection.axes import canonical
from monai_reshape.stats.detection.matched import UNMARKED, MatchedMarks
from monai_reshape.tables.columns import rows_of, source_of

Readings = tuple[dict[tuple[str, str], MatchedMarks], Literal["ROC", "FROC"]]


@dataclass(frozen=True)
class Truth:
    """The names of the cases, and for each lesion its case's number, its name and its weight."""

    source: str
    cases: pd.Index
    lesion_cases: NDArray[np.intp]
    lesion_names: NDArray
    weights: NDArray[np.float64]


def _ordered(names: Iterable[str]) -> list[str]:
    """Sort with numbers in their order, so that a result does not depend on the order of the rows."""
    return sorted(set(names), key=lambda name: (re.sub(r"\d+", lambda run: run[0].zfill(20), name.casefold()), name))


def refuse(marks: pd.DataFrame, message: str) -> None:
    """Raise if there are any such `marks`, naming those of the first one's file or sheet."""
    if len(marks):
        marks.attrs["source"] = marks["source"].iloc[0]
        raise InputError(f"{rows_of(marks, marks['source'].to_numpy() == source_of(marks))}: {message}")


def assemble(
    truth: Truth, marks: pd.DataFrame, source: str, paradigm: str | None, declared: Iterable[tuple[str, str]] = ()
) -> Readings:
    """Group marks by modality and reader. `declared` names readings that took place even if they hold no mark."""
    for column in ("modality", "reader"):  # a slip of the shift key must not split one reader into two
        spellings = {name.casefold(): name for name in reversed(marks[column].value_counts().index)}
        marks[column] = marks[column].map({name: spellings[name.casefold()] for name in marks[column].unique()})
    present = {*marks[["modality", "reader"]].drop_duplicates().itertuples(index=False, name=None), *declared}
    if not present:
        raise InputError(f"{source} holds no ratings")
    marks = marks[marks["rating"].notna()]
    is_roc = canonical(paradigm, ("ROC", "FROC"), "paradigm") == "ROC" if paradigm else _like_roc(truth, marks, present)
    hint = "" if paradigm else "; if the readers marked only what they found, state the paradigm as FROC"
    if is_roc:
        again = marks.duplicated(["modality", "reader", "case"])
        refuse(marks[again], f"the reader has rated this case already, and an ROC study has one rating a case{hint}")
        astray = (marks["lesion"] < 0) & np.isin(marks["case"], truth.lesion_cases)
        refuse(marks[astray], f"in an ROC study the rating of a diseased case must name its lesion{hint}")
    again = (marks["lesion"] >= 0) & marks.duplicated(["modality", "reader", "lesion"])
    refuse(marks[again], "the reader has rated this lesion already; keep the highest rating")
    if not is_roc and (marks["lesion"] < 0).all():
        raise InputError(f"{source}: no mark lies on a lesion; give each true mark its lesion's number")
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
