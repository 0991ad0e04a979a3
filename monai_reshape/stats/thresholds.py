"""Thresholds that hold on new patients: the Neyman-Pearson umbrella rule (Tong, Feng and Li, 2018)."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from monai_reshape.errors import InputError, check_rate, listing
from monai_reshape.run_files import check_format_version
from monai_reshape.stats.counting import allowed_false_positives, decide, just_above
from monai_reshape.stats.inputs import as_groups, as_scores
from monai_reshape.stats.proportions import cautious_design_effect

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class OperatingPoint:
    """A frozen threshold and what can be promised about it.

    Attributes:
        threshold: The deployed threshold. A score at or above it is positive.
        specificity: The specificity aimed at.
        confidence: The confidence asked for.
        guaranteed: Whether `threshold` carries the promise of `guaranteed_threshold`. If not, it is the empirical one.
        empirical_threshold: The plain threshold, which meets `specificity` on the negatives it was chosen on.
        negative_patients: How many negative patients the guarantee could draw on.
        more_patients_needed: How many more it needs; 0 when guaranteed.
    """

    threshold: float
    specificity: float
    confidence: float
    guaranteed: bool
    empirical_threshold: float
    negative_patients: int
    more_patients_needed: int

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `operating_point.json`."""
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], source: object = "the operating point") -> "OperatingPoint":
        """Rebuild from `to_dict`'s result, ignoring other keys. Messages name `source`."""
        check_format_version(stored, FORMAT_VERSION, source)
        kinds: dict[Any, tuple[type, ...]] = {float: (float, int), int: (int,), bool: (bool,)}
        fields = dataclasses.fields(cls)
        wrong = [
            field.name
            for field in fields
            if type(stored.get(field.name)) not in kinds[field.type] or not math.isfinite(stored[field.name])
        ]
        if wrong:
            raise InputError(f"{source} lacks a valid {listing(wrong)}; restore the file that training wrote")
        return cls(**{field.name: stored[field.name] for field in fields})

    @property
    def promise(self) -> str:
        """What the threshold promises, or why it does not: the sentence to show wherever it appears."""
        specificity, confidence = f"{self.specificity * 100:g}%", f"{self.confidence * 100:g}%"
        if self.guaranteed:
            return (
                f"Guaranteed: with {confidence} confidence, at least {specificity} of new negative patients like the "
                f"{self.negative_patients:,} who set the threshold get no false alarm at all."
            )
        return (
            f"Not guaranteed: {specificity} specificity with {confidence} confidence needs "
            f"{self.more_patients_needed:,} more negative patient{'s' * (self.more_patients_needed != 1)} for "
            f"calibration (there are {self.negative_patients:,}). On new patients specificity may well be lower."
        )


def _risk_of_miss(false_positives: ArrayLike, negatives: ArrayLike, specificity: float) -> np.ndarray:
    """The chance of so few false positives from a threshold that only just misses `specificity`."""
    return special.betainc(np.subtract(negatives, false_positives), np.add(false_positives, 1), specificity)


def negatives_needed(specificity: float, confidence: float = 0.95) -> int:
    """Return the fewest negative patients that can guarantee `specificity`.

    Example:
        >>> [negatives_needed(specificity) for specificity in (0.95, 0.98, 0.99)]
        [59, 149, 299]
    """
    check_rate("specificity", specificity)
    check_rate("confidence", confidence)
    return math.ceil(math.log1p(-confidence) / math.log(specificity))


def empirical_threshold(negative_scores: ArrayLike, specificity: float) -> float:
    """Return the lowest threshold that meets `specificity` on these negatives. On new ones it misses half the time."""
    scores = np.sort(as_scores(negative_scores, "negative scores"))
    if not len(scores):
        raise InputError("a threshold needs the scores of negative cases, got none")
    allowed = allowed_false_positives(len(scores), check_rate("specificity", specificity))
    return just_above(scores[-allowed - 1], scores)


