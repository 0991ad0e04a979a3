"""What the commands take from a run folder, without the libraries that training needs."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from monai_reshape import stats, tables
from monai_reshape.cli.options import OPERATING_POINT_FILE
from monai_reshape.cli.scores import BREASTS_FILE, PREDICTIONS_FILE, table_path
from monai_reshape.errors import InputError
from monai_reshape.stats.rescored import read_point


def run_folder(path: Path) -> Path | None:
    """Return the run folder that `path` is, or whose predictions it is."""
    table = table_path(path)
    ours = table.name in (PREDICTIONS_FILE, BREASTS_FILE)
    return table.parent if ours and (table.parent / OPERATING_POINT_FILE).is_file() else None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except ValueError:
        stored = None
    if not isinstance(stored, dict):
        raise InputError(f"{path} is damaged; restore the file that training wrote")
    return stored


def read_operating_point(path: Path) -> stats.OperatingPoint:
    """Read an `operating_point.json`, or that of a run folder."""
    path = path / OPERATING_POINT_FILE if path.is_dir() else path
    return read_point(_read_json(path), path)


def run_description(path: Path) -> tuple[str | None, list[str]]:
    """Return what a run called positive and the notices of its report, such as that its images are synthetic."""
    folder = run_folder(path)
    stored = _read_json(folder / "metrics.json") if folder and (folder / "metrics.json").is_file() else {}
    return stored.get("positive"), list(stored.get("notices", ()))


def run_splits(path: Path) -> pd.DataFrame | None:
    """Return every image of a run, training included, with labels where the run kept them."""
    folder = run_folder(path)
    if folder is None or not (folder / "splits.csv").is_file():
        return None
    splits = tables.read_table(folder / "splits.csv")
    if "label" not in splits and "image" in splits and (folder / "images.csv").is_file():
        splits = splits.join(tables.read_table(folder / "images.csv").set_index("image").get(["label"]), on="image")
    return splits.assign(label=tables.parse_binary(splits, "label")) if "label" in splits else splits
