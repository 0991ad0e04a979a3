"""One finding's results as tables of text, for the page and for a manuscript."""

from collections.abc import Mapping, Sequence
from typing import Any

from monai_reshape.errors import count
from monai_reshape.reports.formatting import Cell, Table, area, bounds, exact, number, percent, ratio, stacked, target
from monai_reshape.reports.wording import Wording


def thresholds_table(words: Wording) -> Table:
    """Tabulate what each frozen threshold does, a column for each."""
    results = words.results
    keys = [key for key in ("deployed", "alternative", "empirical", "rule_out") if results.get(key)]
    columns = [results[key] for key in keys]
    shares = {"Sensitivity": "sensitivity", "Specificity": "specificity"}
    if results["patients_known"]:
        shares[f"Negative patients without a {words.false_positive}"] = "patient_specificity"
    rows: list[list[Cell]] = [["Threshold", *(exact(at["threshold"]) for at in columns)]]
    for name, key in (shares | {"PPV": "ppv", "NPV": "npv"}).items():
        rows.append([name, *(stacked(at[key]) for at in columns)])
    for side in ("positive", "negative"):
        rows.append([f"Likelihood ratio of a {side} call", *(_ratio(at["likelihood_ratios"][side]) for at in columns)])
    header = [words.name(key) + ", not deployed" * (key in ("alternative", "empirical")) for key in keys]
    return Table("Thresholds", "", ["Figure", *header], rows)


def _ratio(estimate: Mapping[str, Any]) -> Cell:
    infinite = estimate["value"] is None and estimate["low"] is not None
    return ("infinite", bounds(estimate, ratio)) if infinite else stacked(estimate, ratio)


def zones_table(words: Wording) -> Table:
    """Tabulate the cases that are ruled out, left to a reader and flagged."""
    zones, rows = words.results["zones"], []
    names = {words.cleared: "Ruled out", "middle": "Uncertain: left to a reader", words.flagged: "Flagged"}
    sides = ("negative", "positive") if words.absent else ("positive", "negative")
    for key in (key for key in names if key in zones):
        present, absent = (zones[key][f"{side}_images"] for side in sides)
        risk = zones[key]["positive_share"]
        if words.absent and risk["value"] is not None:
            risk = {"value": 1 - risk["value"], "low": 1 - risk["high"], "high": 1 - risk["low"]}
        counts = (
            (count(present), "missed") if key == words.cleared else count(present),
            (count(absent), "false alarms") if key == words.flagged else count(absent),
        )
        rows.append([names[key], stacked(zones[key]["share"]), *counts, stacked(risk)])
    header = ["Zone", "Share of the workload", f"{words.unit.capitalize()}s with the finding", "Without it"]
    return Table("Zones", "", [*header, "Chance of the finding"], rows)


def rethresholded_table(results: Mapping[str, Any]) -> Table:
    """Tabulate sensitivity and partial areas at each specificity."""
    rows = [
        [
            target(row["target_specificity"]),
            stacked(row["sensitivity"]),
            percent(row["specificity"]),
            exact(row["threshold"]),
            stacked(row["partial_auc"], area),
            stacked(row["standardized_partial_auc"], number),
        ]
        for row in results["rethresholded"]
    ]
    header = ["Specificity of at least", "Sensitivity", "Specificity reached", "Threshold", "Partial AUC"]
    return Table("Re-thresholded", "", [*header, "Standardised"], rows)


def calibration_table(calibration: Mapping[str, Any]) -> Table:
    """Tabulate the Brier score, slope and intercept."""
    rows = [
        [
            f"{name} a prevalence of {percent(found['prevalence'])}",
            stacked(found["brier"], number),
            *(stacked(found[key], ratio) for key in ("slope", "intercept")),
        ]
        for name, found in (("As given, for", calibration), ("Moved to", calibration["moved"]))
        if found
    ]
    return Table("Calibration", "", ["Probability", "Brier score", "Slope", "Intercept"], rows)


def subgroups_table(results: Mapping[str, Any], column: str, levels: Sequence[Mapping[str, Any]]) -> Table:
    """Tabulate one column's `subgroup_results`."""
    known = results["patients_known"]
    rows = [
        [
            level["name"],
            *[count(level["patients"])] * known,
            f"{count(level['positive_images'])} / {count(level['negative_images'])}",
            stacked(level["sensitivity"]),
            stacked(level["specificity"]),
            stacked(level["auc"], number),
        ]
        for level in levels
    ]
    header = [column, *["Patients"] * known, f"Positive / negative {results['unit']}s"]
    return Table("Subgroups", "", [*header, "Sensitivity", "Specificity", "AUC"], rows)
