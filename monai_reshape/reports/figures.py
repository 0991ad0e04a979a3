"""The figures of the report on one model."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from monai_reshape import stats
from monai_reshape.errors import count
from monai_reshape.reports.cases import Cases
from monai_reshape.reports.formatting import number, percent
from monai_reshape.reports.style import BLUE, COLORS, GREEN, GREY, ORANGE, new_figure, percent_axes, styled

HISTOGRAM_BINS = 40
BAND_POINTS = 12  # in the enlarged region, and twice as many in the rest
MARGINS = (0.55, 0.15)
# How the first, second and third threshold of a figure are drawn.
MARKS = (("o", "-", "black"), ("D", "--", GREY), ("s", "-.", GREEN))
CURVES = {
    "Loss": {"train_loss": "Training", "validation_loss": "Validation"},
    "On the validation split": {
        "validation_auc": "AUC",
        "validation_partial_auc": "Partial AUC",
        "validation_sensitivity": "Sensitivity",
    },
}


def roc_figure(
    scores: ArrayLike,
    labels: ArrayLike,
    specificities: Sequence[float] = (0.95,),
    thresholds: Mapping[str, float] | None = None,
) -> Figure:
    """Draw the ROC curve, and beside it the region of high specificity enlarged.

    Args:
        scores: One number a case; higher is more suspicious.
        labels: 1 for a positive case, 0 for a negative one.
        specificities: Marked by dotted lines; the lowest sets the enlarged region.
        thresholds: Up to three thresholds to mark on the curve, by name.
    """
    roc = stats.Roc(scores, labels)
    results = {name: stats.performance_at_threshold(scores, labels, at) for name, at in (thresholds or {}).items()}
    marks = {name: (result.specificity.value, result.sensitivity.value) for name, result in results.items()}
    return curves_figure({f"AUC {number(roc.auc())}": roc.curve}, specificities, marks)


@styled
def banded_roc_figure(
    cases: Cases, specificities: Sequence[float], thresholds: Mapping[str, float], replicates: int, seed: int
) -> Figure:
    """Draw `roc_figure` with a pointwise 95% band, from this bootstrap of patients."""
    figure = roc_figure(cases.scores, cases.labels, specificities, thresholds)
    reach = 1 - figure.axes[1].get_xlim()[1]
    rates = np.union1d(np.linspace(0, reach, BAND_POINTS), np.linspace(reach, 1, 2 * BAND_POINTS))
    low, high = stats.roc_band(cases.scores, cases.labels, cases.patients, rates, replicates, seed)
    for axes in figure.axes:
        axes.fill_between(1 - rates, low, high, color=BLUE, alpha=0.2, linewidth=0)
    top = max(figure.axes[1].get_ylim()[1], 1.02 * high[BAND_POINTS - 1])
    figure.axes[1].set_ylim(-0.02 * top, top)
    return figure


@styled
def curves_figure(
    curves: Mapping[str, stats.RocCurve], specificities: Sequence[float], marks: Mapping[str, tuple[float, float]]
) -> Figure:
    """Draw named ROC curves as `roc_figure` does, with named (specificity, sensitivity) points."""
    figure = new_figure(9.6, 4.7, (1.05, 0.35))
    whole, enlarged = figure.subplots(1, 2)
    # A rule-out threshold lies far from the region of interest, so only the first mark can widen it.
    lowest = min([*specificities, *(point[0] for point in list(marks.values())[:1])], default=0.95)
    reach = min(max(1.25 * (1 - lowest), 1e-4), 1)
    for axes in (whole, enlarged):
        axes.plot([1, 0], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
        handles = [
            axes.plot(curve.specificity, curve.sensitivity, color=color, linewidth=1.8)[0]
            for curve, color in zip(curves.values(), COLORS, strict=False)
        ]
        for point, (marker, _, color) in zip(marks.values(), MARKS, strict=False):
            size, fill, layer = (7, color, 4) if marker == "o" else (9, "none", 3)
            handles += axes.plot(*point, marker, color=color, markersize=size, markerfacecolor=fill, zorder=layer)
        axes.set(xlabel="Specificity", ylabel="Sensitivity")
        percent_axes(axes)
    whole.axvspan(1 - reach, 1, color=GREY, alpha=0.1, linewidth=0)
    whole.set(title="Whole curve", xlim=(1.02, -0.02), ylim=(-0.02, 1.02))
    figure.legend(handles, [*curves, *marks], loc="lower center", ncols=2)
    for specificity in specificities:
        enlarged.axvline(specificity, color=GREY, linewidth=1, linestyle=":")
    height = max(np.interp(reach, 1 - curve.specificity, curve.sensitivity) for curve in curves.values())
    top = min(max(1.15 * float(height), 0.1), 1)
    enlarged.set(title="Grey region, enlarged", xlim=(1 + 0.02 * reach, 1 - reach), ylim=(-0.02 * top, 1.02 * top))
    enlarged.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    return figure


@styled
def precision_figure(scores: np.ndarray, labels: np.ndarray) -> Figure:
    """Draw the precision-recall curve in the steps whose area is the average precision."""
    curve = stats.roc_curve(scores, labels)
    figure = new_figure(margins=MARGINS)
    axes = figure.subplots()
    axes.step(curve.sensitivity, curve.precision, where="pre", color=BLUE, linewidth=1.8)
    axes.axhline(float(labels.mean()), color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Sensitivity (recall)", ylabel="PPV (precision)", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    percent_axes(axes)
    return figure


@styled
def scores_figure(scores: np.ndarray, labels: np.ndarray, thresholds: Mapping[str, float]) -> Figure:
    """Draw each class's histogram of scores, as shares of the class, with up to three named thresholds."""
    figure = new_figure(margins=(MARGINS[0], 0.2 + 0.2 * len(thresholds)))
    axes = figure.subplots()
    scores = scores.astype(np.float64)
    low, high = scores.min(), scores.max()
    edges = np.linspace(*((low, high) if low < high else (low - 0.5, high + 0.5)), HISTOGRAM_BINS + 1)
    for members, name, color in ((~labels, "Negative", BLUE), (labels, "Positive", ORANGE)):
        shares = 100 * np.histogram(scores[members], edges)[0] / members.sum()
        axes.stairs(shares, edges, fill=True, color=color, alpha=0.55, label=name)
    axes.legend(loc="upper center", ncols=2, frameon=True, framealpha=1, edgecolor="none")
    lines = [
        axes.axvline(threshold, color=shade, linestyle=dashes, linewidth=1.2)
        for threshold, (_, dashes, shade) in zip(thresholds.values(), MARKS, strict=False)
    ]
    axes.set(xlabel="Score", ylabel="Share of the class, %", ylim=(0, 1.2 * axes.get_ylim()[1]))
    axes.locator_params(nbins=5)
    figure.legend(lines, list(thresholds), loc="upper center", fontsize=8.5)
    return figure


