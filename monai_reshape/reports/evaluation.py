"""Every figure of the report, as one dictionary of strict JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape import stats
from monai_reshape.errors import InputError, check_rate
from monai_reshape.reports.cases import Cases, census, leaks
from monai_reshape.reports.formatting import count, interval, plain, target

FORMAT_VERSION = 1
FEW_PATIENTS = 30

# What a threshold is called wherever it appears, by its status.
THRESHOLD_NAMES = {
    "guaranteed": "Guaranteed threshold",
    "empirical": "Empirical threshold (not guaranteed)",
    "given": "Given threshold (not guaranteed)",
    "test": "Threshold chosen on these cases (not guaranteed)",
}


def evaluate(
    predictions: pd.DataFrame,
    operating_point: stats.OperatingPoint | float | None,
    specificities: Sequence[float] = (0.90, 0.95, 0.98),
    seed: int = 0,
    *,
    replicates: int = 2000,
    prevalence: float | None = None,
    unit: str = "image",
) -> dict[str, Any]:
    """Judge a model on its test split, at the frozen threshold and re-thresholded at each specificity.

    Args:
        predictions: One row an image, with `score` and `label`. With `split`, only the rows of `test` count. With
            `patient`, every interval allows for a patient's several images.
        operating_point: The frozen operating point, or a bare threshold chosen on other cases. With None the threshold
            for the highest of `specificities` is chosen on the test cases, and the results say so.
        specificities: Where to re-threshold; the operating point's own is added.
        seed: Of the bootstrap.
        replicates: Of the bootstrap.
        prevalence: Also give PPV and NPV at this prevalence.
        unit: What a row is, such as "breast". The counts called `images` are then of these.

    Returns:
        Strict JSON, described in docs/report.md. A figure is `{"value", "low", "high"}` with a 95% interval, and
        None stands for what is undefined.
    """
    cases = Cases.from_predictions(predictions)
    point = operating_point if isinstance(operating_point, stats.OperatingPoint) else None
    wanted = [*specificities, *([point.specificity] if point else [])]
    targets = sorted({check_rate("specificity", value) for value in wanted})
    results: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "unit": unit,
        "test": census(cases.rows),
        "patients_known": "patient" in cases.rows,
        "operating_point": point and point.to_dict(),
        "deployed": _deployed(cases, operating_point, targets),
        "empirical": None,
        "guarantee_cost": None,
        "at_prevalence": None,
        **_threshold_free(cases, targets, replicates, seed),
        "bootstrap": {"replicates": replicates, "seed": seed},
    }
    threshold = results["deployed"]["threshold"]
    if point and point.guaranteed:
        results["empirical"] = _at_threshold(cases, point.empirical_threshold, "empirical")
        results["guarantee_cost"] = _cost(cases, point)
    if prevalence is not None:
        stated = stats.performance_at_threshold(cases.scores, cases.labels, threshold, cases.patients, prevalence)
        results["at_prevalence"] = {"prevalence": prevalence, "ppv": stated.ppv, "npv": stated.npv}
    results = plain(results)
    return results | {"warnings": leaks(predictions) + _warnings(results, cases)}


def _deployed(cases: Cases, point: stats.OperatingPoint | float | None, targets: list[float]) -> dict[str, Any]:
    if isinstance(point, stats.OperatingPoint):
        threshold, status, promise = point.threshold, "guaranteed" if point.guaranteed else "empirical", point.promise
    elif point is not None:
        if not math.isfinite(point):
            raise InputError(f"the threshold must be a finite number, got {point}")
        threshold, status = point, "given"
        promise = "Not guaranteed: the threshold was given. The results hold only if it was chosen on other patients."
    elif targets:
        threshold, status = stats.empirical_threshold(cases.scores[~cases.labels], targets[-1]), "test"
        promise = (
            f"Not guaranteed: the threshold was chosen on these very cases, to give {target(targets[-1])} specificity. "
            "Results at it are optimistic and their intervals too narrow. A guarantee needs "
            f"{stats.negatives_needed(targets[-1]):,} more negative patients, held out for calibration."
        )
    else:
        raise InputError("give an operating point, a threshold or a specificity")
    return _at_threshold(cases, threshold, status) | {"promise": promise}


def _at_threshold(cases: Cases, threshold: float, status: str) -> dict[str, Any]:
    performance = stats.performance_at_threshold(cases.scores, cases.labels, threshold, cases.patients)
    negative = cases.patients[~cases.labels]
    patients, alarmed = (
        len(np.unique(some)) for some in (negative, negative[stats.decide(cases.scores[~cases.labels], threshold)])
    )
    cleared = stats.binomial_interval(patients - alarmed, patients)
    return {"status": status, "name": THRESHOLD_NAMES[status], **vars(performance), "patient_specificity": cleared}


def _cost(cases: Cases, point: stats.OperatingPoint) -> stats.Estimate:
    """Sensitivity lost. One threshold finds all that the other does, so this is a share, not a difference."""
    scores = cases.scores[cases.labels]
    empirical, guaranteed = stats.decide(scores, point.empirical_threshold), stats.decide(scores, point.threshold)
    share = stats.proportion(empirical != guaranteed, cases.patients[cases.labels])
    return share if empirical.sum() >= guaranteed.sum() else stats.Estimate(-share.value, -share.high, -share.low)


def _threshold_free(cases: Cases, targets: list[float], replicates: int, seed: int) -> dict[str, Any]:
    scores, labels, patients = cases.scores, cases.labels, cases.patients
    roc = stats.Roc(scores, labels)
    drawn = stats.bootstrap_roc(
        scores, labels, targets, patients, replicates, seed, partial_from=targets, average_precision=True
    )
    rows = []
    for specificity in targets:
        point, resampled = roc.sensitivity_at(specificity), drawn.sensitivity[specificity]
        # Resampling few positives shows too little spread, and none at 0 or 100%: never claim more than a count can.
        counted = stats.proportion(stats.decide(scores[labels], point.threshold), patients[labels])
        low, high = min(resampled.low, counted.low), max(resampled.high, counted.high)
        rows.append(
            {
                "target_specificity": specificity,
                "sensitivity": stats.Estimate(point.sensitivity, low, high),
                "specificity": point.specificity,
                "threshold": point.threshold,
                "interpolated_sensitivity": roc.sensitivity_at(specificity, interpolate=True).sensitivity,
                "partial_auc": drawn.partial_auc[specificity],
                "standardized_partial_auc": drawn.standardized_partial_auc[specificity],
            }
        )
    return {
        "auc": auc_estimate(scores, labels, patients),
        "average_precision": drawn.average_precision,
        "rethresholded": rows,
    }


def auc_estimate(scores: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> stats.Estimate:
    """The AUC with DeLong's interval on the logit scale, which keeps its coverage on few cases and near 1."""
    fewest = min(len(np.unique(patients[members])) for members in (labels, ~labels))
    if fewest < 2:
        return stats.Estimate(stats.roc_auc(scores, labels) if fewest else math.nan, math.nan, math.nan)
    result = stats.delong_interval(scores, labels, patients, logit=True)
    if result.auc in (0, 1):  # no spread to measure, but `fewest` independent pairs all rank one way
        return stats.binomial_interval(result.auc * fewest, fewest)
    return stats.Estimate(result.auc, result.low, result.high)


