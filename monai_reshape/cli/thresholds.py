"""Where a command gets its threshold, and what the reader must be told about that."""

import argparse
import json
from pathlib import Path

import pandas as pd

from monai_reshape import stats
from monai_reshape.cli.options import OPERATING_POINT_FILE
from monai_reshape.cli.scores import PREDICTIONS_FILE, table_path
from monai_reshape.errors import InputError
from monai_reshape.reports.cases import TEST


def run_folder(path: Path) -> Path | None:
    """Return the run folder that `path` is, or whose predictions it is."""
    table = table_path(path)
    return table.parent if table.name == PREDICTIONS_FILE and (table.parent / OPERATING_POINT_FILE).is_file() else None


def read_operating_point(path: Path) -> stats.OperatingPoint:
    """Read an `operating_point.json`, or that of a run folder."""
    path = path / OPERATING_POINT_FILE if path.is_dir() else path
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}); restore the file that training wrote") from None
    return stats.OperatingPoint.from_dict(stored, path)


def find_threshold(
    path: Path, predictions: pd.DataFrame, options: argparse.Namespace, given: Path | float | None = None
) -> tuple[stats.OperatingPoint | float | None, list[str]]:
    """Return the threshold, or None where only the test cases could give one, and notices for the reader.

    In order of preference: the one given, the run folder's, or one from the table's calibration and validation rows.
    """
    notices = []
    if options.split.casefold() != TEST and "split" in predictions.attrs["columns"]:
        notices.append(
            f"The rows judged ({options.split}) are not the test split. If they helped to train the model, or to "
            "choose it or its threshold, the results are optimistic."
        )
    if given is None and predictions.attrs["columns"]["score"] == "score":
        given = run_folder(path)
    if given is not None:
        return (read_operating_point(given) if isinstance(given, Path) else given), notices
    if "split" not in predictions:
        return None, notices
    unit = predictions.get("patient", predictions.get("image", predictions.index.to_series()))
    split = predictions["split"]
    usable = ~predictions["label"] & split.isin(("validation", "calibration")) & ~unit.isin(unit[split == TEST])
    if not usable.any():
        return None, notices
    unseen = usable & (split == "calibration") & ~unit.isin(unit[split.isin(("train", "validation"))])
    if left_out := unit[~predictions["label"] & (split == "calibration") & ~unseen].nunique():
        notices.append(
            f"{left_out:,} calibration patients are in another split too, and do not count for the guarantee."
        )
    if "patient" not in predictions and unseen.any():
        notices.append("The table names no patients, so a guarantee holds only if each image is of another patient.")
    scores = predictions["score"]
    return stats.choose_operating_point(scores[unseen], unit[unseen], scores[usable], max(options.specificity)), notices
