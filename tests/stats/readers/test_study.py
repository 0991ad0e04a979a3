import math

import numpy as np
import pytest
from scipy import stats as scipy_stats

from monai_reshape import stats
from monai_reshape.errors import InputError
from monai_reshape.stats.readers import ReaderStudy
from monai_reshape.stats.readers.power import Pilot
from tests.stats.readers.simulation import roe_metz, simulated_study


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_equal_modalities_are_rejected_one_time_in_twenty_and_too_often_if_cases_are_taken_as_fixed(rng):
    studies = [simulated_study(rng) for _ in range(400)]
    assert 0.025 <= np.mean([study.compare().p_value < 0.05 for study in studies]) <= 0.08
    assert np.mean([study.compare(cases="fixed").p_value < 0.05 for study in studies[:100]]) > 0.15


def test_or_follows_its_formula_on_a_jackknife_done_the_slow_way(rng):
    ratings, labels = roe_metz(rng, readers=3, cases=20)
    ratings = np.concatenate([ratings, roe_metz(rng, readers=3, cases=20)[0][:1]]).round(1)
    rows = ratings.reshape(9, 20)
    figures = np.reshape([stats.roc_auc(row, labels) for row in rows], (3, 3))
    left_out = [[stats.roc_auc(np.delete(row, at), np.delete(labels, at)) for at in range(20)] for row in rows]
    covariance = np.cov(left_out, bias=True) * 19
    same_modality, same_reader = (np.equal.outer(index, index) for index in np.divmod(np.arange(9), 3))
    shared = covariance[same_modality & ~same_reader].mean() - covariance[~same_modality & ~same_reader].mean()
    residuals = figures - figures.mean(0) - figures.mean(1, keepdims=True) + figures.mean()
    interaction = (residuals**2).sum() / 4
    error = interaction + 3 * max(shared, 0)
    statistic, df = 3 * figures.mean(1).var(ddof=1) / error, 4 * (error / interaction) ** 2
    for method in ("OR", "DBM"):
        found = ReaderStudy.from_ratings(ratings, labels).compare(method=method)
        expected = (statistic, df, scipy_stats.f.sf(statistic, 2, df))
        assert (found.statistic, found.df, found.p_value) == pytest.approx(expected, rel=1e-9)


def test_special_cases_are_the_paired_t_test_and_delongs_test(rng):
    ratings, labels = roe_metz(rng)
    study = ReaderStudy.from_ratings(ratings, labels)
    figures = study.figures_of_merit()
    assert study.compare(cases="fixed").p_value == pytest.approx(scipy_stats.ttest_rel(*figures).pvalue)
    alone = study.select(readers=[2]).compare(readers="fixed", covariance="DeLong")
    assert alone.p_value == pytest.approx(stats.delong_test(*ratings[:, 1], labels).p_value)
    model = study.compare_model("1", modality="2", cases="fixed")
    expected = scipy_stats.ttest_1samp(figures[1, 0] - figures[1, 1:], 0)
    assert (model.statistic, model.df, model.p_value) == pytest.approx((expected.statistic, 3, expected.pvalue))
    assert study.mean_figures() == study.compare().modalities


@pytest.mark.parametrize("options", [{}, {"readers": "fixed"}, {"cases": "fixed"}, {"method": "DBM"}])
def test_identical_modalities_have_no_test(rng, options):
    ratings, labels = roe_metz(rng)
    with pytest.warns(RuntimeWarning, match="has no test"):
        found = ReaderStudy.from_ratings(ratings[[0, 0, 0]], labels).compare(**options)
    assert math.isnan(found.statistic) and math.isnan(found.p_value) and math.isnan(found.differences["1", "2"].p_value)


def test_one_reading_of_the_model_serves_every_modality(rng):
    whole = simulated_study(rng)
    readings = {key: marks for key, marks in whole.readings.items() if key[1] != "1"}
    study = ReaderStudy(readings | {("alone", "model"): whole.readings["2", "1"]}, "ROC")
    assert study.compare_model("model", modality="2") == whole.compare_model("1", modality="2")
    with pytest.raises(InputError, match="'model' has no ratings in modality '1'"):
        study.compare()


