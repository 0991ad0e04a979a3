import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_reshape import stats
from monai_reshape.errors import InputError
from monai_reshape.stats.resampling import Tally, draw_weights
from tests.stats.simulation import SEVERAL, SINGLE, coverage
from tests.stats.strategies import cases, scores

EVERYTHING = {"sensitivities": [0.8], "partial_from": [0.9], "average_precision": True, "prevalence": 0.05}


def flat(result):
    fields = [field if isinstance(field, dict) else {None: field} for field in vars(result).values()]
    return [estimate for field in fields for estimate in field.values()]


@pytest.mark.parametrize("size", [1, 5, 12, 300])
def test_weights_are_multinomial_within_each_stratum(size):
    weights = np.hstack(list(draw_weights((size, 40), 20001, np.random.default_rng(0))))
    assert weights.shape == (size + 40, 20001)
    assert set(weights[:size].sum(axis=0)) == {size}
    assert set(weights[size:].sum(axis=0)) == {40}
    assert np.cov(weights[:size]) == pytest.approx(np.squeeze(np.eye(size) - 1 / size), abs=0.06)
    assert weights.mean(axis=1) == pytest.approx(1, abs=0.035)
    assert (weights[:size] == 0).mean() == pytest.approx((1 - 1 / size) ** size, abs=0.005)


@given(cases(), scores, st.booleans(), st.sampled_from([0, 0.5, 0.8, 0.9]))
def test_a_replicate_equals_the_resampled_cases(case, threshold, every_positive, target):
    values, labels = case
    patients = np.arange(len(labels)) // 2
    weights = np.random.default_rng(0).integers(4, size=(patients[-1] + 1, 4))
    weights[patients[[labels.argmin(), labels.argmax()]]] += 1
    tally = Tally(values, labels, patients, threshold, every_positive)
    counts = tally.counts(weights.astype(np.float32))
    for column, drawn in enumerate(weights.T):
        rows = np.repeat(np.arange(len(labels)), drawn[patients])
        roc = stats.Roc(values[rows], labels[rows])
        assert counts.auc()[column] == pytest.approx(roc.auc())
        assert counts.partial_auc(target)[column] == pytest.approx(roc.partial_auc(target))
        for interpolate in (False, True):
            expected = (
                roc.sensitivity_at(target, interpolate).sensitivity,
                roc.specificity_at(target, interpolate).specificity,
            )
            found = (curves.sensitivity_at(target, interpolate)[column] for curves in (counts, counts.mirrored()))
            assert tuple(found) == pytest.approx(expected)
        assert counts.true_positives[tally.threshold_row, column] == (roc.positive_scores >= threshold).sum()
        assert counts.false_positives[tally.threshold_row, column] == (roc.negative_scores >= threshold).sum()
        if every_positive:
            assert counts.average_precision()[column] == pytest.approx(roc.average_precision())


@pytest.fixture(scope="module")
def sample():
    return SEVERAL.draw_cases(np.random.default_rng(0), 150, 60)


def test_every_figure_agrees_with_a_plain_loop(sample):
    values, labels, patients = sample

    def figures(rows):
        roc = stats.Roc(values[rows], labels[rows])
        frozen = (roc.positive_scores >= 1).mean(), (roc.negative_scores < 1).mean()
        areas = roc.partial_auc(0.9), roc.standardized_partial_auc(0.9), roc.average_precision()
        points = roc.sensitivity_at(0.9).sensitivity, roc.specificity_at(0.8).specificity
        return [roc.auc(), *points, *areas, *frozen, *stats.predictive_values(*frozen, 0.05)]

    rng, members = np.random.default_rng(1), [np.flatnonzero(patients == patient) for patient in range(210)]
    draws = ([*rng.integers(150, size=150), *rng.integers(150, 210, size=60)] for _ in range(2000))
    limits = np.quantile(
        [figures(np.concatenate([members[p] for p in draw])) for draw in draws], [0.025, 0.975], axis=0
    )
    found = flat(stats.bootstrap_roc(values, labels, [0.9], patients, 4000, threshold=1, **EVERYTHING))
    assert [estimate.value for estimate in found] == pytest.approx(figures(slice(None)))
    for estimate, (low, high) in zip(found, limits.T, strict=True):
        assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=(high - low) / 10)


def test_the_seed_and_not_the_row_order_decides(sample):
    values, labels, patients = sample
    result = stats.bootstrap_roc(values, labels, groups=patients)
    assert result == stats.bootstrap_roc(values[::-1], labels[::-1], groups=patients[::-1])
    assert result != stats.bootstrap_roc(values, labels, groups=patients, seed=1)


def test_paired_differences_use_the_same_replicates(sample):
    values, labels, patients = sample
    same = flat(
        stats.bootstrap_difference(values, 2 * values, labels, [0.9], patients, thresholds=(1, 2), **EVERYTHING)
    )
    assert [(d.value, d.low, d.high, d.p_value) for d in same] == [(0, 0, 0, 1)] * 10
    worse = np.random.default_rng(1).normal(values, 0.5)
    paired = stats.bootstrap_difference(values, worse, labels, groups=patients).auc
    unpaired = stats.bootstrap_difference_unpaired(values, labels, worse, labels, [], patients, patients).auc
    tests = (
        stats.delong_test(values, worse, labels, patients),
        stats.delong_test_unpaired(values, labels, worse, labels, patients, patients),
    )
    for found, test in zip((paired, unpaired), tests, strict=True):
        assert (found.low, found.high) == pytest.approx((test.low, test.high), abs=(test.high - test.low) / 10)
        assert found.p_value == pytest.approx(test.p_value, abs=0.05)


def test_replicates_without_a_negative_are_left_out():
    result = stats.bootstrap_roc([0, 1, 2, 3], [0, 1, 1, 1], groups=["a", "a", "b", "c"])
    assert result.auc == result.sensitivity[0.95] == stats.Estimate(1, 1, 1)


@pytest.mark.parametrize("option", [{"replicates": 1}, {"confidence": 95}, {"specificities": [95]}, {"prevalence": 2}])
def test_bad_options(option):
    with pytest.raises(InputError, match="must lie between"):
        stats.bootstrap_roc([0, 1], [0, 1], **option)


@pytest.mark.parametrize("population", [SINGLE, SEVERAL])
def test_intervals_cover_the_truth(population):
    covered = coverage(population, 300, 60, runs=200, replicates=200)
    ignoring_patients = covered.pop("AUC, DeLong with patients ignored")
    assert covered.min() >= 0.89, covered
    assert 0.93 <= covered.mean() <= 0.97
    assert (ignoring_patients < 0.85) == (population is SEVERAL)
