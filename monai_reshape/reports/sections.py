"""A report's findings, and the table that gives an overview of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from monai_reshape.errors import count
from monai_reshape.reports.cases import census, in_test
from monai_reshape.reports.formatting import UNDEFINED, Cell, Table, number, stacked, tables_text
from monai_reshape.reports.wording import Wording, opening


@dataclass(frozen=True, eq=False)
class Section:
    """One finding of a report.

    Args:
        name: What counts as positive, such as "Effusion". With "absence of Effusion" or "normal", a false positive
            is called a missed finding.
        predictions: The table that `evaluate` was given; `image` names the errors.
        results: What `evaluate` returned, or None for a finding too rare for a threshold or a test.
        reason: Why there are no results.
        detection: What `evaluate_detection` returned, for a FROC section.
        overlays: Pictures of saliency, each with `name`, `score` and the address `picture`.
        splits: `patient`, `split` and this finding's `label` of every case, training included.
    """

    name: str
    predictions: pd.DataFrame
    results: Mapping[str, Any] | None
    reason: str | None = None
    detection: Mapping[str, Any] | None = None
    overlays: Sequence[Mapping[str, Any]] = ()
    splits: pd.DataFrame | None = None


def judged_results(sections: Sequence[Section]) -> list[Mapping[str, Any]]:
    """Return the results of the sections that have any."""
    return [section.results for section in sections if section.results]


def overview_table(sections: Sequence[Section]) -> Table:
    """Tabulate the main figures, a row for each finding."""
    wordings = [Wording(section.results, section.name) if section.results else None for section in sections]
    header = ["AUC", "Sensitivity", "Specificity", *["Ruled out"] * any(own and own.rules_out for own in wordings)]
    rows = []
    for section, words in zip(sections, wordings, strict=True):
        figures: list[Cell] = [UNDEFINED] * len(header)
        if words is None:
            test, remark = census(section.predictions[in_test(section.predictions)]), section.reason or "No results"
        else:
            test, at = words.results["test"], words.results["deployed"]
            figures[:3] = stacked(words.results["auc"], number), stacked(at["sensitivity"]), stacked(at["specificity"])
            if words.rules_out:
                figures[3] = stacked(words.results["zones"][words.cleared]["share"])
            remark = at["name"].replace(" threshold", "")
            remark += f"; {'rules out' if words.absent else 'finds'} almost nothing" * at["almost_nothing"]
            remark += "; falls short here" * at["falls_short"]
            if lower := words.results["rule_out"]:
                name = "lower threshold" if words.absent else "rule-out"
                remark += f"; {name} not guaranteed" * (at["status"] == "guaranteed" != lower["status"])
                remark += f"; {name} falls short here" * lower["falls_short"]
        counts = " / ".join(count(test[key]) for key in ("positive_images", "negative_images") if key in test)
        rows.append([section.name, counts or UNDEFINED, *figures, remark])
    return Table("Findings, with 95% intervals", "", ["Finding", "Positive / negative", *header, "Threshold"], rows)


def overview_text(sections: Sequence[Section]) -> str:
    """Return the overview table for the terminal, and the findings' warnings.

    Args:
        sections: The findings.
    """
    concerned: dict[str, list[str]] = {}
    for section in sections:
        for warning in section.results["warnings"] if section.results else ():
            concerned.setdefault(warning, []).append(section.name)
    judged = judged_results(sections)
    warnings = [
        f"Warning: {warning}" if 1 < len(names) == len(judged) else f"Warning for {', '.join(names)}: {warning}"
        for warning, names in concerned.items()
    ]
    return "\n".join([*opening(judged), tables_text([overview_table(sections)]), *warnings])
