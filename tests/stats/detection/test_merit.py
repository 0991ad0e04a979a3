import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_reshape.errors import InputError
from monai_reshape.stats import detection
from monai_reshape.stats.detection import MatchedMarks
from monai_reshape.stats.detection.merit import AREA_CURVES, jackknife
from tests.stats.detection.oracles import MISSED, STUDIES, matched_marks, slow_figure


@given(STUDIES)
def test_figures_and_the_areas_under_their_curves_equal_a_count_of_pairs(cases):
    matched = matched_marks(cases)
    for name in detection.FIGURES_OF_MERIT:
        assert detection.figure_of_merit(matched, name) == pytest.approx(slow_figure(cases, name)), name
    for name, kind in AREA_CURVES.items():
        curve = detection.detection_curve(matched, kind)
        assert np.trapezoid(curve.y, curve.x) == pytest.approx(slow_figure(cases, name)), name
        assert kind == "FROC" or (curve.x[-1], curve.y[-1]) == pytest.approx((1, 1))


@given(STUDIES)
def test_closed_form_jackknife_equals_leaving_each_case_out(cases):
    only = {"MaxLLF": True, "HrSe": True, "MaxNLF": False, "HrSp": False}
    for name in detection.FIGURES_OF_MERIT:
        left_out = [at for at, case in enumerate(cases) if only.get(name, bool(case[1])) == bool(case[1])]
        expected = [slow_figure(cases[:at] + cases[at + 1 :], name) for at in left_out]
        assert list(jackknife(matched_marks(cases), name).left_out) == pytest.approx(expected, abs=1e-12), name


@given(STUDIES, st.sampled_from([0, 0.1, 0.25, 0.5, 1, 8]))
def test_sensitivity_at_a_rate_is_the_best_that_a_threshold_attains(cases, rate):
    false, true = (np.array([score for case in cases for score in case[field]]) for field in (0, 1))
    points = [
        ((true >= threshold).mean(), threshold, (false >= threshold).sum() / len(cases))
        for threshold in {np.inf, *false, *true} - {MISSED}
    ]
    sensitivity, threshold, reached = max(point for point in points if point[2] <= rate)
    found = detection.sensitivity_at_false_positives(matched_marks(cases), rate)
    assert found == detection.FrocPoint(sensitivity, reached, threshold)


def test_a_perfect_detector_of_two_lesions_scores_one_even_with_negative_scores():
    assert detection.luna16_score(MatchedMarks(2, [], [], [0, 1], [-3, -4])) == 1
    assert detection.luna16_score(MatchedMarks(2, [], [], [0, 1], [-3, MISSED])) == 0.5
    assert detection.luna16_score(MatchedMarks(2, [], [], [0, 1], [MISSED, MISSED])) == 0


def test_a_rate_met_exactly_counts_and_a_tie_interpolates_only_on_request():
    exact = MatchedMarks(100, np.arange(29), np.ones(29), [0], [0.5])
    assert detection.sensitivity_at_false_positives(exact, 0.29).sensitivity == 1  # 0.29 * 100 < 29
    tied = MatchedMarks(1, [0], [1], [0], [1])
    assert detection.sensitivity_at_false_positives(tied, 0.25).sensitivity == 0
    assert detection.sensitivity_at_false_positives(tied, 0.25, interpolate=True).sensitivity == 0.25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MatchedMarks(2, [0], [np.nan], [1], [1]), "must be finite"),
        (lambda: MatchedMarks(2, [0], [1], [1], [np.nan]), "must be finite"),
        (lambda: MatchedMarks(2, [2], [1], [1], [1]), "from 0 to 1"),
        (lambda: MatchedMarks(2, [0, 1], [1], [1], [1]), "one case for each score"),
        (lambda: MatchedMarks(2, [0], [1], [1], [1], [0]), "nor all 0"),
        (lambda: detection.luna16_score(MatchedMarks(2, [0], [1], [], [])), "has a lesion"),
        (lambda: detection.luna16_score(MatchedMarks(1, [], [], [0], [1]), [-1]), "none below 0"),
        (lambda: detection.figure_of_merit(MatchedMarks(1, [], [], [0], [1])), "use wAFROC1"),
        (lambda: detection.figure_of_merit(MatchedMarks(2, [], [], [0], [1]), "wafrok"), "did you mean 'wAFROC'"),
        (lambda: jackknife(MatchedMarks(3, [], [], [0], [1])), "at least two cases"),
    ],
)
def test_what_has_no_answer_is_an_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
