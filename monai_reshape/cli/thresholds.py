"""Where a command gets its threshold, and what the reader must be told about that."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape import stats, tables
from monai_reshape.cli.runs import pooled_folds, read_operating_point, run_folder
from monai_reshape.cli.scores import table_path
from monai_reshape.errors import InputError, count
from monai_reshape.reports.cases import TEST, in_test
from monai_reshape.tables.split_names import split_named

# What `report` can ask of a threshold that it sets itself.
SETTING_OPTIONS = ("sensitivity", "guarantee", "independent_cases")


def threshold_source(path: Path, predictions: pd.DataFrame, given: Path | float | None) -> Path | float | None:
    """Return the threshold or file that was given, or else the folder of the run whose own scores these are."""
    return run_folder(path) if given is None and predictions.attrs["columns"]["score"] == "score" else given


def find_threshold(
    path: Path, predictions: pd.DataFrame, options: argparse.Namespace, given: Path | float | None = None
) -> tuple[stats.OperatingPoint | float | None, list[str]]:
    """Return the threshold, or None where only the test cases could give one, and notices for the reader.

    In order of preference: the one given, the run folder's, or one from the table's calibration and validation rows.
    """
    notices, finding = [], predictions.attrs.get("finding")
    if split_named(options.split) != TEST and "split" in predictions.attrs["columns"] and not pooled_folds(path):
        notices.append(
            f"The rows judged ({options.split}) are not the test split. If they helped to train the model, or to "
            "choose it or its threshold, the results are optimistic."
        )
    source = threshold_source(path, predictions, given)
    asked = [f"--{name.replace('_', '-')}" for name in SETTING_OPTIONS if getattr(options, name, None)]
    if asked and source is not None:
        origin = f"{source}, and calibrate.yaml sets a run's anew" if isinstance(source, Path) else "--threshold"
        raise InputError(f"{asked[0]} is for thresholds that this command sets, but this one comes from {origin}")
    if isinstance(source, Path):
        point = read_operating_point(source, finding)
        foreign = point and given is not None and _are_other_scores(source, predictions)
        return (point.withdrawn("external") if point and foreign else point), notices
    if source is not None:
        return source, notices
    run = run_folder(path)
    point = _calibrate(predictions, options, read_operating_point(run, finding) if run else None, notices)
    if asked and point is None:
        raise InputError(f"{asked[0]} needs negative calibration or validation rows, and the table has none")
    return point, notices


def _are_other_scores(point_file: Path, predictions: pd.DataFrame) -> bool:
    """Say whether the run that a file belongs to never gave these scores."""
    own = table_path(point_file if point_file.is_dir() else point_file.parent)
    if not own.is_file() or not run_folder(own) or "score" not in (table := tables.read_table(own)):
        return False
    scores = tables.parse_numbers(table, "score", allow_empty=True).astype(np.float32)
    return not np.isin(predictions["score"][in_test(predictions)].to_numpy(np.float32), scores).all()


def _calibrate(
    predictions: pd.DataFrame, options: argparse.Namespace, stored: stats.OperatingPoint | None, notices: list[str]
) -> stats.OperatingPoint | None:
    """Set thresholds on the held-out rows. On another column of a run, they promise no more than its `stored` ones."""
    if "split" not in predictions:
        return None
    names = predictions.get("patient", predictions.get("image", predictions.index))
    patients, split = pd.Series(pd.factorize(names)[0], index=predictions.index), predictions["split"]
    usable = split.isin(("validation", "calibration")) & ~patients.isin(patients[split == TEST])
    if predictions["label"][usable].all():
        return None
    unseen = usable & (split == "calibration") & ~patients.isin(patients[split.isin(("train", "validation"))])
    if left_out := patients[(predictions["label"] == 0) & (split == "calibration") & ~unseen].nunique():
        left = count(left_out, "patient" if "patient" in predictions else "case")
        notices.append(f"Left out of the guarantee for being in another split too: {left}.")
    point = stats.calibrate(
        predictions["score"][usable],
        predictions["label"][usable],
        patients[usable],
        unseen[usable],
        specificity=max(options.specificity),
        sensitivity=getattr(options, "sensitivity", None),
        guarantee=getattr(options, "guarantee", None) or "patient",
        prevalence=getattr(options, "prevalence", None),
        patients_known="patient" in predictions or getattr(options, "independent_cases", False),
        cross_fitted=stored is not None and stored.rule == "cross_fitted",
        crossing="meet" if predictions.attrs.get("finding") else "raise",  # one finding does not stop the rest
    )
    for caveat in reversed(stored.caveats) if stored else ():
        if caveat in ("patients_unknown", "external", "adapted", "overlap_unknown"):
            point = point.withdrawn(caveat)
    return point
