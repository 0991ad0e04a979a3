"""Reading a large table that is mostly numbers, from text, a workbook or NumPy's ``.npz``.

The frames are those of `read_table`, except that a column of measurements may already hold floats.
"""

import warnings
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, listing
from monai_reshape.tables.cells import NUMBER, as_binary, as_number, clean_cell, fold, is_missing
from monai_reshape.tables.columns import map_distinct, parse_numbers, refuse_cells, source_of
from monai_reshape.tables.reading import SAMPLE_ROWS, read_table, read_text

ARRAY_LABELS = "y"
LARGE_BYTES = 2**20
MAX_CELLS = 2**29
_EMPTY = ["", "NA", "NaN", "nan", "N/A", "#N/A", "null", "NULL"]


def read_number_table(path: Path) -> pd.DataFrame:
    """Read what `read_table` reads, and ``.npz`` files; a large and regular text file is read many times faster."""
    if path.suffix.lower() == ".npz" and path.is_file():
        return _read_arrays(path)
    is_text = path.suffix.lower() in (".csv", ".tsv", ".txt", ".gz") and path.is_file()
    frame = _read_regular(path) if is_text and path.stat().st_size > LARGE_BYTES else None
    frame = read_table(path) if frame is None else frame
    if all(NUMBER.fullmatch(name.rstrip("_")) for name in frame.columns):
        raise InputError(f"{path} has no header; add a first row that names the columns")
    return frame


def holds_floats(frame: pd.DataFrame) -> np.ndarray:
    """Return the mask of the columns that were read as numbers, and not as text."""
    return np.array([dtype.kind == "f" for dtype in frame.dtypes], dtype=bool)


