"""What each detection curve counts along its two axes. Curves, areas, the jackknife and the bootstrap all read this."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monai_reshape.errors import InputError, did_you_mean
from monai_reshape.stats.detection.matched import UNMARKED, MatchedMarks

CURVES = ("FROC", "AFROC", "wAFROC", "AFROC1", "wAFROC1", "ROC")


class Axis(NamedTuple):
    """Scored items of given cases. A curve's coordinate is their weight at or above a threshold over `shares.sum()`.

    `shares` has an entry for each case: what the case adds to that divisor.
    """

    cases: NDArray[np.intp]
    scores: NDArray[np.float64]
    weights: NDArray[np.float64]
    shares: NDArray[np.float64]

    def marked(self) -> "Axis":
        """The axis without its unmarked items, which no threshold reaches."""
        keep = self.scores > UNMARKED
        return Axis(self.cases[keep], self.scores[keep], self.weights[keep], self.shares)

    def by_case(self, values: NDArray) -> NDArray[np.float64]:
        """Sum a value of each item, times its weight, within each case."""
        return np.bincount(self.cases, self.weights * values, len(self.shares)).astype(np.float64)


def canonical(name: str, choices: Collection[str], what: str) -> str:
    """Return the choice that `name` spells, whatever its letter case."""
    for choice in choices:
        if choice.casefold() == str(name).casefold():
            return choice
    raise InputError(f"{what} must be one of {', '.join(choices)}, got {name!r}{did_you_mean(str(name), choices)}")


def _axis(cases: NDArray, scores: NDArray, shares: NDArray, weights: NDArray | None = None) -> Axis:
    return Axis(cases, scores, np.ones(len(scores)) if weights is None else weights, shares.astype(np.float64))


def false_axis(matched: MatchedMarks, curve: str) -> Axis:
    """The horizontal axis of one of `CURVES`."""
    everyone = np.ones(matched.cases, dtype=bool)
    if curve == "FROC":
        return _axis(matched.false_cases, matched.false_scores, everyone)
    counted = everyone if curve.endswith("1") else ~matched.diseased
    if not counted.any():
        raise InputError("this figure needs cases without lesions, and every case has one; use wAFROC1, AFROC1 or FROC")
    return _axis(np.flatnonzero(counted), matched.highest_false[counted], counted)


def true_axis(matched: MatchedMarks, curve: str) -> Axis:
    """The vertical axis of one of `CURVES`."""
    if not matched.lesion_cases.size:
        raise InputError(f"none of the {matched.cases} cases has a lesion, so sensitivity is undefined")
    if curve == "ROC":
        return _axis(np.flatnonzero(matched.diseased), matched.highest[matched.diseased], matched.diseased)
    if curve.startswith("w"):
        return _axis(matched.lesion_cases, matched.lesion_scores, matched.diseased, matched.lesion_weights)
    axis = _axis(matched.lesion_cases, matched.lesion_scores, matched.lesion_counts)
    return axis.marked() if curve == "FROC" else axis
