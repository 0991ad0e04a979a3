"""Results by breast: its score is the mean over whatever views it has."""

from typing import Any

import pandas as pd

from monai_reshape import reports, stats

GROUP_COLUMNS = ["exam", "breast", "laterality", "view"]


def average_views(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each image its breast's ``score`` and class probabilities; its own score becomes ``image_score``."""
    averaged = ["score", *class_columns(rows)]
    return rows.assign(image_score=rows["score"], **rows.groupby("breast")[averaged].transform("mean"))


def class_columns(rows: pd.DataFrame) -> list[str]:
    """Return the columns that hold the probability of each class of a multi-class task."""
    return [column for column in rows if column.startswith("probability of ")]


def one_row_each(rows: pd.DataFrame, unit: str) -> pd.DataFrame:
    """Reduce images to breasts or exams. Each has its images' highest score and label, and the first one's name."""
    if unit in ("image", "row"):
        return rows
    groups = rows.sort_values("image").groupby(unit)
    merged = groups.first()
    for column in merged.select_dtypes(exclude="number").columns.drop("image"):
        merged[column] = merged[column].mask(groups[column].nunique() > 1, "several")
    for column in merged.columns.intersection(["score", "decision", "label", "class_index", "benign_label"]):
        merged[column] = groups[column].max()
    return merged.assign(views=groups.size()).reset_index()


def other_levels(rows: pd.DataFrame, point: stats.OperatingPoint, seed: int) -> dict[str, Any]:
    """Judge single images, and exams by their higher breast, at the breasts' threshold."""
    levels = {"image": rows.assign(score=rows["image_score"]), "exam": one_row_each(rows, "exam")}
    return {
        unit: reports.evaluate(table, point.threshold, [point.specificity], seed, unit=unit)
        for unit, table in levels.items()
        if table.loc[table["split"] == "test", "label"].nunique() == 2
    }
