"""Setting a threshold: on which of the runs' own images, and by which rule."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import pandas as pd

from monai_reshape import stats
from monai_reshape.errors import InputError
from monai_reshape.workflows.breasts import one_row_each
from monai_reshape.workflows.run_folder import RunFolder

SPLITS_BY_USE = ["train", "validation", "calibration", "test"]  # from the most used to the least
SAME_SPLIT = "train the runs on one split: the same data, --split_seed and --fold, and each its own --seed"


def operating_point_of(predictions: pd.DataFrame, unit: str, config: Mapping[str, Any]) -> stats.OperatingPoint:
    """Return the operating point for scored held-out images, at the run's ``specificity`` and ``confidence``."""
    negatives = one_row_each(predictions, unit).query("label == 0 and split != 'test'")
    calibration = negatives[negatives["split"] == "calibration"]
    return stats.choose_operating_point(
        calibration["score"], calibration["patient"], negatives["score"], config["specificity"], config["confidence"]
    )


def check_members(runs: Sequence[RunFolder]) -> None:
    """Refuse runs whose scores cannot be averaged."""
    first, *others = runs
    if len({run.path for run in runs}) < len(runs):
        raise InputError("--run_dir names a run twice; name each once")
    for run in others:
        differences = {
            "target, classes or unit": run.question != first.question,
            "preprocessing or image size": run.preprocessing_key != first.preprocessing_key,
            "specificity or confidence": any(run.config[k] != first.config[k] for k in ("specificity", "confidence")),
        }
        for what, differs in differences.items():
            if differs:
                raise InputError(f"{first.path} and {run.path} differ in their {what}, so they form no ensemble")


def joint_images(runs: Sequence[RunFolder]) -> pd.DataFrame:
    """Return the runs' images, each in the split in which any run made the most use of it.

    So a test image is one that all runs kept for testing, and a calibration image shaped no run's weights.
    """
    tables = [run.images().set_index("image") for run in runs]
    first = tables[0]
    for run, table in zip(runs[1:], tables[1:], strict=True):
        if not table.drop(columns="split").sort_index().equals(first.drop(columns="split").sort_index()):
            raise InputError(
                f"{runs[0].path} and {run.path} differ in their images, labels or patients, so there is no telling "
                f"which patients neither has seen; {SAME_SPLIT}"
            )
    use = pd.concat([table["split"].map(SPLITS_BY_USE.index) for table in tables], axis=1).min(axis=1)
    joint = first.assign(split=use.map(SPLITS_BY_USE.__getitem__))
    left, had = _negative_patients(joint), min(map(_negative_patients, tables))
    # With fewer, not one false alarm is allowed, and the threshold is merely the highest of a handful of scores.
    if left < min(had, needed := ceil(round(1 / (1 - runs[0].config["specificity"]), 9))):
        raise InputError(
            f"these runs have different splits, and only {left:,} negative patients whom none of them trained on are "
            f"left to set a threshold, which takes {min(had, needed):,}; {SAME_SPLIT}"
        )
    return joint.reset_index()


def _negative_patients(images: pd.DataFrame) -> int:
    return images.query("label == 0 and split in ('validation', 'calibration')")["patient"].nunique()
