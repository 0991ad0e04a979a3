"""Every deterministic figure that pROC, PRROC and scikit-learn give for the aSAH study."""

import json

import numpy as np
import pandas as pd
import pytest

from monai_reshape import stats


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-12)


@pytest.fixture(scope="module")
def study(shared):
    return pd.read_csv(shared / "reference/asah/data.csv"), json.loads(
        (shared / "reference/asah/expected.json").read_text()
    )


@pytest.fixture(params=["s100b", "wfns"])
def marker(request, study):
    table, expected = study
    return table[request.param], table["label"], expected["markers"][request.param]


def test_curve_auc_and_delong_interval(marker):
    scores, labels, expected = marker
    curve, interval = stats.roc_curve(scores, labels), stats.delong_interval(scores, labels)
    assert curve.specificity[::-1] == close(expected["roc_points"]["specificity"])
    assert curve.sensitivity[::-1] == close(expected["roc_points"]["sensitivity"])
    assert [stats.roc_auc(scores, labels), interval.auc] == close([expected["auc"]] * 2)
    assert [interval.variance, interval.low, interval.high] == close(
        [expected["delong_variance"], *expected["delong_ci95"]]
    )


def test_sensitivity_at_specificity(marker):
    scores, labels, expected = marker
    for row in expected["sensitivity_at_specificity"]:
        roc, target, step = stats.Roc(scores, labels), row["target_specificity"], row["step"]
        assert roc.sensitivity_at(target, interpolate=True).sensitivity == close(row["interpolated_sensitivity"])
        point = roc.sensitivity_at(target)
        assert [point.sensitivity, point.specificity] == close([step["sensitivity"], step["specificity"]])
        assert (point.true_positives, point.false_positives) == (step["tp"], step["fp"])
        assert point.threshold == (step["threshold_observed"] or np.inf)
        assert roc.midpoint(point.threshold) == close(step["threshold_midpoint"] or np.inf)


def test_areas(marker):
    scores, labels, expected = marker
    for row in expected["partial_auc"]:
        arguments = scores, labels, row["range"][0], row["focus"]
        assert stats.partial_auc(*arguments) == close(row["raw"])
        assert stats.standardized_partial_auc(*arguments) == close(row["mcclish"])
    for name, area in expected["pr_auc"].items():
        assert stats.pr_auc(scores, labels, name.removeprefix("prroc_")) == close(area)


def test_bootstrap_intervals(marker):
    scores, labels, expected = marker
    expected = expected["bootstrap_ci95"]
    found = stats.bootstrap_roc(scores, labels, [0.9, 0.95, 0.98], replicates=20000, interpolate=True)
    assert [found.auc.low, found.auc.high] == pytest.approx(expected["auc"], abs=0.005)
    for target, estimate in found.sensitivity.items():
        assert [estimate.low, estimate.high] == pytest.approx(
            expected["interpolated_sensitivity"][str(target)], abs=0.025
        )


def test_paired_delong(study):
    table, expected = study
    for row in expected["delong_paired"]:
        arguments = table[row["first"]], table[row["second"]], table["label"]
        test = stats.delong_test(*arguments)
        found = [test.difference, test.covariance, test.statistic, test.p_value, test.low, test.high]
        assert found == close([row["difference"], row["covariance"], row["z"], row["p"], *row["ci95"]])
        assert stats.delong_test(*arguments, alternative="greater").p_value == close(row["p_first_greater"])


def test_unpaired_delong(study):
    table, expected = study
    women, men = (table[table["gender"] == gender] for gender in ("Female", "Male"))
    for row in expected["delong_unpaired"]:
        test = stats.delong_test_unpaired(women[row["marker"]], women["label"], men[row["marker"]], men["label"])
        assert [test.first.auc, test.second.auc, test.first.variance, test.second.variance] == close(
            row["auc"] + row["variance"]
        )
        assert [test.statistic, test.df, test.p_value] == close([row["t"], row["df"], row["p"]])
