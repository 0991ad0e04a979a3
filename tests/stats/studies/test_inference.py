from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from monai_reshape import stats
from monai_reshape.errors import InputError
from monai_reshape.stats.studies import (
    RunFigures,
    ScoredCases,
    compare_distributions,
    resample_runs,
    runs_needed,
    spread,
)
from monai_reshape.stats.studies.sizes import sensitivity_on_fewer
from tests.stats.studies.simulation import World, error_rates, run_figures


def figures(values, shared=0.0, own=0.0, keys=None, seed=0):
    """Runs with these values, whose sampling errors have these standard deviations."""
    rng, values = np.random.default_rng(seed), np.asarray(values, dtype=float)[:, None]
    errors = shared * rng.normal(size=20_000) + own * rng.normal(size=(len(values), 20_000))
    return RunFigures(np.hstack([values, values + errors]), keys or [(0, n) for n in range(len(values))], 10**6)


@pytest.mark.parametrize(
    ("design", "partitions", "seeds", "studies", "shares"),
    [
        ("fixed", 1, 5, 150, None),
        ("folds", 5, 1, 150, None),
        ("overlapping", 5, 1, 150, (0.2, 0.5, 0.5)),
        ("fixed", 1, 50, 50, None),
        ("folds", 5, 10, 50, None),
        ("overlapping", 50, 1, 50, None),
    ],
)
def test_error_rates_hold(design, partitions, seeds, studies, shares):
    rates = error_rates(World(patients=800, luck=0.08), design, partitions, seeds, studies, shares, replicates=64)
    ours = rates[[key for key in rates.index if key[1] not in ("t-test", "power")]]
    assert ours.max() <= scipy_stats.binom.isf(0.001, studies, 0.05) / studies
    assert 0.01 < ours.mean() < 0.08
    assert rates["AUC", "power"] > 0.25  # the intervals are not safe merely by being wide
    if partitions * seeds == 50:
        assert rates["AUC", "t-test"] > 0.2


def test_each_replicate_is_the_figure_on_the_resampled_patients():
    rng = np.random.default_rng(0)
    patients = rng.integers(3, 60, 200)
    labels = rng.random(200) < 0.3
    scores = np.round(rng.normal(labels), 1)
    run = ScoredCases(scores, labels, scores > 1, patients)
    part = ScoredCases(*(column[patients < 30] for column in run))
    samples = resample_runs([run, part, run], [0.9], 50, rng)
    for row, cases in enumerate([run, part]):
        roc = stats.Roc(cases.scores, cases.labels)
        rates = [cases.decisions[cases.labels].mean(), 1 - cases.decisions[~cases.labels].mean()]
        assert samples[:, row, 0] == pytest.approx([roc.auc(), roc.sensitivity_at(0.9).sensitivity, *rates])
    assert np.array_equal(samples[:, 0], samples[:, 2])
    assert samples[0, 0].std() > 0


def test_a_replicate_without_a_runs_only_positive_repeats_its_figure():
    runs = [ScoredCases(np.arange(3.0), np.arange(3) == 1, np.ones(3, bool), np.arange(3) + 3 * n) for n in range(4)]
    assert np.isfinite(resample_runs(runs, [0.9], 50, np.random.default_rng(0))).all()


def test_one_pair_of_runs_agrees_with_delong():
    rng = np.random.default_rng(0)
    variants = World(patients=3000).draw(rng, "fixed", 1, 1, (1.4, 1.6))
    a, b = run_figures(variants, rng, 3000)[0]
    first, second = (runs[0, 0] for runs in variants)
    expected, found = stats.delong_test(first.scores, second.scores, first.labels, first.patients), a.minus(b).test()
    assert found.value == pytest.approx(expected.difference)
    assert found.high - found.low == pytest.approx(expected.high - expected.low, rel=0.05)


def test_without_sampling_error_it_is_the_t_test_over_partitions():
    values = np.random.default_rng(0).normal(0.02, 0.03, (5, 3))
    found = figures(values.ravel(), keys=list(np.ndindex(5, 3))).test()
    expected = scipy_stats.ttest_1samp(values.mean(axis=1), 0)
    assert (found.p_value, found.low, found.high) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


def test_sampling_error_is_counted_once():
    values = np.linspace(-0.1, 0.1, 8)
    found = figures(values, shared=0.02, own=0.04).test()
    assert found.standard_error**2 == pytest.approx(values.var(ddof=1) / 8 + 0.02**2, rel=0.03)
    assert figures(np.zeros(8), 0.02, 0.04).test().standard_error ** 2 == pytest.approx(0.02**2 + 0.04**2 / 8, rel=0.03)


@given(st.floats(-0.1, 0.1), st.integers(0, 99))
def test_the_change_and_the_difference_agree_on_zero(gain, seed):
    rng = np.random.default_rng(seed)
    base = figures(rng.normal(0.4, 0.03, 5), 0.02, 0.01, seed=seed)
    own = figures(rng.normal(0.4 + gain, 0.03, 5), 0.02, 0.01, seed=seed)
    change, gap = own.change_from(base), own.minus(base).test()
    assert change.value == pytest.approx(own.value / base.value - 1)
    assert change.low < change.value < change.high
    assert (change.low > 0, change.high < 0) == (gap.low > 0, gap.high < 0)