def _warnings(results: dict[str, Any], cases: Cases) -> list[str]:
    warnings = []
    deployed, point = results["deployed"], results["operating_point"]
    for name, members in (("positive", cases.labels), ("negative", ~cases.labels)):
        if (patients := len(np.unique(cases.patients[members]))) < FEW_PATIENTS:
            warnings.append(
                f"The test set has only {count(patients, f'{name} patient')}: go by the intervals, and take those "
                "of the areas as rough."
            )
    if (results["auc"]["high"] or results["auc"]["value"]) < 0.5:
        warnings.append("The AUC is below 0.5. A higher score must mean more suspicious: check the scores and labels.")
    if not deployed["true_positives"] + deployed["false_positives"]:
        warnings.append("The threshold lies above every test score, so nothing is called positive.")
    promised = deployed["patient_specificity" if deployed["status"] == "guaranteed" else "specificity"]
    if point and min(promised["high"], deployed["specificity"]["high"]) < point["specificity"]:
        warnings.append(
            f"Specificity on the test set falls short of {target(point['specificity'])}: it is "
            f"{interval(deployed['specificity'])} by {results['unit']} and "
            f"{interval(deployed['patient_specificity'])} by patient. "
            "If these patients differ from those who set the threshold, set it anew on patients like them."
        )
    return warnings
