"""The results in a few lines for the terminal."""

from collections.abc import Mapping
from typing import Any

from monai_reshape.reports.formatting import count, exact, interval, number, target


def describe_cases(results: Mapping[str, Any]) -> str:
    """Say how many images and patients were judged."""
    test, unit = results["test"], results["unit"]
    patients = f" of {count(test['patients'], 'patient')}" if results["patients_known"] else ""
    return f"{count(test['images'], unit)}{patients} ({count(test['positive_images'], f'positive {unit}')})"


def describe_cost(cost: Mapping[str, float]) -> str:
    """Say how much sensitivity the guaranteed threshold gives up."""
    if cost["value"] < 0:
        return "Here the guaranteed threshold is the lower one, so the guarantee costs no sensitivity."
    value, low, high = (100 * cost[key] for key in ("value", "low", "high"))
    return f"The guarantee costs {value:.1f} ({low:.1f} to {high:.1f}) percentage points of sensitivity."


def summary_text(results: Mapping[str, Any]) -> str:
    """Return the main figures of `evaluate`, with 95% intervals in brackets."""
    deployed, empirical, stated = results["deployed"], results["empirical"], results["at_prevalence"]
    lines = [
        f"Test set: {describe_cases(results)}. In brackets: 95% intervals.",
        f"AUC {interval(results['auc'], number)}",
        *_threshold_lines(deployed),
        f"  {deployed['promise']}",
    ]
    if stated:
        ppv, npv = interval(stated["ppv"]), interval(stated["npv"])
        lines.append(f"  At {target(stated['prevalence'])} prevalence: PPV {ppv}, NPV {npv}")
    if empirical:
        lines += _threshold_lines(empirical)
        lines.append(f"  {describe_cost(results['guarantee_cost'])}")
    if results["rethresholded"]:
        lines.append("With the threshold chosen on the test set itself (not guaranteed):")
    for row in results["rethresholded"]:
        lines.append(
            f"  at {target(row['target_specificity'])} specificity, sensitivity {interval(row['sensitivity'])}"
        )
    for unit, level in results.get("levels", {}).items():
        lines.append(f"By {unit}: AUC {interval(level['auc'], number)}")
    if classes := results.get("classes"):
        lines.append(
            f"All classes: macro AUC {interval(classes['macro_auc'], number)}, "
            f"macro F1 {interval(classes['macro_f1'], number)}, accuracy {interval(classes['accuracy'])}"
        )
    return "\n".join(lines + [f"Warning: {warning}" for warning in results["warnings"]])


def _threshold_lines(result: Mapping[str, Any]) -> list[str]:
    return [
        f"{result['name']}: positive at or above {exact(result['threshold'])}",
        f"  sensitivity {interval(result['sensitivity'])}, specificity {interval(result['specificity'])}",
    ]
