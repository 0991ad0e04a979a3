"""Where a command gets its threshold, and what the reader must be told about that."""

import argparse
from pathlib import Path

import pandas as pd

from monai_reshape import stats
from monai_reshape.cli.runs import read_operating_point, run_folder
from monai_reshape.reports.cases import TEST
from monai_reshape.reports.formatting import count
from monai_reshape.tables.split_names import split_named


def find_threshold(
    path: Path, predictions: pd.DataFrame, options: argparse.Namespace, given: Path | float | None = None
) -> tuple[stats.OperatingPoint | float | None, list[str]]:
    """Return the threshold, or None where only the test cases could give one, and notices for the reader.

    In order of preference: the one given, the run folder's, or one from the table's calibration and validation rows.
    """
    notices = []
    if split_named(options.split) != TEST and "split" in predictions.attrs["columns"]:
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
    names = predictions.get("patient", predictions.get("image", predictions.index))
    unit = pd.Series(pd.factorize(names)[0], index=predictions.index)
    split = predictions["split"]
    usable = ~predictions["label"] & split.isin(("validation", "calibration")) & ~unit.isin(unit[split == TEST])
    if not usable.any():
        return None, notices
    unseen = usable & (split == "calibration") & ~unit.isin(unit[split.isin(("train", "validation"))])
    if left_out := unit[~predictions["label"] & (split == "calibration") & ~unseen].nunique():
        notices.append(f"Left out of the guarantee for being in another split too: {count(left_out, 'patient')}.")
    if "patient" not in predictions and unseen.any():
        notices.append("The table names no patients, so a guarantee holds only if each image is of another patient.")
    scores = predictions["score"]
    return stats.choose_operating_point(scores[unseen], unit[unseen], scores[usable], max(options.specificity)), notices
