"""A study's folder: study.json, the CSV tables and report.html."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from monai_reshape import files
from monai_reshape.reports.pages import write_page
from monai_reshape.reports.studies import figures, generalisation, tables
from monai_reshape.reports.studies.runs import Runs
from monai_reshape.reports.studies.wording import describe_study, in_cohort
from monai_reshape.reports.style import figure_uri
from monai_reshape.run_files import REPORT
from monai_reshape.tables.writing import write_table


def write_study(
    folder: str | Path,
    predictions: pd.DataFrame,
    results: Mapping[str, Any],
    title: str = "Study",
    settings: Mapping[str, Any] | None = None,
    notices: Sequence[str] = (),
) -> None:
    """Write study.json, the CSV tables that apply and, last, the self-contained report.html.

    The tables are summary.csv, comparisons.csv, runs.csv, search.csv, delong.csv and sureness.csv. One that does not
    apply is removed, so that none is left over from an earlier analysis.

    Args:
        folder: Where to write.
        predictions: What `analyse_study` was given.
        results: What it returned.
        title: Of the page.
        settings: Listed at the end of the page.
        notices: Sentences for the top of the page, such as "These images are synthetic."
    """
    folder, runs = Path(folder), Runs(predictions)
    chosen = {(run["variant"], run["setting"], run["partition"]) for run in results["runs"] if run["chosen"]}
    for run in runs.all:
        run.chosen = (run.variant, run.setting, run.partition) in chosen
    sureness = generalisation.sureness_table(runs)
    content = _content(results, sureness)
    (folder / REPORT).unlink(missing_ok=True)  # a page is there only beside the tables that it describes
    files.write_json(folder / "study.json", results)
    for name, table in (_flat_tables(results) | {"sureness": sureness}).items():
        if len(table):
            write_table(folder / f"{name}.csv", table)
        else:
            (folder / f"{name}.csv").unlink(missing_ok=True)
    notices = list(dict.fromkeys([*notices, *results["warnings"]]))
    write_page(folder / REPORT, "study.html", title=title, notices=notices, settings=settings, **content)


def _content(results: Mapping[str, Any], sureness: pd.DataFrame) -> dict[str, Any]:
    home = results["primary"]["cohort"]
    shown = sureness[(sureness["variant"] == results["baseline"]) & (sureness["cohort"] == home)]
    compared = results["cohorts"][home]["comparisons"]
    return {
        "results": results,
        "description": describe_study(results),
        "where": in_cohort(results, home),
        "by_figure": [
            tables.figure_table(results, cohort, name) for cohort in results["cohorts"] for name in results["figures"]
        ],
        "power": tables.power_table(results),
        "search": tables.search_table(results),
        "cohorts": tables.cohort_table(results),
        "distributions": tables.distribution_table(results),
        "sureness": tables.sureness_table(results),
        "runs": tables.runs_table(results),
        "differences_picture": figure_uri(figures.differences_figure(results)) if compared else None,
        "auc_picture": figure_uri(figures.auc_figure(results)),
        "sureness_picture": figure_uri(figures.sureness_figure(shown, results["unit"])) if len(shown) else None,
    }


def _flat_tables(results: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """The results with every digit, a row for each thing measured."""
    cohorts = results["cohorts"].items()
    rows = {
        "summary": [
            {"cohort": cohort, "variant": name, "figure": figure, "runs": variant["runs"], **found}
            for cohort, summary in cohorts
            for name, variant in summary["variants"].items()
            for figure, found in variant["figures"].items()
        ],
        "comparisons": [
            {"cohort": cohort, "variant": name, "baseline": results["baseline"], "figure": figure, **found}
            | {"runs_needed": found["runs_needed"] or {}}
            for cohort, summary in cohorts
            for name, own in summary["comparisons"].items()
            for figure, found in own.items()
        ],
        "runs": results["runs"],
        "search": [
            {name: choice[name] for name in ("variant", "partition")}
            | {"setting": setting, "validation": value, "chosen": setting == choice["chosen"]}
            for choice in results["search"]
            for setting, value in choice["settings"].items()
        ],
        "delong": [
            {"variant": gap["variant"], "reference": gap["reference"], **test}
            for gap in results["generalisation"]["cohort_gaps"]
            for test in gap["delong"]
        ],
    }
    return {name: pd.json_normalize(own, sep="_").convert_dtypes() for name, own in rows.items()}
