"""A study's results as the tables that the terminal and the page both show."""

from collections.abc import Callable, Mapping
from typing import Any

from monai_reshape.errors import count
from monai_reshape.reports.formatting import (
    UNDEFINED,
    Cell,
    Table,
    number,
    p_value,
    percent,
    points,
    signed,
    stacked,
    tables_text,
    target,
)
from monai_reshape.reports.studies.cohorts import ALPHA
from monai_reshape.reports.studies.wording import describe_study, figure_labels, in_cohort

Writer = Callable[[float | None], str]


def writers(figure: str) -> tuple[Writer, Writer]:
    """Return how a figure is written, and how a difference in it is."""
    return (number, signed) if figure == "auc" else (percent, points)


def _change(share: float | None) -> str:
    return UNDEFINED if share is None else f"{points(share)}%"


def _moment(value: float | None) -> str:
    return UNDEFINED if value is None else f"{round(value, 2) + 0.0:.2f}"


def figure_table(results: Mapping[str, Any], cohort: str, figure: str) -> Table:
    """Return one figure of every variant, with its difference from the baseline."""
    summary, (write, write_gap) = results["cohorts"][cohort], writers(figure)
    rows = []
    for name, variant in summary["variants"].items():
        own = variant["figures"][figure]
        row: list[Cell] = [name, count(variant["runs"]), stacked(own, write), write(own["sd"])]
        row += [_moment(own["skewness"]), _moment(own["kurtosis"])]
        if found := summary["comparisons"].get(name, {}).get(figure):
            row += [stacked(found["difference"], write_gap), stacked(found["change"], _change)]
            row.append(p_value(found["p_holm"]) + " *" * found["significant"])
        else:
            row += ["baseline" if name == results["baseline"] else UNDEFINED, "", ""]
        rows.append(row)
    gap = "Difference" if figure == "auc" else "Difference, points"
    header = ["Variant", "Runs", "Mean", "SD", "Skewness", "Kurtosis", gap, "Change", "p (Holm)"]
    at_targets = dict(zip(results["figures"][1:], results["specificities"], strict=False))
    remarks = []
    if at_targets.get(figure) in summary["unresolved"]:
        remarks.append("The test negatives are too few to resolve this specificity.")
    if any(own[figure]["equalised"] for own in summary["comparisons"].values()):
        remarks.append(
            "Where two test sets differ in size, the difference is taken at the smaller number of negatives."
        )
    return Table(figure_labels(results)[figure] + in_cohort(results, cohort), " ".join(remarks), header, rows)


def _runs_needed(plan: Mapping[str, Any], power: float) -> Cell:
    if not plan["effect"]:
        return "no difference to show"
    if plan["runs"] is None:
        return "none suffice", "too few test patients"
    if not plan["bounds_only"]:
        return count(plan["runs"])
    least = f"at least {plan['runs']:,}"
    return (least, "perhaps none suffice") if plan["power_limit"] < power else least


def power_table(results: Mapping[str, Any]) -> Table:
    """Return the runs needed to show each variant's difference in the primary figure."""
    primary, rows = results["primary"], []
    for name, figures in results["cohorts"][primary["cohort"]]["comparisons"].items():
        found = figures[primary["figure"]]
        if plan := found["runs_needed"]:
            now, limit = (f"{plan[key]:.0%}" for key in ("power_now", "power_limit"))
            limit = "at least " * plan["bounds_only"] + limit
            size = points(plan["effect"]).lstrip("+")
            rows.append([name, size, count(found["pairs"]), now, _runs_needed(plan, results["power"]), limit])
    remark = (
        f"For {target(results['power'])} power to show a difference in sensitivity at "
        f"{target(primary['specificity'])} specificity, on these patients, two-sided at {target(ALPHA)} shared among "
        "the variants."
    ) + " The difference is the one observed, itself uncertain." * (results["effect"] is None)
    header = ["Variant", "Difference, points", "Runs now", "Power now", "Runs needed", "Power with endless runs"]
    return Table("How many runs are needed?", remark, header, rows)


def search_table(results: Mapping[str, Any]) -> Table:
    """Return how often each setting was chosen."""
    values: dict[tuple[str, str], list[float]] = {}
    chosen: dict[tuple[str, str], list[int]] = {}
    for choice in results["search"]:
        for setting, value in choice["settings"].items():
            values.setdefault((choice["variant"], setting), []).append(value)
        chosen.setdefault((choice["variant"], choice["chosen"]), []).append(choice["partition"])
    rows = [
        [*key, number(sum(own) / len(own)), ", ".join(map(str, sorted(chosen.get(key, [])))) or "none"]
        for key, own in values.items()
    ]
    remark = (
        "Each partition takes the setting with the best standardised partial AUC from "
        f"{target(results['specificities'][0])} specificity on its own validation patients, averaged over its seeds."
    )
    header = ["Variant", "Setting", "Mean on validation", "Chosen in partitions"]
    return Table("Settings chosen on validation", remark, header, rows)


