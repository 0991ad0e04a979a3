from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu
from sklearn import metrics

from monai_reshape import stats
from monai_reshape.errors import InputError
from tests.stats.strategies import cases, pair_table

targets = st.integers(0, 20).map(lambda twentieths: Fraction(twentieths, 20))
finite_cases = cases(values=st.integers(-4, 4).map(float))


def every_point(scores, labels):
    """(sensitivity, specificity) as exact fractions."""
    calls = [np.zeros(len(scores), bool), *(scores >= threshold for threshold in scores)]
    return [
        (
            Fraction(int(call[labels].sum()), int(labels.sum())),
            Fraction(int((~call[~labels]).sum()), int((~labels).sum())),
        )
        for call in calls
    ]


@given(cases())
def test_auc_counts_pairs(case):
    assert stats.roc_auc(*case) == pytest.approx(pair_table(*case).mean())


@pytest.mark.parametrize("prevalence", [0.02, 0.5, 0.9])
@pytest.mark.parametrize(("digits", "dtype"), [(0, np.int16), (3, np.float32), (15, np.float64)])
def test_auc_of_many_scores(prevalence, digits, dtype):
    rng = np.random.default_rng(0)
    labels = rng.random(50_000) < prevalence
    scores = rng.normal(labels).round(digits).astype(dtype)
    wins = mannwhitneyu(scores[labels].astype(float), scores[~labels].astype(float)).statistic
    assert stats.roc_auc(scores, labels) == pytest.approx(wins / labels.sum() / (~labels).sum(), rel=1e-12)


@given(cases(), targets)
def test_attained_points_are_the_best_that_any_threshold_gives(case, target):
    points = every_point(*case)
    found = stats.sensitivity_at_specificity(*case, float(target))
    best = max(point for point in points if point[1] >= target)
    assert (found.sensitivity, found.specificity) == tuple(map(float, best))
    if found.true_positives:
        assert stats.decide(case[0], found.threshold).sum() == found.true_positives + found.false_positives
    found = stats.specificity_at_sensitivity(*case, float(target))
    best = max(point[::-1] for point in points if point[0] >= target)
    assert (found.specificity, found.sensitivity) == tuple(map(float, best))


@pytest.mark.parametrize("negatives", [10, 20, 50, 1000, 10**7, 10**9])
def test_a_specificity_met_exactly_is_met(negatives):
    for thousandths in range(1001):
        assert stats.allowed_false_positives(negatives, thousandths / 1000) == negatives * (1000 - thousandths) // 1000


def test_interpolation_follows_a_tie_and_takes_the_top_of_a_vertical_piece():
    scores, labels = [3, 2, 2, 2, 2, 1, 1.5, 0], [1, 1, 1, 0, 0, 0, 1, 0]
    assert stats.sensitivity_at_specificity(scores, labels, 0.75).sensitivity == 0.25
    assert stats.sensitivity_at_specificity(scores, labels, 0.75, interpolate=True).sensitivity == 0.5
    assert stats.sensitivity_at_specificity(scores, labels, 0.5, interpolate=True).sensitivity == 1
    assert stats.specificity_at_sensitivity(scores, labels, 0.5).specificity == 0.5
    assert stats.specificity_at_sensitivity(scores, labels, 0.5, interpolate=True).specificity == 0.75


@given(finite_cases, st.integers(0, 19))
def test_areas_agree_with_scikit_learn(case, twentieths):
    scores, labels = case
    lowest = twentieths / 20
    expected = metrics.roc_auc_score(labels, scores, max_fpr=1 - lowest)
    assert stats.standardized_partial_auc(scores, labels, lowest) == pytest.approx(expected)
    assert stats.standardized_partial_auc(-scores, ~labels, lowest, "sensitivity") == pytest.approx(expected)
    assert stats.average_precision(scores, labels) == pytest.approx(metrics.average_precision_score(labels, scores))


@given(finite_cases)
def test_interpolated_pr_areas_agree_with_numerical_integration(case):
    curve = stats.roc_curve(*case)
    true, false, total = curve.true_positives, curve.false_positives, curve.true_positives[-1]
    integral = by_whole_positives = 0
    for i in np.flatnonzero(np.diff(true)):
        fine, whole = np.linspace(true[i], true[i + 1], 4001), np.arange(true[i], true[i + 1] + 1)
        precisions = [x / (x + np.interp(x, true[i : i + 2], false[i : i + 2])) for x in (fine + 1e-9, whole + 1e-9)]
        integral += np.trapezoid(precisions[0], fine) / total
        by_whole_positives += np.trapezoid(precisions[1], whole) / total
    assert stats.pr_auc(*case, "integral") == pytest.approx(integral, abs=1e-4)
    assert stats.pr_auc(*case, "davis_goadrich") == pytest.approx(by_whole_positives, abs=1e-6)


def test_direction_is_never_guessed():
    assert stats.roc_auc([3, 2, 1, 0], [0, 0, 1, 1]) == 0


def test_columns_series_and_the_callers_arrays():
    scores, labels = np.array([0.8, 0.1, 0.4, 0.35]), np.array([1.0, 0, 0, 1])
    assert stats.roc_auc(scores[:, None], labels[:, None]) == 0.75
    assert stats.roc_auc(pd.Series(scores, dtype="Float64"), pd.Series(labels == 1, dtype=object)) == 0.75
    assert scores.tolist() == [0.8, 0.1, 0.4, 0.35]


@pytest.mark.parametrize(
    "figure",
    [
        stats.roc_auc,
        stats.roc_curve,
        stats.pr_auc,
        stats.delong_interval,
        stats.bootstrap_roc,
        lambda scores, labels: stats.performance_at_threshold(scores, labels, 0.5),
    ],
)
@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([0.1, np.nan], [0, 1], "NaN at position 1"),
        ([0.1, 0.2], [1, 1], "2 positive and 0 negative"),
        ([], [], "both classes"),
        ([0.1, 0.2], [1, 2], "must be 0 or 1.*got 2"),
        ([0.1, 0.2], [-1, 1], "got -1"),
        ([0.1, 0.2], [np.nan, 1], "got nan"),
        ([0.1, 0.2], [None, 1], "got None"),
        ([0.1, 0.2], pd.array([None, True], dtype="boolean"), "got <NA>"),
        ([0.1, 0.2], ["no", "yes"], "say which is positive"),
        ([0, 1], [0.1, 0.9], "must be 0 or 1"),
        (["0.1", "0.2"], [0, 1], "must be numbers"),
        ([0.1, 0.2, 0.3], [0, 1], "3 scores and 2 labels"),
        ([[0.1, 0.9], [0.8, 0.2]], [0, 1], r"shape \(2, 2\)"),
    ],
)
def test_bad_input_is_never_a_number(figure, scores, labels, message):
    with pytest.raises(InputError, match=message):
        figure(scores, labels)


def test_bad_options():
    roc = stats.Roc([0, 1], [0, 1])
    with pytest.raises(InputError, match=r"did you mean 0\.95"):
        roc.sensitivity_at(95)
    with pytest.raises(InputError, match="below 1"):
        roc.partial_auc(1)
    with pytest.raises(InputError, match="focus"):
        roc.partial_auc(0.9, "recall")
