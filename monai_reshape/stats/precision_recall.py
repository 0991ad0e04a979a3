"""The rival definitions of the area under the precision-recall curve."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from monai_reshape.errors import InputError
from monai_reshape.stats.roc import Roc


def pr_auc(
    scores: ArrayLike,
    labels: ArrayLike,
    method: Literal["average_precision", "integral", "davis_goadrich"] = "average_precision",
) -> float:
    """Return the area under the precision-recall curve.

    Args:
        scores: One number a case; higher is more suspicious.
        labels: 1 for a positive case, 0 for a negative one.
        method: "average_precision" does not interpolate (scikit-learn). The other two are PRROC's: they let the
            counts grow linearly between points, continuously ("integral") or by whole true positives.

    Example:
        >>> round(pr_auc([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]), 3)
        0.833
    """
    roc = Roc(scores, labels)
    if method == "average_precision":
        return roc.average_precision()
    true, calls = roc.curve.true_positives, roc.curve.true_positives + roc.curve.false_positives
    rising = np.flatnonzero(np.diff(true))
    start, rise, called = true[rising], np.diff(true)[rising], calls[rising]
    calls_per_hit = np.diff(calls)[rising] / rise
    if method == "integral":
        growth = np.log1p(calls_per_hit * rise / np.maximum(called, 1))  # has no weight where nothing is called yet
        areas = (rise - (called / calls_per_hit - start) * growth) / calls_per_hit
    elif method == "davis_goadrich":
        start, called, calls_per_hit = (np.repeat(part, rise) for part in (start, called, calls_per_hit))
        found = np.arange(roc.positives)
        called = called + calls_per_hit * (found - start)
        after = (found + 1) / (called + calls_per_hit)
        areas = (after + np.divide(found, called, out=after.copy(), where=called > 0)) / 2
    else:
        raise InputError(f"method must be 'average_precision', 'integral' or 'davis_goadrich', got {method!r}")
    return float(areas.sum() / roc.positives)
