"""Sensitivity, specificity and predictive values at a frozen threshold, with binomial intervals."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from monai_reshape.errors import InputError, check_rate
from monai_reshape.stats.counting import check_target, decide
from monai_reshape.stats.inputs import as_cases, as_groups, as_labels

Method = Literal["exact", "wilson"]

# The worst case of clustering weighs as much as this many patients with the rarer outcome.
PRIOR_EVENTS = 3


@dataclass(frozen=True)
class Estimate:
    """A figure and its confidence interval. A figure with nothing to count is NaN."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Performance:
    """What a frozen threshold does on a set of cases. `ppv` and `npv` hold at `prevalence`."""

    threshold: float
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    sensitivity: Estimate
    specificity: Estimate
    prevalence: float
    ppv: Estimate
    npv: Estimate


def binomial_interval(successes: float, trials: float, confidence: float = 0.95, method: Method = "exact") -> Estimate:
    """Return a proportion with Clopper and Pearson's ("exact") or Wilson's interval.

    Example:
        >>> found = binomial_interval(10, 10)
        >>> found.value, round(found.low, 3), found.high
        (1.0, 0.692, 1.0)
    """
    tail = (1 - check_rate("confidence", confidence)) / 2
    if not 0 <= successes <= trials:
        raise InputError(f"successes must lie between 0 and the number of trials, got {successes} of {trials}")
    if not trials:
        return Estimate(math.nan, math.nan, math.nan)
    failures = trials - successes
    if method == "exact":
        low = special.betaincinv(successes, failures + 1, tail)
        high = special.betaincinv(successes + 1, failures, 1 - tail)
    elif method == "wilson":
        z = -special.ndtri(tail)
        margin = z * math.sqrt(successes * failures / trials + z**2 / 4)
        low, high = ((successes + z**2 / 2 + sign * margin) / (trials + z**2) for sign in (-1, 1))
    else:
        raise InputError(f"method must be 'exact' or 'wilson', got {method!r}")
    return Estimate(float(successes / trials), float(low) if successes else 0.0, float(high) if failures else 1.0)


def proportion(
    outcomes: ArrayLike, groups: ArrayLike | None = None, confidence: float = 0.95, method: Method = "exact"
) -> Estimate:
    """Return the share of true `outcomes`, with an interval that allows for several images a patient.

    The binomial interval is taken at an effective sample size (Korn and Graubard, 1998), from the observed spread
    between patients and never above the number of images. A handful of events cannot show how strongly they cluster,
    so the estimate starts from the worst case, in which a patient's images all agree, and leaves it as events accrue.
    With one image a patient this is `binomial_interval`.
    """
    outcomes = as_labels(outcomes, "outcomes")
    successes, trials = int(np.count_nonzero(outcomes)), len(outcomes)
    if groups is None or not trials:
        return binomial_interval(successes, trials, confidence, method)
    patients = as_groups(groups, trials)
    sizes, hits = np.bincount(patients), np.bincount(patients, outcomes)
    share = successes / trials
    design_effect = worst = float(sizes @ sizes) / trials
    if 0 < share < 1 and len(sizes) > 1 and worst > 1:
        spread = float(((hits - share * sizes) ** 2).sum()) * len(sizes) / (len(sizes) - 1)
        observed = max(spread / (trials * share * (1 - share)), 1)
        events = int(min(np.count_nonzero(hits), np.count_nonzero(sizes - hits)))
        design_effect = (events * observed + PRIOR_EVENTS * worst) / (events + PRIOR_EVENTS)
    interval = binomial_interval(successes / design_effect, trials / design_effect, confidence, method)
    return Estimate(share, interval.low, interval.high)


def predictive_values(sensitivity: float, specificity: float, prevalence: float) -> tuple[float, float]:
    """Return PPV and NPV by Bayes' rule. Each is NaN where no case gets that call.

    Example:
        >>> [round(value, 3) for value in predictive_values(0.8, 0.98, prevalence=0.01)]
        [0.288, 0.998]
    """
    rates = np.array(check_target("sensitivity", sensitivity)), np.array(check_target("specificity", specificity))
    ppv, npv = bayes(*rates, prevalence)
    return float(ppv), float(npv)


def bayes(sensitivity: np.ndarray, specificity: np.ndarray, prevalence: float) -> tuple[np.ndarray, np.ndarray]:
    """`predictive_values` for arrays."""
    check_rate("prevalence", prevalence)
    found, cleared = sensitivity * prevalence, specificity * (1 - prevalence)
    with np.errstate(invalid="ignore"):
        ppv = found / (found + (1 - specificity) * (1 - prevalence))
        return ppv, cleared / (cleared + (1 - sensitivity) * prevalence)


def performance_at_threshold(
    scores: ArrayLike,
    labels: ArrayLike,
    threshold: float,
    groups: ArrayLike | None = None,
    prevalence: float | None = None,
    confidence: float = 0.95,
    method: Method = "exact",
) -> Performance:
    """Judge a threshold that was chosen on other cases.

    Args:
        scores: One number a case; at or above `threshold` is positive.
        labels: 1 for a positive case, 0 for a negative one.
        threshold: The frozen threshold.
        groups: Each case's patient, where a patient has several images.
        prevalence: For PPV and NPV; by default that of these cases.
        confidence: Of the intervals.
        method: See `binomial_interval`.

    Example:
        >>> result = performance_at_threshold([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1], 0.5)
        >>> result.sensitivity.value, result.false_negatives
        (0.5, 1)
    """
    scores, labels = as_cases(scores, labels)
    patients = None if groups is None else as_groups(groups, len(scores))
    called = decide(scores, threshold)
    right = called == labels

    def share_right(among: np.ndarray) -> Estimate:
        return proportion(right[among], None if patients is None else patients[among], confidence, method)

    sensitivity, specificity = share_right(labels), share_right(~labels)
    if prevalence is None:
        prevalence, ppv, npv = float(labels.mean()), share_right(called), share_right(~called)
    else:
        values = predictive_values(sensitivity.value, specificity.value, prevalence)
        odds = prevalence / (1 - prevalence)
        ppv = _posterior(values[0], sensitivity, _complement(specificity), odds)
        npv = _posterior(values[1], specificity, _complement(sensitivity), 1 / odds)
    counts = (int(np.count_nonzero(truth & call)) for truth in (labels, ~labels) for call in (called, ~called))
    true_positives, false_negatives, false_positives, true_negatives = counts
    return Performance(
        float(threshold),
        true_positives,
        false_negatives,
        false_positives,
        true_negatives,
        sensitivity,
        specificity,
        prevalence,
        ppv,
        npv,
    )


def _complement(share: Estimate) -> Estimate:
    return Estimate(1 - share.value, 1 - share.high, 1 - share.low)


def _posterior(value: float, right: Estimate, wrong: Estimate, odds: float) -> Estimate:
    """A predictive value's interval, from that of the likelihood ratio `right / wrong`."""
    if math.isnan(value):
        return Estimate(value, value, value)
    low, inverse_high = odds * _lowest_ratio(right, wrong), _lowest_ratio(wrong, right) / odds
    return Estimate(value, low / (1 + low), 1 / (1 + inverse_high))


def _lowest_ratio(top: Estimate, bottom: Estimate) -> float:
    """The lower limit of a ratio from the limits of its parts (Donner and Zou, 2012), in a form that allows zeros."""
    if not top.low:
        return 0.0
    product, constant = top.value * bottom.value, top.low * (2 * top.value - top.low)
    return constant / (product + math.sqrt(product**2 - constant * bottom.high * (2 * bottom.value - bottom.high)))
