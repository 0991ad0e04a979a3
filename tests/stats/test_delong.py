import numpy as np
import pytest
from hypothesis import given

from monai_reshape import stats
from monai_reshape.errors import InputError
from monai_reshape.stats.delong import placements
from tests.stats.simulation import SEVERAL
from tests.stats.strategies import cases, pair_table


@given(cases())
def test_placements_are_means_of_the_pair_table(case):
    scores, labels = case
    of_negatives, of_positives = placements(scores[~labels], scores[labels])
    assert of_negatives == pytest.approx(pair_table(*case).mean(axis=0))
    assert of_positives == pytest.approx(pair_table(*case).mean(axis=1))


@given(cases(fewest=2))
def test_variance_and_covariance_follow_the_definition(case):
    first, labels = case
    second = np.roll(first, 1)
    tables = np.array([pair_table(scores, labels) for scores in (first, second)])
    expected = np.cov(tables.mean(axis=2)) / labels.sum() + np.cov(tables.mean(axis=1)) / (~labels).sum()
    for groups in (None, np.arange(len(labels))[::-1]):
        test = stats.delong_test(first, second, labels, groups)
        assert [test.first.variance, test.covariance, test.covariance, test.second.variance] == pytest.approx(
            expected.ravel()
        )


def test_copies_of_an_image_add_no_certainty():
    scores, labels, _ = SEVERAL.draw_cases(np.random.default_rng(0), 40, 20)
    copies = np.repeat(np.arange(len(scores)), 3)
    copied = stats.delong_interval(scores[copies], labels[copies], copies.astype(str))
    assert copied.variance == pytest.approx(stats.delong_interval(scores, labels).variance)


def test_variance_holds_where_a_patient_has_images_of_both_classes():
    rng = np.random.default_rng(0)
    patients, labels = np.repeat(np.arange(80), 4), np.tile([0, 0, 1, 1], 80)
    results = [
        stats.delong_interval(rng.normal(labels + 2 * rng.normal(size=80)[patients]), labels, patients)
        for _ in range(1000)
    ]
    assert np.mean([r.variance for r in results]) == pytest.approx(np.var([r.auc for r in results]), rel=0.15)


def test_a_model_does_not_differ_from_itself():
    test = stats.delong_test([1, 3, 2, 4], [10, 30, 20, 40], [0, 0, 1, 1])
    assert (test.difference, test.p_value) == (0, 1)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["a", "b", "c", "c"], "2 positive patients"),
        (["a", None, "c", "d"], "position 1"),
        ([1, 2, np.nan, 4], "position 2"),
        ([1, 2], "2 groups for 4"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(InputError, match=message):
        stats.delong_interval([1, 3, 2, 4], [0, 0, 1, 1], groups)