@styled
def reliability_figure(calibration: Mapping[str, Any]) -> Figure:
    """Draw the share of positives in each group of cases against its mean probability."""
    figure, top = new_figure(margins=MARGINS), 0.0
    axes = figure.subplots()
    for name, found, color in (("As given, for", calibration, BLUE), ("Moved to", calibration["moved"], ORANGE)):
        if found:
            predicted = [group["predicted"] for group in found["groups"]]
            value, low, high = pd.DataFrame([group["observed"] for group in found["groups"]]).to_numpy(float).T
            axes.vlines(predicted, low, high, color=color, linewidth=1, alpha=0.6)
            label = f"{name} {percent(found['prevalence'])} prevalence"
            axes.plot(predicted, value, "o-", color=color, markersize=4, linewidth=1.2, label=label)
            top = max(top, *predicted, *high)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    limits = (-0.02 * top, 1.04 * top)
    axes.set(xlabel="Probability given", ylabel="Share that is positive", xlim=limits, ylim=limits)
    axes.locator_params(nbins=6)
    axes.legend(loc="lower right")
    percent_axes(axes)
    return figure


@styled
def decision_figure(net_benefit: Mapping[str, Sequence[float]]) -> Figure:
    """Draw the net benefit of acting on the model's probability, on everyone and on no one."""
    figure = new_figure(margins=MARGINS)
    axes = figure.subplots()
    thresholds, (model, everyone) = (
        net_benefit["thresholds"],
        100 * np.array([net_benefit["model"], net_benefit["all"]]),
    )
    axes.plot(thresholds, model, color=BLUE, linewidth=1.8, label="The model")
    axes.plot(thresholds, everyone, color=GREY, linewidth=1.2, linestyle="--", label="Call all positive")
    axes.axhline(0, color="black", linewidth=1, label="Call none positive")
    axes.set(xlabel="Probability from which one would act", ylabel="Net true positives in 100 cases")
    axes.set(xlim=(0, thresholds[-1]), ylim=(-0.2 * everyone[0], 1.3 * everyone[0]))
    axes.locator_params(nbins=6)
    axes.legend(loc="upper right")
    percent_axes(axes, both=False)
    return figure


