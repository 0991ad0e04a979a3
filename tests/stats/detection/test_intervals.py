from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from monai_reshape.stats import detection
from monai_reshape.stats.detection import MatchedMarks, bootstrap_froc, intervals
from tests.stats.detection.oracles import STUDIES, matched_marks, slow_figure


@given(STUDIES, st.integers(0, 1000), st.booleans())
def test_a_replicate_equals_the_study_with_its_cases_repeated(cases, seed, interpolate):
    cases = sorted(cases, key=lambda case: bool(case[1]))
    counts = np.random.default_rng(seed).integers(0, 3, len(cases))
    counts[[0, -1]] += 1
    drawn = [case for case, count in zip(cases, counts, strict=True) for _ in range(count)]
    with mock.patch.object(intervals, "draw_weights", return_value=[counts[:, None].astype(np.float32)]):
        found = bootstrap_froc(matched_marks(cases), [0, 0.3, 1], detection.FIGURES_OF_MERIT, interpolate=interpolate)
    for sample, field in ((cases, "value"), (drawn, "low")):
        matched = matched_marks(sample)
        assert getattr(found.luna16_score, field) == pytest.approx(detection.luna16_score(matched))
        for name, estimate in found.figures.items():
            assert getattr(estimate, field) == pytest.approx(slow_figure(sample, name))
        for rate, estimate in found.sensitivity.items():
            expected = detection.sensitivity_at_false_positives(matched, rate, interpolate).sensitivity
            assert getattr(estimate, field) == pytest.approx(expected)


def simulate(rng, patients=120, images=3):
    """Half of the patients have a lesion on each image; a patient's images are much alike. Two false marks an image."""
    cases = patients * images
    shared = np.repeat(rng.normal(size=(2, patients)), images, axis=1)
    false = np.repeat(0.9 * shared[0], 2) + np.sqrt(0.19) * rng.normal(size=2 * cases)
    true = 1 + 0.9 * shared[1, : cases // 2] + np.sqrt(0.19) * rng.normal(size=cases // 2)
    return MatchedMarks(cases, np.repeat(np.arange(cases), 2), false, np.arange(cases // 2), true)


def test_intervals_by_patient_cover_the_truth_and_those_by_image_do_not():
    rng, truth, covered = np.random.default_rng(0), special.ndtr(1 + special.ndtri(0.5 / 2)), []
    for seed in range(150):
        matched = simulate(rng)
        both = (bootstrap_froc(matched, [0.5], (), groups, 150, seed) for groups in (np.arange(360) // 3, None))
        covered.append([found.sensitivity[0.5].low <= truth <= found.sensitivity[0.5].high for found in both])
    by_patient, by_image = np.mean(covered, axis=0)
    assert 0.9 <= by_patient <= 0.99
    assert by_image < 0.88


def test_the_seed_decides_the_draws():
    matched = simulate(np.random.default_rng(1))
    first, again, other = (bootstrap_froc(matched, replicates=50, seed=seed) for seed in (0, 0, 1))
    assert first == again != other