def test_specificity_at_the_readers_sensitivity_on_a_worked_example():
    labels = [1, 1, 1, 1, 0, 0, 0, 0, 0]
    ratings = [[9, 7, 5, 1, 8, 4, 3, 2, 0], [5, 4, 3, 1, 4, 4, 1, 1, 1], [4, 4, 4, 4, 5, 1, 1, 1, 1]]
    study = ReaderStudy.from_ratings([ratings], labels, readers=["model", "A", "B"])
    found = study.specificity_at_reader_sensitivity("model", positive_at=4, replicates=50)
    assert found.mean == stats.ReaderPoint(0.75, 0.7, 0.75, 0.8, model_threshold=5)
    assert found.readers["B"] == stats.ReaderPoint(1, 0.8, 1, 0.2, model_threshold=1)
    assert found.difference.value == pytest.approx(0.1)


def test_the_interval_for_specificity_at_the_readers_sensitivity_covers_the_truth(rng):
    # The model is drawn like an average reader, so at any sensitivity it gains nothing.
    covered = []
    for seed in range(60):
        study = simulated_study(rng, cases=160, reader_spread=0)
        found = study.specificity_at_reader_sensitivity("1", 0.6, "1", replicates=100, seed=seed).difference
        covered.append(found.low <= 0 <= found.high and found.high - found.low < 0.6)
    assert np.mean(covered) >= 0.88


def test_the_planned_size_gives_the_planned_power(rng):
    pilots = [simulated_study(rng, readers=8, cases=200, gain=0.45).compare() for _ in range(60)]
    components = {name: np.mean([pilot.components[name] for pilot in pilots]) for name in pilots[0].components}
    effect = np.diff(scipy_stats.norm.cdf(np.array([1.2, 1.65]) / np.sqrt(2 + 2 * 0.15**2))).item()
    size = Pilot(components, 200).sample_size(6, effect, 0.8, "RRRC", 0.05)
    found = [simulated_study(rng, readers=6, cases=size.cases, gain=0.45).compare().p_value < 0.05 for _ in range(250)]
    assert np.mean(found) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("options", [{}, {"readers": "fixed"}, {"cases": "fixed"}])
def test_the_sample_size_is_the_first_that_reaches_the_power(rng, options):
    study = simulated_study(rng, readers=8)
    size = study.sample_size(12, 0.05, **options)
    assert study.power(12, size.cases - 1, 0.05, **options) < 0.8 <= size.power
    assert study.power(12, 100, 0, **options) == pytest.approx(0.05)
    assert study.power(12, 10**6, 0.5, **options) == pytest.approx(1)


def test_too_few_readers_reach_the_power_with_no_number_of_cases(rng):
    size = simulated_study(rng, readers=8, cases=200, reader_spread=0.4).sample_size(2, 0.02)
    assert size.cases is None and size.power < 0.8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.compare(readers="fixed", cases="fixed"), "not both fixed"),
        (lambda study: study.compare(method="ANOVA"), "one of OR, DBM"),
        (lambda study: study.compare("wAFROC", covariance="DeLong"), "DeLong covariances are for"),
        (lambda study: study.compare(confidence=95), "did you mean 0.95"),
        (lambda study: study.select(["1"]).compare(), "two or more modalities"),
        (lambda study: study.select(readers=["1"]).compare(), "one reader cannot stand for others"),
        (lambda study: study.select(readers=["9"]), "no reader '9'"),
        (lambda study: study.compare_model("1"), "several modalities"),
        (lambda study: study.specificity_at_reader_sensitivity("1", 50, "1"), "call no case positive"),
        (lambda study: study.select(["1"]).sample_size(5, 0.05), "a pilot needs"),
        (lambda study: study.sample_size(1, 0.05), "at least 2 readers"),
        (lambda study: ReaderStudy(study.readings, "FROC").compare("Wilcoxon"), "this is an FROC study"),
        (lambda study: ReaderStudy.from_ratings([[[1, np.nan]]], [0, 1]), "must be finite"),
        (lambda study: ReaderStudy.from_ratings([[1, 2]], [0, 1]), "must be shaped"),
        (lambda study: ReaderStudy({**study.readings, (1, 1): stats.MatchedMarks(1, [], [], [], [])}), "same cases"),
    ],
)
def test_bad_requests_are_named(rng, call, message):
    with pytest.raises(InputError, match=message):
        call(simulated_study(rng))