def cohort_table(results: Mapping[str, Any]) -> Table:
    """Return the AUC on the second cohort against that on the first."""
    rows: list[list[Cell]] = []
    for gap in results["generalisation"]["cohort_gaps"]:
        tests = [test["p_value"] for test in gap["delong"]]
        delong = (f"{sum(p < ALPHA for p in tests)} of {len(tests)}", f"with p < {ALPHA}")
        rows.append(
            [
                gap["variant"] + " (trained on the second)" * (gap["variant"] != gap["reference"]),
                *(stacked(gap[cohort], number) for cohort in ("first", "second")),
                stacked(gap["difference"], signed),
                p_value(gap["p_holm"]),
                (p_value(tests[0]), "p, one run") if len(tests) == 1 else delong,
            ]
        )
    remark = (
        "The difference and its p-value are over all runs; the unpaired DeLong test takes one run at a time. A variant "
        "trained on the second cohort is set against the baseline on the first."
    )
    header = ["Variant", "First cohort", "Second cohort", "Second minus first", "p (Holm)", "DeLong, by run"]
    return Table("AUC on the second cohort against the first", remark, header, rows)


def distribution_table(results: Mapping[str, Any]) -> Table:
    """Return the classical tests of the partitions' AUCs."""
    rows = [
        [
            test["variant"] + in_cohort(results, test["cohort"]),
            test["against"] + in_cohort(results, test["against_cohort"]),
            _moment(test["variance_ratio"]),
            p_value(test["f_p_value"]),
            p_value(test["rank_sum_p_value"]),
        ]
        for test in results["generalisation"]["distributions"]
    ]
    remark = (
        "These tests take the partitions as independent, and they are not: they reuse the same patients. Their "
        "p-values describe these patients only and can be far too small. Rely on the intervals above."
    )
    header = ["AUCs of", "Against", "Ratio of variances", "p, F-test", "p, rank-sum test"]
    return Table("AUC over the partitions", remark, header, rows)


def sureness_table(results: Mapping[str, Any]) -> Table:
    """Return how repeatable the scores of each class are."""
    rows = [
        [
            row["variant"] + in_cohort(results, row["cohort"]),
            "positive" if row["label"] else "negative",
            count(row["cases"]),
            f"{row['median_runs']:g}",
            number(row["median"], 2),
            number(row["lowest_tenth"], 2),
            percent(row["decision_varies"]),
        ]
        for row in results["generalisation"]["sureness"]
    ]
    remark = (
        "Sureness is 1 less the width of the central 95% of a case's scores over the runs that tested it. It measures "
        "repeatability, not correctness, and few runs overstate it."
    )
    header = ["Variant", "Class", "Cases", "Runs a case", "Median", "10th percentile", "Decision varies"]
    return Table("Sureness", remark, header, rows)


def runs_table(results: Mapping[str, Any]) -> Table:
    """Return every run, chosen or not."""
    figure, rows = results["primary"]["figure"], []
    for run in results["runs"]:
        status = "left out" if run["fault"] else "yes" if run["chosen"] else "no"
        row = [run["variant"], run["setting"], str(run["partition"]), str(run["seed"]), status]
        row.append(number(run["validation"]))
        for cohort in results["cohorts"]:
            own = run["test"].get(cohort, {})
            row += [number(own.get("auc")), percent(own.get(figure))]
        rows.append(row)
    header = ["Variant", "Setting", "Partition", "Seed", "Chosen", "Validation"]
    for cohort in results["cohorts"]:
        header += [figure_labels(results)[name] + in_cohort(results, cohort) for name in ("auc", figure)]
    remark = (
        "The test figures of settings that were not chosen are for the record: picking by them would bias a result."
    )
    return Table("Every run", remark, header, rows)


def study_text(results: Mapping[str, Any]) -> str:
    """Return the main results of `analyse_study` for the terminal; the verdict comes last."""
    tables = [figure_table(results, cohort, figure) for cohort in results["cohorts"] for figure in results["figures"]]
    tables += [search_table(results), cohort_table(results), power_table(results)]
    body = tables_text([table for table in tables if table.rows])
    warnings = [f"Warning: {warning}" for warning in results["warnings"]]
    return "\n\n".join([describe_study(results), body, *warnings, results["verdict"]["sentence"]])
