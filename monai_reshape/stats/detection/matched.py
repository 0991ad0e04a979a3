"""Marks after matching: what every detection curve and figure of merit is computed from."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_reshape.errors import InputError

UNMARKED = -np.inf


def finite(name: str, values: ArrayLike) -> NDArray[np.float64]:
    """Return `values` as floats, or raise if one of them is NaN or infinite."""
    array = np.asarray(values, dtype=np.float64)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but {np.count_nonzero(~np.isfinite(array))} are NaN or infinite")
    return array


class MatchedMarks:
    """The false marks and the lesions of one reader or detector, with their scores. Higher is more suspicious.

    `match_marks` makes one from positions. Build it yourself when the marks are matched already.

    Args:
        cases: How many cases (images or scans) were read, those with no mark and no lesion included.
        false_cases: For each mark on no lesion, its case's number, from 0.
        false_scores: Those marks' scores.
        lesion_cases: For each lesion, its case's number.
        lesion_scores: The score of the mark that found each lesion; minus infinity for a missed one.
        lesion_weights: Each lesion's importance, rescaled to sum to 1 in each case. Equal by default.
        ignored: How many marks were set aside because they lay in an ignored region.
        repeated: How many marks were set aside because their lesion had a better mark.

    Example:
        >>> matched = MatchedMarks(3, [0], [0.4], lesion_cases=[1, 1], lesion_scores=[0.9, -np.inf])
        >>> matched.diseased.tolist(), matched.lesion_weights.tolist()
        ([False, True, False], [0.5, 0.5])
    """

    def __init__(
        self,
        cases: int,
        false_cases: ArrayLike,
        false_scores: ArrayLike,
        lesion_cases: ArrayLike,
        lesion_scores: ArrayLike,
        lesion_weights: ArrayLike | None = None,
        ignored: int = 0,
        repeated: int = 0,
    ) -> None:
        self.cases, self.ignored, self.repeated = int(cases), int(ignored), int(repeated)
        self.false_scores = finite("the scores of false marks", false_scores)
        self.false_cases = self._case_numbers("false_cases", false_cases, self.false_scores)
        self.lesion_scores = np.asarray(lesion_scores, dtype=np.float64)
        if not (self.lesion_scores < np.inf).all():
            raise InputError("lesion_scores must be finite, or minus infinity for a missed lesion; got NaN or infinity")
        self.lesion_cases = self._case_numbers("lesion_cases", lesion_cases, self.lesion_scores)
        weights = np.ones_like(self.lesion_scores) if lesion_weights is None else finite("weights", lesion_weights)
        if weights.shape != self.lesion_scores.shape:
            raise InputError(f"give one weight a lesion: got {weights.size} for {self.lesion_scores.size} lesions")
        totals = np.bincount(self.lesion_cases, weights)[self.lesion_cases]
        if (weights < 0).any() or (totals == 0).any():
            raise InputError("lesion weights cannot be negative, nor all 0 in one case")
        self.lesion_weights = weights / totals

    def _case_numbers(self, name: str, values: ArrayLike, scores: NDArray) -> NDArray[np.intp]:
        numbers = np.asarray(values)
        if numbers.ndim != 1 or numbers.shape != scores.shape:
            raise InputError(f"{name} must list one case for each score: got shapes {numbers.shape} and {scores.shape}")
        if numbers.size and (numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= self.cases):
            raise InputError(f"{name} must be whole numbers from 0 to {self.cases - 1}")
        return numbers.astype(np.intp, copy=False)

    @classmethod
    def concatenate(cls, parts: Sequence["MatchedMarks"]) -> "MatchedMarks":
        """Join the results for separate sets of cases, such as batches. Cases are numbered on in that order."""
        starts = np.cumsum([0, *(part.cases for part in parts)])
        return cls(
            starts[-1],
            np.concatenate([part.false_cases + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.false_scores for part in parts]),
            np.concatenate([part.lesion_cases + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.lesion_scores for part in parts]),
            np.concatenate([part.lesion_weights for part in parts]),
            sum(part.ignored for part in parts),
            sum(part.repeated for part in parts),
        )

    @cached_property
    def lesion_counts(self) -> NDArray[np.intp]:
        """How many lesions each case has."""
        return np.bincount(self.lesion_cases, minlength=self.cases)

    @cached_property
    def diseased(self) -> NDArray[np.bool_]:
        """Whether each case has a lesion."""
        return self.lesion_counts > 0

    @cached_property
    def highest_false(self) -> NDArray[np.float64]:
        """Each case's highest false mark; minus infinity where it has none."""
        highest = np.full(self.cases, UNMARKED)
        np.maximum.at(highest, self.false_cases, self.false_scores)
        return highest

    @cached_property
    def highest(self) -> NDArray[np.float64]:
        """Each case's highest mark, true or false; minus infinity where it has none."""
        highest = self.highest_false.copy()
        np.maximum.at(highest, self.lesion_cases, self.lesion_scores)
        return highest

    def __repr__(self) -> str:
        return (
            f"MatchedMarks({self.cases} cases, {np.isfinite(self.lesion_scores).sum()} of {self.lesion_scores.size} "
            f"lesions found, {self.false_scores.size} false marks, {self.repeated} repeated, {self.ignored} ignored)"
        )
