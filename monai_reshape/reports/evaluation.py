"""Every figure of the report, as one dictionary of strict JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape import stats
from monai_reshape.errors import InputError, check_rate, count
from monai_reshape.reports.cases import Cases, census, leaks, unit_of
from monai_reshape.reports.formatting import interval, plain, target
from monai_reshape.reports.probabilities import judge_probabilities

FORMAT_VERSION = 1
FEW_PATIENTS = 30
ALMOST_NOTHING = 0.10  # of the positives found, or of the negatives ruled out


def evaluate(
    predictions: pd.DataFrame,
    operating_point: stats.OperatingPoint | float | None,
    specificities: Sequence[float] = (0.90, 0.95, 0.98),
    seed: int = 0,
    *,
    replicates: int = 2000,
    prevalence: float | None = None,
    unit: str | None = None,
    patients_known: bool = True,
) -> dict[str, Any]:
    """Judge a model on its test split, at the frozen thresholds and re-thresholded at each specificity.

    Args:
        predictions: One row a case, with `score` and `label`. A label of -1 is masked, and its row counts nowhere.
            With `split`, only the rows of `test` count. With `patient`, every interval allows for a patient's several
            cases.
        operating_point: The frozen operating point, or a bare threshold chosen on other cases. With None the threshold
            for the highest of `specificities` is chosen on the test cases, and the results say so.
        specificities: Where to re-threshold; the operating point's own is added.
        seed: Of the bootstrap.
        replicates: Of the bootstrap.
        prevalence: Also give PPV, NPV and the share of each zone at this prevalence.
        unit: What a row is, such as "breast"; the counts called `images` are of these. By default "image", or "case"
            without a column `image`.
        patients_known: False where `patient` holds stand-ins, such as exams. The operating point can say so too.

    Returns:
        Strict JSON, described in docs/report.md. A figure is `{"value", "low", "high"}` with a 95% interval, and
        None stands for what is undefined.
    """
    cases, unit = Cases.from_predictions(predictions), unit or unit_of(predictions)
    point = operating_point if isinstance(operating_point, stats.OperatingPoint) else None
    wanted = [*specificities, *([point.specificity] if point else [])]
    targets = sorted({check_rate("specificity", value) for value in wanted})
    deployed = _deployed(cases, operating_point, targets)
    results: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "unit": unit,
        "test": census(cases.rows),
        "patients_known": patients_known and cases.has_patients and not (point and "patients_unknown" in point.caveats),
        "operating_point": point and point.to_dict(),
        "deployed": deployed,
        **dict.fromkeys(["empirical", "guarantee_cost", "alternative", "rule_out", "calibration", "at_prevalence"]),
        **(_further_thresholds(cases, point) if point else {}),
        "zones": _zones(cases, deployed["threshold"], point.rule_out if point else None, prevalence),
        **_threshold_free(cases, targets, replicates, seed),
        "bootstrap": {"replicates": replicates, "seed": seed},
    }
    if point and point.probability:
        results["calibration"] = judge_probabilities(cases, point.probability)
    if prevalence is not None:
        at = stats.performance_at_threshold(
            cases.scores, cases.labels, deployed["threshold"], cases.patients, prevalence
        )
        results["at_prevalence"] = {"prevalence": prevalence, "ppv": at.ppv, "npv": at.npv}
    results = plain(results)
    return results | {"warnings": leaks(predictions, unit, results["patients_known"]) + _warnings(results, cases)}


def _deployed(cases: Cases, point: stats.OperatingPoint | float | None, targets: list[float]) -> dict[str, Any]:
    if isinstance(point, stats.OperatingPoint):
        return _promised(cases, point, "specificity", point.specificity)
    if point is not None:
        if not math.isfinite(point):
            raise InputError(f"the threshold must be a finite number, got {point}")
        threshold, status, name = point, "given", "Given threshold"
        promise = "Not guaranteed: the threshold was given. The results hold only if it was chosen on other patients."
    elif targets:
        threshold = stats.empirical_threshold(cases.scores[~cases.labels], targets[-1])
        status, name = "test", "Threshold chosen on these cases"
        promise = (
            f"Not guaranteed: the threshold was chosen on these very cases, to give {target(targets[-1])} specificity. "
            "Results at it are optimistic and their intervals too narrow. A guarantee needs "
            f"{stats.negatives_needed(targets[-1]):,} more negative patients, held out for calibration."
        )
    else:
        raise InputError("give an operating point, a threshold or a specificity")
    at = _at_threshold(cases, threshold, status, f"{name} (not guaranteed)")
    return at | {"promise": promise, "falls_short": False, "almost_nothing": at["sensitivity"].value < ALMOST_NOTHING}


def _promised(cases: Cases, point: stats.OperatingPoint | stats.RuleOut, measure: str, aim: float) -> dict[str, Any]:
    """Judge a threshold that aims at this specificity or sensitivity."""
    at = _at_threshold(cases, point.threshold, "guaranteed" if point.guaranteed else point.rule, point.name)
    by_patient = point.guarantee == "patient" and not point.caveat
    return at | {
        "promise": point.promise,
        "falls_short": min(at[measure].high, at[f"patient_{measure}"].high if by_patient else 1) < aim,
        "almost_nothing": at["sensitivity" if measure == "specificity" else "specificity"].value < ALMOST_NOTHING,
    }


def _further_thresholds(cases: Cases, point: stats.OperatingPoint) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if point.rule in ("order_statistic", "cross_fitted"):
        name = "Empirical threshold (not guaranteed)"
        found["empirical"] = _at_threshold(cases, point.empirical_threshold, "empirical", name)
        found["guarantee_cost"] = _cost(cases, point.empirical_threshold, point.threshold)
        if (threshold := point.alternative_threshold) is not None:
            other = "case" if point.guarantee == "patient" else "patient"
            at = _at_threshold(cases, threshold, "alternative", f"The same rule by {other}")
            found["alternative"] = at | {"guarantee": other, "cost": _cost(cases, point.empirical_threshold, threshold)}
    if point.rule_out:
        found["rule_out"] = _promised(cases, point.rule_out, "sensitivity", point.rule_out.sensitivity)
    return found


def _at_threshold(cases: Cases, threshold: float, status: str, name: str) -> dict[str, Any]:
    judged = (cases.scores, cases.labels, threshold, cases.patients)
    found = {"status": status, "name": name, **vars(stats.performance_at_threshold(*judged))}
    wrong = stats.decide(cases.scores, threshold) != cases.labels
    for measure, members in (("sensitivity", cases.labels), ("specificity", ~cases.labels)):
        patients, failed = (len(np.unique(cases.patients[some])) for some in (members, members & wrong))
        found[f"patient_{measure}"] = stats.binomial_interval(patients - failed, patients)
    return found | {"likelihood_ratios": stats.likelihood_ratios(*judged)}


def _cost(cases: Cases, empirical: float, strict: float) -> stats.Estimate:
    """Sensitivity lost. One threshold finds all that the other does, so this is a share, not a difference."""
    before, after = (stats.decide(cases.scores[cases.labels], threshold) for threshold in (empirical, strict))
    share = stats.proportion(before != after, cases.patients[cases.labels])
    return share if before.sum() >= after.sum() else stats.Estimate(-share.value, -share.high, -share.low)


def _zones(cases: Cases, threshold: float, rule_out: stats.RuleOut | None, prevalence: float | None) -> dict[str, Any]:
    """Count the cases below, between and above the thresholds. Without a second one there is no `low` zone."""
    high = stats.decide(cases.scores, threshold)
    zones = {"middle": ~high, "high": high}
    if rule_out:
        low = ~stats.decide(cases.scores, rule_out.threshold)
        zones = {"low": low, "middle": ~low & ~high, "high": high}
    return {
        name: {
            "positive_images": (within & cases.labels).sum(),
            "negative_images": (within & ~cases.labels).sum(),
            "share": stats.proportion(within, cases.patients),
            "positive_share": stats.proportion(cases.labels[within], cases.patients[within]),
            "share_at_prevalence": prevalence
            and prevalence * within[cases.labels].mean() + (1 - prevalence) * within[~cases.labels].mean(),
        }
        for name, within in zones.items()
    }


def _threshold_free(cases: Cases, targets: list[float], replicates: int, seed: int) -> dict[str, Any]:
    scores, labels, patients = cases.scores, cases.labels, cases.patients
    roc = stats.Roc(scores, labels)
    drawn = stats.bootstrap_roc(scores, labels, targets, patients, replicates, seed, partial_from=targets)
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
        "auc": stats.auc_estimate(scores, labels, patients),
        "average_precision": stats.average_precision_estimate(scores, labels, patients, replicates, seed),
        "rethresholded": rows,
    }


def _warnings(results: dict[str, Any], cases: Cases) -> list[str]:
    warnings = []
    unit, known, point = results["unit"], results["patients_known"], results["operating_point"]
    for name, members in (("positive", cases.labels), ("negative", ~cases.labels)):
        if (patients := len(np.unique(cases.patients[members]))) < FEW_PATIENTS:
            few = count(patients, f"{name} patient") if known else count(int(members.sum()), f"{name} {unit}")
            warnings.append(f"These results rest on only {few}: go by the intervals, and take those of areas as rough.")
    if (results["auc"]["high"] or results["auc"]["value"]) < 0.5:
        warnings.append("The AUC is below 0.5. A higher score must mean more suspicious: check the scores and labels.")
    if not results["deployed"]["true_positives"] + results["deployed"]["false_positives"]:
        warnings.append("The threshold lies above every score, so nothing is called positive.")
    for key, measure, name in (
        ("deployed", "specificity", "threshold"),
        ("rule_out", "sensitivity", "lower threshold"),
    ):
        if (at := results[key]) and at["falls_short"]:
            by_patient = f" and {interval(at[f'patient_{measure}'])} by patient" if known else ""
            warnings.append(
                f"{measure.capitalize()} at the {name} falls short of {target(point.get(key, point)[measure])}: it is "
                f"{interval(at[measure])} by {unit}{by_patient}. "
                "If these cases differ from those that set the threshold, set it anew on cases like them."
            )
    return warnings
