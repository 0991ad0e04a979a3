"""The page on a reader study, and its figures. Apart from `readers`, so that the numbers need no matplotlib."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from monai_reshape.reports.pages import write_page
from monai_reshape.reports.readers import describe_study, figure_label, study_tables
from monai_reshape.reports.style import BLUE, GREY, ORANGE, figure_uri, new_figure, styled
from monai_reshape.stats.detection.curves import detection_curve, heights
from monai_reshape.stats.detection.merit import AREA_CURVES
from monai_reshape.stats.readers import ReaderStudy

PANELS_PER_ROW = 3
AXIS_LABELS = {
    "ROC": ("1 - specificity", "Sensitivity"),
    "FROC": ("False marks per case", "Lesions found"),
    "AFROC": ("Normal cases with a false mark", "Lesions found"),
    "wAFROC": ("Normal cases with a false mark", "Lesions found, weighted"),
    "AFROC1": ("Cases with a false mark", "Lesions found"),
    "wAFROC1": ("Cases with a false mark", "Lesions found, weighted"),
}


def write_study_report(
    path: str | Path,
    study: ReaderStudy,
    results: Mapping[str, Any],
    title: str = "Reader study",
    notices: Sequence[str] = (),
) -> None:
    """Write one self-contained HTML file from a study and what `analyse_study` returned for it."""
    write_page(
        path,
        "readers.html",
        title=title,
        notices=notices,
        results=results,
        label=figure_label(results),
        description=describe_study(results),
        tables=study_tables(results),
        means=figure_uri(means_figure(results)),
        curves=figure_uri(reader_curves_figure(study, results)),
    )


@styled
def means_figure(results: Mapping[str, Any]) -> Figure:
    """Draw each modality's mean with its interval, and each reader's figure joined across the modalities."""
    rows = np.arange(len(results["modalities"]))
    figure = new_figure(9.6, 1.5 + 0.55 * len(rows))
    axes = figure.subplots()
    readers = axes.plot(results["figures"], rows + 0.15, ".-", color=GREY, linewidth=0.5, alpha=0.6)
    shown = {"A reader": readers[0]}
    series = [("Mean of the readers, 95% interval", results["means"].values(), BLUE, 0.0)]
    if results["model_comparisons"]:
        series.append(("Model", [found["model"] for found in results["model_comparisons"].values()], ORANGE, -0.2))
    for name, effects, color, shift in series:
        value, low, high = np.array([[effect[key] for key in ("value", "low", "high")] for effect in effects], float).T
        axes.hlines(rows + shift, low, high, color=color, linewidth=2)
        [shown[name]] = axes.plot(value, rows + shift, "o", color=color)
    axes.set_yticks(rows, [f"Modality {name}" for name in results["modalities"]])
    axes.set(xlabel=figure_label(results), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="y", visible=False)
    figure.legend(shown.values(), shown, loc="outside upper center", ncols=3)
    return figure


@styled
def reader_curves_figure(study: ReaderStudy, results: Mapping[str, Any]) -> Figure:
    """Draw a panel for each modality: each reader's curve, their mean height, and the model's curve."""
    kind = AREA_CURVES.get(results["figure"], "FROC" if study.paradigm == "FROC" else "ROC")
    modalities, model = results["modalities"], results["model"]
    columns = min(len(modalities), PANELS_PER_ROW)
    rows = -(-len(modalities) // columns)
    figure = new_figure(9.6, 0.4 + rows * (3.2 if columns == PANELS_PER_ROW else 4.4))
    shown = {}
    for place, modality in enumerate(modalities, 1):
        axes = figure.add_subplot(rows, columns, place, box_aspect=1)
        curves = [study.curve(modality, reader, kind) for reader in results["readers"]]
        for curve in curves:
            [shown["A reader"]] = axes.plot(curve.x, curve.y, color=GREY, linewidth=0.7, alpha=0.6)
        grid = np.linspace(0, max(curve.x[-1] for curve in curves), 401)
        mean = np.mean([heights(curve.x, curve.y, grid, interpolate=True) for curve in curves], axis=0)
        [shown["Mean of the readers"]] = axes.plot([0, *grid], [0, *mean], color=BLUE, linewidth=2)
        if model is not None:
            curve = detection_curve(study.model_reading(model, modality), kind)
            [shown["Model"]] = axes.plot(curve.x, curve.y, color=ORANGE, linewidth=2)
        if kind == "ROC" and (matched := results["matched_specificity"].get(modality)):
            calls = np.array(
                [(1 - point["specificity"], point["sensitivity"]) for point in matched["readers"].values()]
            )
            [shown["A reader's positive calls"]] = axes.plot(*calls.T, "o", color="black", markersize=3)
        axes.set(title=f"Modality {modality}", xlabel=AXIS_LABELS[kind][0], ylabel=AXIS_LABELS[kind][1], ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        if kind != "FROC":
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(shown.values(), shown, loc="outside upper center", ncols=4)
    return figure
