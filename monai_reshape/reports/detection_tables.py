"""Tables of marks and of lesions: where their coordinates are, and which case each row belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monai_reshape.errors import InputError, did_you_mean, listing
from monai_reshape.tables import find_column, parse_numbers, read_table
from monai_reshape.tables.cells import fold
from monai_reshape.tables.columns import rows_of, source_of
from monai_reshape.tables.layouts import recognise

IMAGE = ("image", "image_id", "image_index", "case", "case_id", "seriesuid", "file", "filename", "path", "refnum")
FINDING = ("finding", "finding_label", "class", "class_name")
SCORE = ("score", "probability", "confidence", "rating")
# For each way to state a position, the usual headers of each axis. The bracketed ones are NIH's.
LOW = [(f"{axis}min", f"{axis}1") for axis in "xyz"]
HIGH = [(f"{axis}max", f"{axis}2") for axis in "xyz"]
POINT = [(axis, f"coord{axis}", f"bbox [{axis}") for axis in "xyz"]
SIZE = [("width", "w"), ("height", "h", "h]"), ("depth", "d")]
MIAS_HEIGHT = 1024  # that set counts y from the bottom
_SUFFIX = re.compile(r"\.(png|jpe?g|tiff?|bmp|pgm|dcm|dicom|mhd|nii|nii\.gz)$", re.IGNORECASE)


@dataclass(frozen=True)
class Positions:
    """The rows of a table that state a position, with their images and their points or boxes (low and high corner)."""

    table: pd.DataFrame
    images: NDArray
    points: NDArray[np.float64]
    boxes: NDArray[np.float64] | None

    def __getitem__(self, rows: NDArray) -> "Positions":
        boxes = None if self.boxes is None else self.boxes[rows]
        return Positions(self.table.iloc[rows], self.images[rows], self.points[rows], boxes)

    def radii(self) -> NDArray[np.float64] | None:
        """The table's radii or half its diameters, if it has either."""
        for names, share in ((("radius", "radius_mm"), 1), (("diameter", "diameter_mm"), 0.5)):
            if column := find_column(self.table, names, required=False):
                return parse_numbers(self.table, column) * share
        return None


def image_names(table: pd.DataFrame) -> NDArray:
    """Return the column that names each row's image or scan."""
    # In the RSNA pneumonia table, which has no other name, patientId is the image.
    column = find_column(table, IMAGE, required=False) or find_column(table, ("image", "patient_id"))
    names = table[column].to_numpy()
    if (names == "").any():
        raise InputError(f"{rows_of(table, names == '')}: {column!r} is empty; every row needs its image")
    return names


def _coordinates(table: pd.DataFrame, headers: Sequence[tuple[str, ...]], axes: int | None = None) -> NDArray | None:
    """A column for each axis, or None if the table has no such columns and `axes` does not demand them."""
    if axes is None:
        if not find_column(table, headers[0], required=False):
            return None
        axes = 3 if find_column(table, headers[2], required=False) else 2
    columns = [str(find_column(table, names)) for names in headers[:axes]]
    return np.column_stack([parse_numbers(table, column, allow_empty=True) for column in columns])


def read_positions(path: str | Path, scored: bool = False) -> Positions:
    """Read boxes or points. A row without coordinates, which is how tables list a normal image, is passed over."""
    return positions_in(read_table(path), scored)


def positions_in(table: pd.DataFrame, scored: bool = False) -> Positions:
    """Like `read_positions`, for a table that has been read."""
    images, high = image_names(table), None
    if (low := _coordinates(table, LOW)) is not None:
        high = _coordinates(table, HIGH, low.shape[1])
    elif (low := _coordinates(table, POINT)) is None:
        raise InputError(
            f"{source_of(table)} needs the columns x, y (and z); or x, y, width, height; or xmin, ymin, xmax, ymax; "
            f"it has {listing(list(table))}"
        )
    elif find_column(table, SIZE[0], required=False):
        high = low + _coordinates(table, SIZE, low.shape[1])
    if recognise(table.columns).name == "mini-MIAS":
        low[:, 1] = MIAS_HEIGHT - low[:, 1]
    stated = low if high is None else np.hstack([low, high])
    empty = np.isnan(stated)
    if (partial := empty.any(axis=1) & ~empty.all(axis=1)).any():
        raise InputError(f"{rows_of(table, partial)}: a coordinate is missing; fill in all of them, or none")
    score = find_column(table, SCORE) if scored else None
    if score and (lost := empty[:, 0] & (np.nan_to_num(parse_numbers(table, score, allow_empty=True)) != 0)).any():
        raise InputError(f"{rows_of(table, lost)}: the mark has a score but no position; add it, or remove the row")
    if high is None:
        return Positions(table, images, low, None)[~empty[:, 0]]
    if (inverted := np.sum(high < low, axis=1) > 0).any():
        raise InputError(f"{rows_of(table, inverted)}: the box ends before it starts; swap its corners")
    return Positions(table, images, (low + high) / 2, stated)[~empty[:, 0]]


def of_findings(positions: Positions, findings: Sequence[str] | None) -> Positions:
    """Keep the rows of the chosen findings. A table of several findings is never pooled unasked."""
    column = find_column(positions.table, FINDING, required=False)
    if column is None:
        return positions
    present = sorted(set(positions.table[column]))
    if not findings:
        if len(set(map(fold, present))) > 1:
            raise InputError(
                f"{source_of(positions.table)} holds several findings ({listing(present)}); choose with --findings"
            )
        return positions
    for finding in findings if present else ():
        if fold(finding) not in map(fold, present):
            hint = did_you_mean(finding, present)
            raise InputError(f"{source_of(positions.table)} has no finding {finding!r}, only {listing(present)}{hint}")
    return positions[positions.table[column].map(fold).isin([fold(finding) for finding in findings]).to_numpy()]


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in _SUFFIX.sub("", name).replace("\\", "/").split("/") if part not in ("", "."))


def case_numbers(positions: Positions, cases: Sequence[str]) -> NDArray[np.intp]:
    """Return each row's place among `cases`, or -1. Names may differ in image suffix and in leading folders."""
    exact = {case: place for place, case in enumerate(cases)}
    codes, names = pd.factorize(positions.images)
    endings, wholes = defaultdict(set), defaultdict(set)
    for case, place in exact.items() if not exact.keys() >= set(names) else ():
        parts = _parts(case)
        wholes[parts].add(place)
        for start in range(len(parts)):
            endings[parts[start:]].add(place)

    def number(name: str) -> int:
        if name in exact:
            return exact[name]
        parts = _parts(name)
        fits = (found for start in range(len(parts)) if (found := (wholes if start else endings).get(parts[start:])))
        places = wholes.get(parts) or next(fits, {-1})
        if len(places) > 1:
            rows, meant = (
                rows_of(positions.table, positions.images == name),
                listing([cases[at] for at in sorted(places)]),
            )
            raise InputError(f"{rows}: {name!r} could be any of {meant}; write its folder too")
        return min(places)

    return np.array([number(name) for name in names], dtype=np.intp)[codes]
