"""From several rows an image to one: lesions, readers and repeats."""

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError
from monai_reshape.tables.columns import rows_of
from monai_reshape.tables.label_values import Verdict

CONFLICT_RULES = ("any", "majority", "all", "drop")
READER_COLUMNS = ("rad_id", "reader", "reader_id", "rater", "rater_id", "annotator", "annotator_id", "radiologist")


def vote(rows: pd.DataFrame, conflict: str | None, notes: list[str]) -> pd.Series:
    """Return whether each image is positive, leaving out the dropped ones.

    `rows` has the columns image, verdict and voter. A voter's rows are the findings of one reading, so one positive
    row makes the vote positive.
    """
    votes = rows.groupby(["image", "voter"], sort=False)["verdict"].max()
    votes = votes[votes != Verdict.DROPPED] == Verdict.POSITIVE
    tally = votes.groupby("image", sort=False).agg(["sum", "size"])
    positive, cast = tally["sum"], tally["size"]
    disputed = (positive > 0) & (positive < cast)
    if not disputed.any():
        return positive > 0
    if conflict is None:
        first = disputed.idxmax()
        raise InputError(
            f"{rows_of(rows, rows['image'] == first)}: {first} is both positive and negative (such images: "
            f"{disputed.sum()}); correct the table, or set conflict to any (right for one row a finding), "
            "majority, all or drop"
        )
    label = {"any": positive > 0, "majority": 2 * positive > cast}.get(conflict, positive == cast)
    # A tie has no majority, and must not pass for a negative.
    dropped = disputed & ((conflict == "drop") | ((conflict == "majority") & (2 * positive == cast)))
    notes.append(
        f"{disputed.sum()} images have conflicting labels; by the rule {conflict!r}, "
        f"{(label & disputed & ~dropped).sum()} are positive, {(~label & disputed & ~dropped).sum()} negative "
        f"and {dropped.sum()} dropped"
    )
    return label[~dropped]


def refuse_disagreement(rows: pd.DataFrame, column: str) -> None:
    """Raise an InputError if the rows of one image name different patients or splits."""
    differs = _differs(rows["image"], rows[column])
    if differs.any():
        first = rows["image"][differs].iloc[0]
        raise InputError(f"{rows_of(rows, rows['image'] == first)}: {first} has more than one {column}; keep one")


def common_values(images: pd.Series, others: pd.DataFrame) -> pd.DataFrame:
    """Return each image's cells, indexed by image. One on which its rows differ describes a lesion, and is empty."""
    first = ~images.duplicated().to_numpy()
    common = others[first].set_axis(images[first])
    if not first.all():
        for column in others.columns:
            common.loc[images[_differs(images, others[column])].unique(), column] = ""
    return common


def _differs(images: pd.Series, column: pd.Series) -> np.ndarray:
    """Mark the rows whose cell is not that of their image's first row."""
    codes = pd.factorize(images)[0]
    cells = column.to_numpy(object)
    return cells != cells[np.unique(codes, return_index=True)[1]][codes]