def with_text(frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Return `frame` with these columns as text."""
    floats = [name for name in columns if frame[name].dtype.kind == "f"]
    return frame.assign(**{name: _texts(frame[name].to_numpy(), frame.index) for name in floats}) if floats else frame


def is_numeric(column: pd.Series) -> bool:
    """Say whether most cells of a text column are numbers, or yes and no; the others count as mistakes."""
    stated = column.iloc[:: len(column) // 1000 + 1].value_counts().to_dict()
    stated = {cell: rows for cell, rows in stated.items() if not is_missing(cell)} or {"0": 1}
    with_digits = sum(rows for cell, rows in stated.items() if _starts_as_number(cell))
    return 2 * with_digits > sum(stated.values()) or all(as_binary(cell) is not None for cell in stated)


def _starts_as_number(cell: str) -> bool:
    """True also of ``1,234.50``, ``5%`` and ``$3``, which deserve an error more than being passed over."""
    bare = cell.strip("<>$€£% ")
    return as_number(bare) is not None or as_number(bare.replace(",", "").replace(".", "").replace(" ", "")) is not None


def as_matrix(frame: pd.DataFrame) -> np.ndarray:
    """Return all columns as float32: NaN for an empty cell, and 1 and 0 for yes and no."""
    values, floats = np.empty(frame.shape, np.float32), holds_floats(frame)
    with np.errstate(over="ignore"):
        values[:, floats] = frame.loc[:, floats].to_numpy(np.float32)
        for at in np.flatnonzero(~floats):
            values[:, at] = _numbers(frame, frame.columns[at])
    for at in np.flatnonzero(np.isinf(values).any(0)):
        name = frame.columns[at]
        refuse_cells(with_text(frame, [name]), name, np.isinf(values[:, at]), "a finite number below 3e38")
    return values


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    codes, cells = pd.factorize(frame[name])
    if all(is_missing(cell) or as_binary(cell) is not None for cell in cells):
        return np.array([as_binary(cell) for cell in cells], dtype=float)[codes]
    try:
        distinct = pd.DataFrame({name: cells})
        distinct.attrs = frame.attrs
        return parse_numbers(distinct, name, allow_empty=True)[codes]
    except InputError:
        return parse_numbers(frame, name, allow_empty=True)  # the same error, with the table's row numbers


def _texts(values: np.ndarray, index: pd.Index) -> pd.Series:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    texts = ["" if pd.isna(value) else str(value).removesuffix(".0") for value in distinct]
    return pd.Series(np.array(texts, dtype=object)[codes], index, dtype=object)


def _read_regular(path: Path) -> pd.DataFrame | None:
    """Parse with pandas, or return None at any sign of what only `read_table` reads rightly or explains well."""
    content = read_text(path).encode()
    sample = content[:LARGE_BYTES]
    separator = max(",;\t", key=lambda mark: sample.partition(b"\n")[0].count(mark.encode()))
    decimal = "," if separator == ";" and b"." not in sample.partition(b"\n")[2] else "."

    def parse(**options: Any) -> pd.DataFrame:
        layout = {"sep": separator, "decimal": decimal, "index_col": False, "skip_blank_lines": False}
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):  # rows longer than the header
            return pd.read_csv(BytesIO(content), **layout, **options)

    try:
        head, header = parse(nrows=SAMPLE_ROWS), parse(header=None, nrows=1, dtype=object, na_filter=False).iloc[0]
        # Whole numbers may be ids or labels, which must stay as they are spelled.
        floats = [name for name in head if head[name].dtype.kind == "f" and (head[name] % 1 > 0).any()]
        kinds = {name: np.float64 if name in floats else object for name in head}
        frame = parse(dtype=kinds, keep_default_na=False, na_values=dict.fromkeys(floats, _EMPTY))
    except (ValueError, pd.errors.ParserWarning):
        return None
    names = [" ".join(clean_cell(name).split()) or f"column {at}" for at, name in enumerate(header, start=1)]
    texts = {name: map_distinct(frame[name].fillna(""), clean_cell) for name in frame if name not in floats}
    if len(set(names)) < len(names) or head.select_dtypes("number").shape[1] * 2 <= len(names):
        return None
    if any("\n" in "".join(cells) or (cells == name).any() for name, cells in texts.items()):
        return None
    frame = frame.assign(**{name: pd.Series(cells, dtype=object) for name, cells in texts.items()})
    filled = np.any([*(cells != "" for cells in texts.values()), frame[floats].notna().any(axis=1)], axis=0)
    frame = frame.set_axis(names, axis=1).set_axis(frame.index + 2)[filled]
    if any(fold(str(cell)).startswith(("total", "grandtotal", "sum")) for cell in frame.iloc[-1]):
        return None
    frame.attrs = {"source": str(path), "separator": separator}
    return frame


def _read_arrays(path: Path) -> pd.DataFrame:
    arrays = _load_arrays(path)
    if splits := [name for name in ("train", "val", "test") if {f"{name}_images", f"{name}_labels"} <= arrays.keys()]:
        arrays = _stack_medmnist(path, arrays, splits)
    values, given = arrays.pop("X" if "X" in arrays else "x", None), arrays.pop("columns", None)
    if values is None or values.ndim < 2 or values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"{path} needs an array X of numbers, one row or image for each case, and the labels as y")
    values = values.reshape(len(values), -1)
    names = [f"x{at}" for at in range(values.shape[1])] if given is None else given.astype(str).ravel().tolist()
    if not values.shape[1] == len(names) == len(set(names) - arrays.keys()):
        raise InputError(f"{path}: columns must give a name of its own to each of the {values.shape[1]} columns of X")
    frame = pd.DataFrame(values.astype(np.result_type(values, np.float32), copy=False), columns=names, copy=False)
    frame.attrs = {"source": str(path), "arrays": True}
    for name, array in arrays.items():
        if array.shape[:1] == (array.size,) == (len(frame),):
            frame[name] = _texts(array.astype(str).ravel() if array.dtype.kind == "S" else array.ravel(), frame.index)
        elif name == ARRAY_LABELS:
            raise InputError(
                f"{source_of(frame)}: y must hold one label for each of the {len(frame):,} rows of X, "
                f"but has the shape {array.shape}"
            )
    frame.attrs["beside"] = list(frame.columns[len(names) :])
    return frame


def _stack_medmnist(path: Path, arrays: Mapping[str, np.ndarray], splits: list[str]) -> dict[str, np.ndarray]:
    try:
        images, labels = ([arrays[f"{split}_{kind}"] for split in splits] for kind in ("images", "labels"))
        split = np.repeat(splits, [len(part) for part in images])
        return {"X": np.concatenate(images), ARRAY_LABELS: np.concatenate(labels), "split": split}
    except (TypeError, ValueError):
        raise InputError(f"{path}: the arrays of {listing(splits)} must have the same shape but for length") from None


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            too_large = sum(member.file_size for member in archive.infolist()) > 4 * MAX_CELLS
        with np.load(path, allow_pickle=False) as stored:
            arrays = {} if too_large else {name: np.asarray(stored[name]) for name in stored}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are never loaded; save text with .astype(str), "
                "and numbers with .astype(float)"
            ) from None
        raise InputError(f"{path} cannot be read as an .npz file; write it again with numpy.savez") from None
    if too_large or sum(array.size for array in arrays.values()) > MAX_CELLS:
        raise InputError(f"{path} holds more than {MAX_CELLS:,} numbers, or 2 GiB; keep fewer rows or columns")
    return arrays