def guaranteed_threshold(
    negative_scores: ArrayLike, specificity: float, confidence: float = 0.95, groups: ArrayLike | None = None
) -> float:
    """Return a threshold that meets `specificity` on new patients, with probability `confidence`.

    A patient counts once, by their highest score. The promise is exact for any distribution of scores: at least
    `specificity` of new negative patients have no image at or above the threshold. It needs patients who are
    independent, like the new ones, and used for neither training nor the choice of a model.

    Where a few patients with many images hold the highest scores, the share of *images* called could still be too
    large. The threshold then rises until an approximate bound on that share is met too.

    Args:
        negative_scores: One score a negative image.
        specificity: The specificity to guarantee, such as 0.98.
        confidence: The chance, over the draw of these patients, that the promise is kept.
        groups: Each image's patient. Without it every score is its own patient.

    Raises:
        InputError: With fewer than `negatives_needed` patients.

    Example:
        >>> round(guaranteed_threshold(range(1, 1001), 0.98), 2)  # just above the 988th of 1,000
        988.0
    """
    scores = as_scores(negative_scores, "negative scores")
    patients = np.arange(len(scores)) if groups is None else as_groups(groups, len(scores))
    count, needed = int(patients.max(initial=-1)) + 1, negatives_needed(specificity, confidence)
    if count < needed:
        raise InputError(
            f"{specificity * 100:g}% specificity with {confidence * 100:g}% confidence needs {needed} negative "
            f"patients, got {count}; add {needed - count} more, or ask for less"
        )
    highest = np.full(count, -np.inf)
    np.maximum.at(highest, patients, scores)
    extra = np.arange(1, allowed_false_positives(count, specificity) + 1 if confidence >= 0.5 else count)
    allowed = np.count_nonzero(_risk_of_miss(extra, count, specificity) <= 1 - confidence)
    threshold = just_above(np.sort(highest)[-allowed - 1], scores)
    if count == len(scores):
        return threshold
    return _raised_for_images(threshold, scores, patients, specificity, confidence)


def _raised_for_images(
    threshold: float, scores: np.ndarray, patients: np.ndarray, specificity: float, confidence: float
) -> float:
    """Apply the same rule to images, counted in bursts: the false alarms of one patient come together."""
    called = np.flatnonzero(decide(scores, threshold))
    called = called[np.argsort(scores[called])]
    alarms = np.bincount(patients[called])
    total, squares, alarmed = len(called), int(alarms @ alarms), int(np.count_nonzero(alarms))
    worst = float(np.bincount(patients)[patients].mean())
    for image in called:
        if scores[image] >= np.float64(threshold):
            burst = cautious_design_effect(squares / total, worst, alarmed)
            if _risk_of_miss(total / burst, len(scores) / burst, specificity) <= 1 - confidence:
                break
            threshold = just_above(scores[image], scores)
        alarms[patients[image]] = left = int(alarms[patients[image]]) - 1
        total, squares, alarmed = total - 1, squares - 2 * left - 1, alarmed - (left == 0)
    return threshold


def choose_operating_point(
    calibration_scores: ArrayLike,
    calibration_patients: ArrayLike | None,
    fallback_scores: ArrayLike,
    specificity: float,
    confidence: float = 0.95,
) -> OperatingPoint:
    """Return the guaranteed threshold where there are enough patients, and otherwise the empirical one.

    Args:
        calibration_scores: Scores of negatives used for neither training nor the choice of epoch; may be empty.
        calibration_patients: The patient of each, or None for one score a patient.
        fallback_scores: Scores of the negatives that set the empirical threshold.
        specificity: The specificity to aim at.
        confidence: The confidence of the guarantee.

    Example:
        >>> point = choose_operating_point(range(100), None, range(100), 0.98)
        >>> point.guaranteed, point.more_patients_needed
        (False, 49)
    """
    scores = as_scores(calibration_scores, "calibration scores")
    groups = None if calibration_patients is None else as_groups(calibration_patients, len(scores), "patients")
    count = len(scores) if groups is None else int(groups.max(initial=-1)) + 1
    missing = max(negatives_needed(specificity, confidence) - count, 0)
    empirical = empirical_threshold(fallback_scores, specificity)
    threshold = empirical if missing else guaranteed_threshold(scores, specificity, confidence, groups)
    return OperatingPoint(threshold, float(specificity), float(confidence), not missing, empirical, count, missing)
