"""Reading NumPy's ``.npz`` as a table of numbers."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, listing
from monai_reshape.tables.columns import source_of
from monai_reshape.tables.number_columns import as_texts

ARRAY_LABELS = "y"
MAX_CELLS = 2**29


def read_arrays(path: Path) -> pd.DataFrame:
    """Read ``X`` with its ``columns``, and each array beside it with a value a row; or a MedMNIST file."""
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
            frame[name] = as_texts(array.astype(str).ravel() if array.dtype.kind == "S" else array.ravel(), frame.index)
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
