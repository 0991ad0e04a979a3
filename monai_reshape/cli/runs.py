"""What the commands take from a run folder, without the libraries that training needs."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from monai_reshape import stats, tables
from monai_reshape.cli.scores import table_path
from monai_reshape.run_files import BREASTS, IMAGES, METRICS, OPERATING_POINT, PREDICTIONS, SPLITS, damaged
from monai_reshape.stats.rescored import read_point


def run_folder(path: Path) -> Path | None:
    """Return the run folder that `path` is, or whose predictions it is."""
    table = table_path(path)
    ours = table.name in (PREDICTIONS, BREASTS)
    return table.parent if ours and (table.parent / OPERATING_POINT).is_file() else None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except ValueError:
        stored = None
    if not isinstance(stored, dict):
        raise damaged(path)
    return stored


def read_operating_point(path: Path) -> stats.OperatingPoint:
    """Read an `operating_point.json`, or that of a run folder."""
    path = path / OPERATING_POINT if path.is_dir() else path
    return read_point(_read_json(path), path)


def run_description(path: Path) -> tuple[str | None, list[str]]:
    """Return what a run called positive and the notices of its report, such as that its images are synthetic."""
    folder = run_folder(path)
    stored = _read_json(folder / METRICS) if folder and (folder / METRICS).is_file() else {}
    return stored.get("positive"), list(stored.get("notices", ()))


def run_splits(path: Path) -> pd.DataFrame | None:
    """Return every image of a run, training included, with labels where the run kept them."""
    folder = run_folder(path)
    if folder is None or not (folder / SPLITS).is_file():
        return None
    splits = tables.read_table(folder / SPLITS)
    if "label" not in splits and "image" in splits and (folder / IMAGES).is_file():
        splits = splits.join(tables.read_table(folder / IMAGES).set_index("image").get(["label"]), on="image")
    return splits.assign(label=tables.parse_binary(splits, "label")) if "label" in splits else splits
