"""The split that a table, a file name or a folder states."""

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, listing
from monai_reshape.tables.cells import words
from monai_reshape.tables.columns import columns_named, find_column, map_distinct, rows_of, source_of

_SPELLINGS = {
    "train": ("train", "training", "trainval", "trainvalid", "trainvalidation"),
    "validation": ("val", "valid", "validate", "validation", "dev", "tune", "tuning"),
    "calibration": ("cal", "calib", "calibrate", "calibration"),
    "test": ("test", "testing", "holdout", "heldout"),
}
SPLIT_NAMES = tuple(_SPELLINGS)
_SPLITS = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}
_COLUMNS = ("split", "splits", "data_split", "dataset_split", "train_test", "train/test", "train_val_test")
_MAYBE_COLUMNS = ("set", "subset", "partition", "dataset", "phase", "usage", "fold", "group", "cohort", "mode")
_FLAG_COLUMNS = ("is_train", "is_training", "is_val", "is_valid", "is_validation", "is_test")


def split_named(text: str) -> str:
    """Return the split that `text` spells, or ``""``.

    >>> split_named("Validate"), split_named("train_val"), split_named("Test set"), split_named("testis")
    ('validation', 'train', 'test', '')
    """
    return _SPLITS.get("".join(words(text)).removesuffix("set"), "")


def split_in_title(title: str) -> str:
    """Return the split in a name such as ``mass_case_description_test_set.csv``, or ``""``."""
    found = {split_named(word) for word in words(title)} - {""}
    if found == {"train", "validation"}:
        return "train"
    return found.pop() if len(found) == 1 else ""


def find_split_column(frame: pd.DataFrame, given: str | None) -> str | None:
    """Return the column that states the split; one without a usual name must show it by its values."""
    vague = [column for column in columns_named(frame, _MAYBE_COLUMNS) if any(map(split_named, frame[column].unique()))]
    usual = columns_named(frame, _COLUMNS) or vague or [name for name in frame if _holds_only_splits(frame[name])]
    if not (usual or given) and (flags := columns_named(frame, _FLAG_COLUMNS)):
        raise InputError(
            f"{source_of(frame)}: {flags[0]!r} may state a split; add a column 'split' with train, validation or test, "
            "or set split_column to none for a new split"
        )
    return find_column(frame, usual, given, "split_column", required=False)


def _holds_only_splits(column: pd.Series) -> bool:
    texts = set(column.unique()) - {""}
    return all(map(split_named, texts)) and len(set(map(split_named, texts))) > 1


def read_splits(frame: pd.DataFrame, column: str) -> np.ndarray:
    """Return train, validation, calibration or test for each row, and ``""`` for an empty cell."""
    splits = map_distinct(frame[column], split_named)
    unknown = (splits == "") & (frame[column] != "").to_numpy()
    if unknown.any():
        found = listing([repr(text) for text in frame[column][unknown].unique()])
        raise InputError(
            f"{rows_of(frame, unknown)}: {column!r} has {found}, not {', '.join(_SPELLINGS)}; "
            "correct it, or set split_column to none for a new split"
        )
    return splits
