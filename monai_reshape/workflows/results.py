"""Scoring images with a trained network, and writing what training and evaluation both leave behind."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from monai.engines import Evaluator

from monai_reshape import reports, stats
from monai_reshape.data.decoding import Preprocessing
from monai_reshape.errors import InputError, listing
from monai_reshape.files import write_json
from monai_reshape.handlers import OutputCollector
from monai_reshape.reports.classes import evaluate_classes
from monai_reshape.reports.formatting import interval, number, plain
from monai_reshape.reports.localization import localization_text
from monai_reshape.run_files import BREASTS, MARKS, METRICS, OPERATING_POINT, PREDICTION_COLUMNS, PREDICTIONS, REPORT
from monai_reshape.tables import write_table
from monai_reshape.workflows.breasts import GROUP_COLUMNS, average_views, class_columns, one_row_each, other_levels
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.question import BENIGN_SCORE, Question
from monai_reshape.workflows.run_folder import kind_of
from monai_reshape.workflows.saliency.judging import Located

REPORTED_SPECIFICITIES = (0.95, 0.98)
REPORTED_SETTINGS = (
    "backbone weights frozen image_size equalize dynamic_window epochs batch_size processes lr weight_decay loss "
    "boosts boost_specificities false_alarm_weight warmup label_smoothing class_weights weighted_sampling select_by "
    "select_after specificity confidence seed split_seed "
    "cell_size patch_size patches top_share sparsity method width hidden dropout inputs tta folds fold"
)


def versions() -> dict[str, str]:
    """Return the versions of the packages that shape a result."""
    return {name: version(name) for name in ("monai_reshape", "monai", "torch", "timm", "pydicom")}


def score_images(evaluator: Evaluator, question: Question) -> pd.DataFrame:
    """Run `evaluator` on all ranks; return `Question.scores`, indexed by the batches' ``index``."""
    collector = OutputCollector(("index",))
    collector.attach(evaluator)
    evaluator.run()
    if not (outputs := collector.gathered()):
        return pd.DataFrame(columns=["score"], dtype=float)
    return question.scores(outputs["pred"]).set_index(outputs["index"].numpy()).sort_index()


def with_scores(images: pd.DataFrame, scores: pd.DataFrame, question: Question) -> pd.DataFrame:
    """Return the rows of the images that were scored, with the scores of the unit that each belongs to."""
    rows = images.iloc[scores.index].assign(**scores)
    if broken := rows.loc[rows["score"].isna(), "image"].tolist():
        raise InputError(f"the network gives no finite score for {listing(broken)}; train it with a lower --lr")
    return average_views(rows) if question.unit == "breast" else rows


def write_predictions(
    folder: Path, rows: pd.DataFrame, question: Question, point: stats.OperatingPoint
) -> pd.DataFrame:
    """Write the operating point and the tables of decisions; return the decisions, one row for each unit."""
    rows = rows.assign(decision=stats.decide(rows["score"].to_numpy(), point.threshold).astype(int))
    cases = one_row_each(rows, question.unit)
    columns = [column for column in PREDICTION_COLUMNS if column in rows] + class_columns(rows)
    write_json(folder / OPERATING_POINT, point.to_dict())
    if "unusual" in rows:  # a breast is as unusual as its most unusual view
        columns += ["response", "unusual"]
        units = rows.groupby(question.unit).agg({"response": "min", "unusual": "max"})
        cases = cases.drop(columns=units.columns).join(units, on=question.unit)
    if question.unit == "breast":
        write_table(folder / BREASTS, cases[["breast", "exam", "laterality", "views", *columns]])
        columns += ["image_score", *GROUP_COLUMNS]
    write_table(folder / PREDICTIONS, rows[columns])
    return cases


def _benign_results(cases: pd.DataFrame, unit: str, seed: int) -> dict[str, Any] | None:
    test = cases[cases["split"] == "test"]
    if test["benign_label"].nunique() < 2:
        return None
    results = reports.evaluate(
        test.assign(label=test["benign_label"], score=test[BENIGN_SCORE]), 0.5, seed=seed, unit=unit
    )
    return {name: results[name] for name in ("auc", "average_precision")}


def _average_precision_of_normals(cases: pd.DataFrame, seed: int) -> dict[str, Any]:
    test = cases[cases["split"] == "test"]
    drawn = stats.bootstrap_roc(
        -test["score"], 1 - test["label"], [], test["patient"], seed=seed, average_precision=True
    )
    return plain(drawn.average_precision)


def write_results(
    folder: Path,
    cohort: Cohort,
    predictions: pd.DataFrame,
    point: stats.OperatingPoint,
    config: Mapping[str, Any],
    preprocessing: Preprocessing | None,
    subgroups: list[str] | None,
    located: Located | None = None,
    **details: Any,
) -> None:
    """Write the decisions, metrics and report, and print the summary. `details` join the metrics."""
    question, seed = cohort.question, config["seed"]
    cases = write_predictions(folder, predictions, question, point)
    one_class, extra_lines = kind_of(config) == "one_class", []
    if one_class and not cases["label"].any():
        lines = ["There is no abnormal image, so there is no AUC; evaluate.yaml takes labelled ones.", point.promise]
        print(*lines, *cohort.notices, f"Scores: {folder / PREDICTIONS}", sep="\n", flush=True)
        return
    specificities = config.get("reported_specificities", REPORTED_SPECIFICITIES)
    results = reports.evaluate(cases, point, specificities, seed, unit=question.unit)
    if one_class:
        results["average_precision_of_normals"] = _average_precision_of_normals(cases, seed)
        areas = [interval(results[name], number) for name in ("average_precision", "average_precision_of_normals")]
        details["pr_auc"] = "{} with abnormal as positive, {} with normal as positive".format(*areas)
        extra_lines.append(f"PR-AUC: {details['pr_auc']}")
    if question.unit == "breast":
        results["levels"] = other_levels(predictions, point, seed)
    if question.classes:
        test = cases[cases["split"] == "test"]
        shares, truth = test[class_columns(test)].to_numpy(), test["class_index"].to_numpy()
        results["classes"] = evaluate_classes(shares, truth, test["patient"], question.classes, seed=seed)
    if question.benign and "benign_label" in cases:
        results["benign"] = _benign_results(cases, question.unit, seed)
    found, overlays = {}, []
    if located:
        found = results["localization"] = located.results
        write_table(folder / MARKS, located.marks)
        for index, picture in located.overlays.items():
            overlays.append({"picture": picture, **predictions.loc[index].rename({"image": "name"})[["name", "score"]]})
    if cohort.table_notes:
        details["label_table"] = "; ".join(cohort.table_notes)
    write_json(folder / METRICS, results | details | {"positive": str(question), "notices": cohort.notices})
    reports.write_report(
        folder / REPORT,
        cases,
        results,
        title=f"Classifier for {question}",
        positive=str(question),
        splits=cohort.images,
        subgroups=subgroups,
        load_image=(lambda image: np.asarray(preprocessing(cohort.folder / image))[0]) if preprocessing else None,
        detection=found.get("target", {}).get("froc"),
        overlays=overlays,
        settings={name: config[name] for name in REPORTED_SETTINGS.split() if name in config} | details,
        versions=versions(),
        notices=cohort.notices,
    )
    lines = ["", f"Positive class: {question}", reports.summary_text(results), *extra_lines]
    lines += [*map(localization_text, found.values()), *cohort.notices]
    print(*lines, f"Report: {folder / REPORT}", sep="\n", flush=True)
