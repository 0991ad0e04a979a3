"""What jobs write of a table of scores: the decisions, the metrics and the report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape import reports, stats
from monai_reshape.cohorts import Cohort
from monai_reshape.cohorts.reading import add_characteristics
from monai_reshape.data.decoding import Preprocessing, for_display
from monai_reshape.deployment.decisions import FINDING, by_finding, decision_table, study_table
from monai_reshape.deployment.points import Points, points_to_dict, promises
from monai_reshape.files import write_json
from monai_reshape.reports.formatting import interval, number, plain
from monai_reshape.reports.localization import localization_text
from monai_reshape.run_files import BREASTS, METRICS, OPERATING_POINT, PREDICTIONS, REPORT, STUDIES
from monai_reshape.runs.description import methods_text, settings_of
from monai_reshape.runs.record import Record, versions
from monai_reshape.runs.scores import rows_for
from monai_reshape.saliency import SaliencyResults
from monai_reshape.tables import write_table
from monai_reshape.tasks import MASKED, Task
from monai_reshape.tasks.units import BREAST_COLUMNS, one_row_each, other_levels, probability_columns

NO_TEST = "There is no test split, so the figures at a threshold are of the very cases that set it, and are optimistic."


def prediction_tables(scores: pd.DataFrame, task: Task, points: Points) -> dict[str, pd.DataFrame]:
    """Return ``predictions.csv`` and, if breasts get the decisions, ``breasts.csv``."""

    def table(rows: pd.DataFrame, before: list[str], after: list[str]) -> pd.DataFrame:
        rows = decision_table(rows, task, points, before, [*probability_columns(rows), "response", "unusual", *after])
        for column in rows.columns.intersection(["label", "fold"]):
            rows[column] = rows[column].astype("Int64").mask(rows[column] == MASKED)
        return rows

    if task.unit != "breast":
        return {PREDICTIONS: table(scores, [], [])}
    decided = [rows.dropna(subset="score").drop(columns="reason", errors="ignore") for _, rows in by_finding(scores)]
    breasts = pd.concat([one_row_each(rows, "breast") for rows in decided]).sort_index(kind="stable")
    return {
        **({BREASTS: table(breasts, ["breast", "exam", "laterality", "views"], [])} if len(breasts) else {}),
        PREDICTIONS: table(scores, [], ["image_score", *BREAST_COLUMNS]),
    }


def write_predictions(folder: Path, scores: pd.DataFrame, task: Task, points: Points) -> dict[str, pd.DataFrame]:
    """Write the operating points and the tables of decisions. Return those; the first has a row for each decision."""
    tables = prediction_tables(scores, task, points)
    tables |= {STUDIES: study_table(tables[PREDICTIONS], task)} if "study" in scores else {}
    write_json(folder / OPERATING_POINT, points_to_dict(points, task))
    for name, table in tables.items():
        write_table(folder / name, table)
    return tables


@dataclass
class Results:
    """All that a report is made from.

    Attributes:
        cohort: every case that the report lists.
        scores: of its held-out cases.
        points: each finding's thresholds.
        record: of the run.
        preprocessing: for pictures of the worst errors; None for none.
        saliency: what the maps found, if they were judged.
        history: a row for each epoch of training.
        details: further entries of ``metrics.json``, which the report lists too.
    """

    cohort: Cohort
    scores: pd.DataFrame
    points: Points
    record: Record
    preprocessing: Preprocessing | None = None
    saliency: SaliencyResults | None = None
    history: pd.DataFrame | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def sections(self) -> list[reports.Section]:
        """Return each finding's test cases and figures."""
        cohort, scores = self.cohort, self.scores
        scores = scores.assign(split=scores["split"].mask(cohort.judged[scores.index], "test"))
        return [self._section(name, rows) for name, rows in by_finding(scores)]

    def _section(self, name: str, rows: pd.DataFrame) -> reports.Section:
        cohort, task, options, point = self.cohort, self.cohort.task, self.record.options, self.points[name]
        rows = rows.drop(columns=[FINDING, "fold"], errors="ignore").query(f"label != {MASKED}")
        cases, every = one_row_each(rows, task.unit), rows_for(cohort, slice(None), name)
        test, splits = cases[cases["split"] == "test"], every.assign(split=cohort.images["split"])
        if point is None or test["label"].nunique() < 2:
            rare = [notice.removeprefix(f"{name}. ") for notice in cohort.notices if notice.startswith(f"{name}. Too")]
            lacking = f"There is no {'negative' if test['label'].any() else 'positive'} test case, so there is no AUC."
            reason = lacking if point else next(iter(rare), "Too rare in training for a threshold.")
            return reports.Section(name, cases, None, reason, splits=splits)
        known = cohort.patients_known or options.independent_cases
        results = reports.evaluate(
            cases,
            point,
            options.reported_specificities,
            options.seed,
            prevalence=options.prevalence,
            unit=task.unit,
            patients_known=known,
        )
        results |= task.extra_results(test, options.seed)
        if task.unit == "breast":
            results["levels"] = other_levels(rows, point, options.seed)
        if cohort.folds and not cohort.within("test").any():
            results["cross_fitted"] = cohort.folds
        elif cohort.folds:
            pooled = cases[cases["split"] == "calibration"]
            auc = stats.auc_estimate(pooled["score"], pooled["label"], pooled["patient"])
            results["out_of_fold"] = {"folds": cohort.folds, "cases": len(pooled), "auc": plain(auc)}
        found, overlays = self.saliency.of(name) if self.saliency else ({}, {})
        results |= {"localization": found} if self.saliency else {}
        pictures = [
            {"picture": uri, "name": rows.at[at, "image"], "score": rows.at[at, "score"]}
            for at, uri in overlays.items()
        ]
        detection = found.get("target", {}).get("froc")
        return reports.Section(name, cases, results, None, detection, pictures, splits)

    def write(self, folder: Path, subgroups: list[str] | None = None, manuscript: bool = False) -> dict[str, float]:
        """Write the decisions, metrics and report, and print the summary. Return the main test figures by name."""
        cohort, task = self.cohort, self.cohort.task
        write_predictions(folder, self.scores, task, self.points)
        if self.preprocessing:
            add_characteristics(cohort)
            self.scores = self.scores.join(
                cohort.images[
                    cohort.images.columns.intersection(["sex", "age", "view"]).difference(self.scores.columns)
                ]
            )
        if not (cohort.within("test").any() or cohort.folds):
            cohort.notices.append(NO_TEST)
        sections = self.sections()
        if not any(section.results for section in sections):
            lines = [section.reason or "" for section in sections] + promises(self.points) + cohort.notices
            print(*lines, f"Scores: {folder / PREDICTIONS}", sep="\n", flush=True)
            return {}
        details = self.details | ({"label_table": "; ".join(cohort.table_notes)} if cohort.table_notes else {})
        each = {section.name: section.results or {"reason": section.reason} for section in sections}
        metrics = {"format_version": 1, "findings": each} if task.lists_findings else each[str(task)]
        told: dict[str, Any] = {"flow": {"excluded": cohort.excluded}, "methods": methods_text(self.record, cohort)}
        write_json(folder / METRICS, {**metrics, **details, **told, "positive": str(task), "notices": cohort.notices})
        if self.saliency:
            self.saliency.write(folder)
        summary = {name: text for name, text in metrics.items() if name == "pr_auc"}
        reports.write_sections(
            folder / REPORT,
            sections,
            title=f"Classifier for {task}",
            splits=cohort.images,
            subgroups=subgroups,
            load_image=self._image_loader(),
            settings=settings_of(self.record) | details | summary,
            versions=versions(),
            notices=cohort.notices,
            flow=told["flow"],
            history=self.history,
            methods=told["methods"],
            manuscript_dir=folder / "manuscript" if manuscript else None,
        )
        print("", *self._summary(sections), *cohort.notices, f"Report: {folder / REPORT}", sep="\n", flush=True)
        return main_figures(sections)

    def _image_loader(self) -> Callable[[str], np.ndarray] | None:
        load, folder = self.preprocessing, self.cohort.folder
        return load and (lambda image: for_display(load(folder / image)))

    def _summary(self, sections: list[reports.Section]) -> list[str]:
        results = [section.results for section in sections if section.results]
        lines = [localization_text(found) for each in results for found in each.get("localization", {}).values()]
        if self.cohort.task.lists_findings:
            return [reports.overview_text(sections), *promises(self.points), *lines]
        lines += [f"PR-AUC: {results[0]['pr_auc']}"] if "pr_auc" in results[0] else []
        if pooled := results[0].get("out_of_fold"):
            lines.append(f"Out of fold, on {pooled['cases']:,} training cases: AUC {interval(pooled['auc'], number)}")
        return [reports.summary_text(results[0], sections[0].name), f"Positive class: {self.cohort.task}", *lines]


def main_figures(sections: list[reports.Section]) -> dict[str, float]:
    """Return the test AUC, and the sensitivity and specificity at the threshold, as means over the findings."""
    results = [
        {"auc": section.results["auc"], **section.results["deployed"]} for section in sections if section.results
    ]
    names = ("auc", "sensitivity", "specificity")
    return {f"test/{name}": float(np.mean([each[name]["value"] for each in results])) for name in names}