def test_a_change_from_what_could_be_zero_has_no_interval():
    assert np.isnan(figures([0.2, 0.3, 0.2]).change_from(figures([0, 0.1, 0])).low)


def test_runs_needed_are_those_of_the_paired_t_test():
    values = scipy_stats.zscore([1, 2, 4, 7, 9], ddof=1) / 100
    # Cohen's d of 1 and of 0.5 need 10 and 34 pairs for 80% power.
    assert [runs_needed(figures(values), effect).runs for effect in (0.01, 0.005)] == [10, 34]
    assert runs_needed(figures([0.1]), 0.01) is None


def test_no_number_of_runs_makes_up_for_few_patients():
    found = runs_needed(figures([0.0, 0.01, 0.02, 0.04], shared=0.02), 0.04)
    assert found.runs is None
    assert found.power_limit == pytest.approx(scipy_stats.norm.cdf(2 - 1.96), abs=0.01)


def test_folds_with_one_seed_only_bound_the_runs_and_more_seeds_show_the_limit():
    folds = figures([0.0, 0.02, 0.04, 0.01, 0.03], own=0.04, keys=[(n, 0) for n in range(5)])
    found = runs_needed(folds, 0.03, disjoint=True)
    assert found.bounds_only and found.runs > 5 and found.power_limit < 0.8
    twice = RunFigures(folds.samples.repeat(2, axis=0), list(np.ndindex(5, 2)), folds.patients)
    found = runs_needed(twice, 0.03, disjoint=True)
    assert not found.bounds_only and found.runs is None


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_the_closed_bonferroni_test(p_values):
    indices = range(len(p_values))
    subsets = [subset for size in indices for subset in combinations(indices, size + 1)]
    expected = [max(min(len(s) * min(p_values[j] for j in s), 1) for s in subsets if i in s) for i in indices]
    assert stats.holm(p_values) == pytest.approx(expected)


@given(st.lists(st.integers(0, 5), min_size=9, max_size=9), st.integers(1, 5), st.sampled_from([0.5, 0.75, 0.9]))
def test_sensitivity_on_fewer_negatives_is_the_mean_over_all_subsets(scores, kept, specificity):
    found = sensitivity_on_fewer(stats.Roc(scores, [0] * 6 + [1] * 3), specificity, kept)
    points = [
        stats.sensitivity_at_specificity([*subset, *scores[6:]], [0] * kept + [1] * 3, specificity).sensitivity
        for subset in combinations(scores[:6], kept)
    ]
    assert found == pytest.approx(np.mean(points))


def test_pooled_intervals_cover():
    rng, errors, missed = np.random.default_rng(0), np.array([0.01, 0.02, 0.02, 0.05, 0.03, 0.01]), []
    for _ in range(1000):
        truths = rng.normal(0.02, 0.04, 6)
        values, estimated = rng.normal(truths, errors), errors * np.sqrt(rng.chisquare(4, 6) / 4)
        found = [stats.pool_effects(values, estimated, 4, tasks) for tasks in ("fixed", "random")]
        missed.append([not got.low < true < got.high for got, true in zip(found, (truths.mean(), 0.02), strict=True)])
    assert np.mean(missed, axis=0) == pytest.approx([0.045, 0.045], abs=0.02)


@pytest.mark.parametrize(
    "arguments", [([], []), ([1], [None]), ([1, 2], [1]), ([1], [1], 4, "random"), ([1], [1], 4, "")]
)
def test_pooling_refuses(arguments):
    with pytest.raises(InputError):
        stats.pool_effects(*arguments)


def test_spread_is_that_of_pandas_and_needs_enough_varied_runs():
    values = pd.Series(np.random.default_rng(0).gamma(2, size=9))
    found = spread(values)
    assert (found.sd, found.skewness, found.kurtosis) == pytest.approx((values.std(), values.skew(), values.kurt()))
    assert np.isnan(
        [spread([1]).sd, spread([1, 2]).skewness, spread([1, 2, 4]).kurtosis, spread([0.1] * 7).skewness]
    ).all()


def test_distribution_tests():
    found = compare_distributions([10, 12, 14], [1, 2, 3])
    # F(2, 2) exceeds 4 with chance 1/5; complete separation is 2 of the 20 orders.
    assert (found.variance_ratio, found.f_p_value, found.rank_sum_p_value) == pytest.approx((4, 0.4, 0.1))


def test_sureness_skips_the_runs_that_did_not_test_a_case():
    rng = np.random.default_rng(0)
    scores = np.where(rng.random((30, 20)) < 0.4, np.nan, rng.random((30, 20)))
    low, high = np.nanpercentile(scores, [2.5, 97.5], axis=1)
    assert stats.sureness(scores) == pytest.approx(1 - (high - low))
