"""Scoring images with a trained network, and writing what training and evaluation both leave behind."""

import json
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from monai.engines import Evaluator

from monai_reshape import reports, stats
from monai_reshape.errors import InputError, listing
from monai_reshape.files import write_text
from monai_reshape.handlers import OutputCollector
from monai_reshape.losses.tasks import binary_scores
from monai_reshape.tables import find_column, write_table
from monai_reshape.workflows.cohort import Cohort
from monai_reshape.workflows.run_folder import OPERATING_POINT

PREDICTION_COLUMNS = ["image", "patient", "split", "label", "score", "decision"]
REPORTED_SPECIFICITIES = (0.95, 0.98)
REPORTED_SETTINGS = (
    "backbone weights frozen image_size equalize dynamic_window epochs batch_size processes lr weight_decay loss "
    "boosts boost_specificities class_weights weighted_sampling select_by specificity confidence seed split_seed"
)


def versions() -> dict[str, str]:
    """Return the versions of the packages that shape a result."""
    return {name: version(name) for name in ("monai_reshape", "monai", "torch", "timm", "pydicom")}


def score_images(evaluator: Evaluator) -> pd.Series:
    """Run `evaluator` on all ranks; return probabilities, indexed by the batches' ``index``."""
    collector = OutputCollector(("index",))
    collector.attach(evaluator)
    evaluator.run()
    if not (outputs := collector.gathered()):
        return pd.Series(dtype=float)
    # In float32 the sigmoid would merge the highest scores, where the threshold lies.
    scores = binary_scores(outputs["pred"].double()).sigmoid()
    return pd.Series(scores.numpy(), index=outputs["index"].numpy()).sort_index()


def with_scores(cohort: Cohort, scores: pd.Series) -> pd.DataFrame:
    """Return the rows of the images that were scored, with ``score``."""
    rows = cohort.images.iloc[scores.index].assign(score=scores.to_numpy())
    if broken := rows.loc[rows["score"].isna(), "image"].tolist():
        raise InputError(f"the network gives no finite score for {listing(broken)}; train it with a lower --lr")
    return rows


def describe_positive(target: list[str], positive: str) -> str:
    """Say in words what the positive class is."""
    return " or ".join(target) if positive == "present" else f"absence of {' and '.join(target)}"


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def write_results(
    folder: Path,
    cohort: Cohort,
    predictions: pd.DataFrame,
    point: stats.OperatingPoint,
    config: Mapping[str, Any],
    preprocessing: Callable[[Path], Any],
    subgroups: list[str] | None,
    **details: Any,
) -> None:
    """Write the operating point, predictions, metrics and report, and print the summary. `details` join the metrics."""
    predictions = predictions.assign(
        decision=stats.decide(predictions["score"].to_numpy(), point.threshold).astype(int)
    )
    results = reports.evaluate(predictions, point, REPORTED_SPECIFICITIES, seed=config["seed"])
    positive = describe_positive(cohort.target, config["positive"])
    if cohort.table_notes:
        details["label_table"] = "; ".join(cohort.table_notes)
    write_json(folder / OPERATING_POINT, point.to_dict())
    write_table(folder / "predictions.csv", predictions[PREDICTION_COLUMNS])
    write_json(folder / "metrics.json", results | details | {"positive": positive, "notices": cohort.notices})
    reports.write_report(
        folder / "report.html",
        predictions,
        results,
        title=f"Classifier for {positive}",
        positive=positive,
        splits=cohort.images,
        subgroups=subgroups and [str(find_column(predictions, (), given=name)) for name in subgroups],
        load_image=lambda image: np.asarray(preprocessing(cohort.folder / image))[0],
        settings={name: config[name] for name in REPORTED_SETTINGS.split()} | details,
        versions=versions(),
        notices=cohort.notices,
    )
    lines = ["", f"Positive class: {positive}", reports.summary_text(results), *cohort.notices]
    print(*lines, f"Report: {folder / 'report.html'}", sep="\n", flush=True)
