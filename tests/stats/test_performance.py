import numpy as np
import pytest
from scipy.stats import binomtest

from monai_reshape import stats
from monai_reshape.errors import InputError
from tests.stats.simulation import SEVERAL, Population


@pytest.mark.parametrize("method", ["exact", "wilson"])
@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (0, 10), (3, 10), (10, 10), (980, 1000)])
def test_binomial_intervals_agree_with_scipy(successes, trials, method):
    found = stats.binomial_interval(successes, trials, 0.9, method)
    assert (found.low, found.high) == pytest.approx(binomtest(successes, trials).proportion_ci(0.9, method), abs=1e-10)
    assert stats.proportion(np.arange(trials) < successes, np.arange(trials), 0.9, method) == found


@pytest.mark.parametrize("successes", [0, 10])
def test_at_0_and_100_percent_a_patient_counts_once(successes):
    patients = np.repeat(np.arange(10), 4)
    assert stats.proportion(patients < successes, patients) == stats.binomial_interval(successes, 10)


def test_images_that_do_not_cluster_count_nearly_in_full():
    outcomes = np.random.default_rng(0).random(4000) < 0.3
    by_patient, by_image = stats.proportion(outcomes, np.arange(4000) // 4), stats.proportion(outcomes)
    assert 1 <= (by_patient.high - by_patient.low) / (by_image.high - by_image.low) < 1.06


@pytest.mark.parametrize("population", [SEVERAL, Population((4,), correlation=0.95)])
@pytest.mark.parametrize(("patients", "threshold"), [(10, 0), (10, 1.5), (200, 2.05)])
def test_coverage_with_few_patients_or_few_errors(population, patients, threshold):
    rng, true = np.random.default_rng(0), population.image_specificity(threshold)
    draws = (population.draw(rng, patients) for _ in range(500))
    found = [stats.proportion(scores < threshold, groups) for scores, groups in draws]
    assert np.mean([estimate.low <= true <= estimate.high for estimate in found]) >= 0.94


def test_counts_and_predictive_values():
    scores, labels = np.repeat([1, 0, 1, 0], [80, 20, 45, 855]), np.repeat([1, 0], [100, 900])
    result = stats.performance_at_threshold(scores, labels, 1)
    assert (result.true_positives, result.false_negatives, result.false_positives, result.true_negatives) == (
        80,
        20,
        45,
        855,
    )
    assert (result.ppv, result.npv) == (stats.binomial_interval(80, 125), stats.binomial_interval(855, 875))
    rare = stats.performance_at_threshold(scores, labels, 1, prevalence=0.01)
    assert (rare.ppv.value, rare.npv.value) == pytest.approx((80 / (80 + 495), 9405 / (9405 + 20)))
    logit = np.log(80 / 495) + np.array([-1.96, 1.96]) * np.sqrt(0.2 / 80 + 0.95 / 45)  # Mercaldo's interval
    assert (rare.ppv.low, rare.ppv.high) == pytest.approx(1 / (1 + np.exp(-logit)), abs=0.005)


@pytest.mark.parametrize("prevalence", [None, 0.01])
def test_a_perfect_result_keeps_intervals_and_an_empty_one_is_undefined(prevalence):
    labels = np.arange(50) < 10
    perfect = stats.performance_at_threshold(labels, labels, 1, prevalence=prevalence)
    for estimate in (perfect.sensitivity, perfect.specificity, perfect.ppv, perfect.npv):
        assert 0 < estimate.low < estimate.value == estimate.high == 1
    assert np.isnan(stats.performance_at_threshold(labels, labels, 2, prevalence=prevalence).ppv.value)


def test_paired_difference_agrees_with_mcnemar_on_few_cases():
    for only_a in range(9):
        found = stats.paired_difference(np.arange(12) < only_a, np.zeros(12, bool))
        assert found.low < found.value == only_a / 12 < found.high
        assert (found.low > 0) == (0.5**only_a < 0.05)  # the mid-p value


def test_differences_cover_the_truth():
    rng, true, covered = np.random.default_rng(0), 0.5 - SEVERAL.image_specificity(-0.5), []
    for _ in range(400):
        (scores, patients), (others, their_patients) = SEVERAL.draw(rng, 60), SEVERAL.draw(rng, 60)
        paired = stats.paired_difference(scores < 0, 0.8 * scores + 0.6 * rng.normal(size=len(scores)) < -0.5, patients)
        unpaired = stats.difference_of(
            stats.proportion(scores < 0, patients), stats.proportion(others < -0.5, their_patients)
        )
        covered.append([found.low <= true <= found.high for found in (paired, unpaired)])
    assert np.mean(covered, axis=0) == pytest.approx(0.965, abs=0.03)


def test_a_nan_threshold_is_refused():
    with pytest.raises(InputError, match="NaN"):
        stats.decide([1.0], np.nan)