@styled
def learning_figure(history: pd.DataFrame) -> Figure:
    """Draw losses and validation figures by epoch, a line for each fold."""
    known = history.dropna(axis="columns", how="all")
    panels = {title: found for title, names in CURVES.items() if (found := [name for name in names if name in known])}
    folds = [rows for _, rows in history.groupby("fold", dropna=False)] if "fold" in history else [history]
    figure = new_figure(9.6, 3.4)
    for index, (title, columns) in enumerate(panels.items(), 1):
        axes: Axes = figure.add_subplot(1, len(panels), index)
        for column, color in zip(columns, COLORS, strict=False):
            for rows in folds:
                rows = rows.dropna(subset=column).sort_values("epoch")
                (line,) = axes.plot(rows["epoch"], rows[column], ".-", color=color, linewidth=1.2)
            line.set_label(CURVES[title][column])
        axes.set(xlabel="Epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
    return figure


@styled
def flow_figure(counts: Mapping[str, Any], unit: str) -> Figure:
    """Draw `population.flow_counts` as boxes and arrows."""
    reasons = [
        textwrap.fill("".join(c if c.isprintable() else " " for c in f"{number:,}: {reason}"), 48, max_lines=3)
        for reason, number in counts["excluded"].items()
    ]
    excluded = "\n".join([f"Excluded: {count(counts['listed'] - counts['included'], unit)}", *reasons])
    gap = 0.9 + 0.18 * excluded.count("\n")  # inches, as are all positions here
    figure = new_figure(9.6, height := gap + 1.9, (0, 0))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 9.6), ylim=(height, 0))
    axes.set_axis_off()

    def box(text: str, x: float, y: float, source: tuple[float, float] | None = None, **place: Any) -> None:
        frame = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": GREY}
        place = {"ha": "center", "va": "top"} | place
        axes.text(x, y, text, bbox=frame, zorder=4, **place)
        if source:
            axes.annotate("", (x, y), source, arrowprops={"arrowstyle": "-|>", "color": GREY, "shrinkB": 6})

    box(f"Listed: {count(counts['listed'], unit)}", 4.8, 0.2)
    box(excluded, 5.5, 0.4 + gap / 2, (4.8, 0.4 + gap / 2), ha="left", va="center")
    box(f"Included: {count(counts['included'], unit)}", 4.8, 0.5 + gap, (4.8, 0.3))
    for index, (name, size) in enumerate(counts["splits"].items()):
        x = 4.8 + min(2, 9 / len(counts["splits"])) * (index - (len(counts["splits"]) - 1) / 2)
        box(f"{name}\n{count(size, unit)}", x, 1.35 + gap, (4.8, 0.72 + gap))
    return figure
