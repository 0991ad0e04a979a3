"""The review page: likely wrong labels, images unlike the others, and copies across splits."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape.reports.gallery import picture_uri
from monai_reshape.reports.pages import write_page


def write_audit(
    path: str | Path,
    review: pd.DataFrame,
    pairs: pd.DataFrame,
    load_image: Callable[[int], np.ndarray],
    pictures: int,
    notices: Sequence[str] = (),
) -> None:
    """Write the page.

    Args:
        path: The HTML file.
        review: One row an image: `image`, `split`, `label` and, if they are known, `label_rank` and `response`.
        pairs: The rows `first` and `second` of each copy, and their `similarity`.
        load_image: From a row to a (rows, columns) array in [0, 1].
        pictures: The length of each list.
        notices: Sentences for the top of the page.
    """

    def shown(rows: Any) -> list[dict[str, Any]]:
        return [{**review.loc[row], "picture": picture_uri(load_image(row))} for row in rows[:pictures]]

    ranked = "label_rank" in review
    labels = review.sort_values("label_rank", kind="stable").groupby("label") if ranked else ()
    copies = pairs[:pictures]
    write_page(
        path,
        "audit.html",
        title="Images to review",
        notices=notices,
        images=len(review),
        labels={label: shown(rows.index) for label, rows in labels},
        unusual=shown(review.sort_values("response", kind="stable").index) if ranked else [],
        copies=list(zip(shown(copies["first"]), shown(copies["second"]), copies["similarity"], strict=True)),
        copy_count=len(pairs),
    )
