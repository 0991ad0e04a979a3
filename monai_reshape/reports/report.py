"""The report on one model: a self-contained HTML file that a clinician can read."""

import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from monai_reshape import __version__
from monai_reshape.reports.cases import Cases, census_by_split, leaks
from monai_reshape.reports.detection import froc_figure
from monai_reshape.reports.figures import precision_figure, roc_figure, scores_figure
from monai_reshape.reports.gallery import ImageLoader, worst_errors
from monai_reshape.reports.pages import write_page
from monai_reshape.reports.style import figure_uri
from monai_reshape.reports.subgroups import subgroup_results
from monai_reshape.reports.summary import describe_cases, describe_cost


def write_report(
    path: str | Path,
    predictions: pd.DataFrame,
    results: Mapping[str, Any],
    *,
    title: str = "Model evaluation",
    positive: str | None = None,
    splits: pd.DataFrame | None = None,
    subgroups: Sequence[str] | None = None,
    load_image: ImageLoader | None = None,
    detection: Mapping[str, Any] | None = None,
    overlays: Sequence[Mapping[str, Any]] = (),
    settings: Mapping[str, Any] | None = None,
    versions: Mapping[str, Any] | None = None,
    notices: Sequence[str] = (),
) -> None:
    """Write the report. It names images, so it holds whatever their file names hold, but no patient identifier.

    Args:
        path: The HTML file to write.
        predictions: The table that `evaluate` was given; `image` names the errors.
        results: What `evaluate` returned.
        title: The heading.
        positive: What counts as positive, in words, such as "pneumothorax".
        splits: `image`, `patient`, `split` and `label` of every image, training included; by default `predictions`.
        subgroups: Columns of `predictions`. By default the usual ones, such as sex, age, view, vendor and site.
        load_image: From a value of `image` to a (rows, columns) array in [0, 1], for pictures of the worst errors.
        detection: What `evaluate_detection` returned, for a FROC section.
        overlays: Pictures of saliency, each with `name`, `score` and the address `picture`.
        settings: Listed at the end.
        versions: Listed at the end, with those of this package and its numerical libraries.
        notices: Sentences for the top of the page, such as "These images are synthetic."
    """
    cases, threshold = Cases.from_predictions(predictions), results["deployed"]["threshold"]
    frozen = [result for result in (results["deployed"], results["empirical"]) if result]
    thresholds = {result["name"]: result["threshold"] for result in frozen}
    specificities = [row["target_specificity"] for row in results["rethresholded"]]
    splits = predictions if splits is None else splits
    own = {
        "monai_reshape": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
    }
    write_page(
        path,
        "report.html",
        title=title,
        notices=list(dict.fromkeys([*notices, *results["warnings"], *leaks(splits)])),
        positive=positive,
        results=results,
        frozen=frozen,
        cases=describe_cases(results),
        cost=results["guarantee_cost"] and describe_cost(results["guarantee_cost"]),
        subgroups=subgroup_results(cases, threshold, subgroups),
        errors=worst_errors(cases, threshold, load_image),
        roc=figure_uri(roc_figure(cases.scores, cases.labels, specificities, thresholds)),
        precision=figure_uri(precision_figure(cases.scores, cases.labels)),
        distributions=figure_uri(scores_figure(cases.scores, cases.labels, thresholds)),
        detection=detection,
        froc=detection and figure_uri(froc_figure(detection)),
        overlays=overlays,
        splits=census_by_split(splits),
        settings=settings or {},
        versions={**own, **(versions or {})},
    )


def write_detection_report(path: str | Path, detection: Mapping[str, Any], title: str = "Model evaluation") -> None:
    """Write the FROC section alone, for a detector that gives marks but no score for a whole image."""
    write_page(path, "lesions.html", title=title, detection=detection, froc=figure_uri(froc_figure(detection)))
