"""The ROC, precision-recall and score figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from monai_reshape import stats
from monai_reshape.reports.formatting import number
from monai_reshape.reports.style import BLUE, COLORS, GREY, ORANGE, new_figure, percent_axes, styled

HISTOGRAM_BINS = 40
# How the first and the second threshold of a figure are drawn.
MARKS = (("o", "-", "black"), ("D", "--", GREY))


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
        thresholds: Up to two thresholds to mark on the curve, by name.
    """
    roc = stats.Roc(scores, labels)
    results = {name: stats.performance_at_threshold(scores, labels, at) for name, at in (thresholds or {}).items()}
    marks = {name: (result.specificity.value, result.sensitivity.value) for name, result in results.items()}
    return curves_figure({f"AUC {number(roc.auc())}": roc.curve}, specificities, marks)


@styled
def curves_figure(
    curves: Mapping[str, stats.RocCurve], specificities: Sequence[float], marks: Mapping[str, tuple[float, float]]
) -> Figure:
    """Draw named ROC curves as `roc_figure` does, with named (specificity, sensitivity) points."""
    figure = new_figure(9.6, 4.7)
    whole, enlarged = figure.subplots(1, 2)
    lowest = min([*specificities, *(point[0] for point in marks.values())], default=0.95)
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
    whole.axvspan(1 - reach, 1, color=BLUE, alpha=0.08, linewidth=0)
    whole.set(title="Whole curve", xlim=(1.02, -0.02), ylim=(-0.02, 1.02))
    figure.legend(handles, [*curves, *marks], loc="outside lower center", ncols=3)
    for specificity in specificities:
        enlarged.axvline(specificity, color=GREY, linewidth=1, linestyle=":")
    height = max(np.interp(reach, 1 - curve.specificity, curve.sensitivity) for curve in curves.values())
    top = min(max(1.15 * float(height), 0.1), 1)
    enlarged.set(title="Shaded region, enlarged", xlim=(1 + 0.02 * reach, 1 - reach), ylim=(-0.02 * top, 1.02 * top))
    enlarged.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    return figure


@styled
def precision_figure(scores: np.ndarray, labels: np.ndarray) -> Figure:
    """Draw the precision-recall curve in the steps whose area is the average precision."""
    curve = stats.roc_curve(scores, labels)
    figure = new_figure()
    axes = figure.subplots()
    axes.step(curve.sensitivity, curve.precision, where="pre", color=BLUE, linewidth=1.8)
    axes.axhline(float(labels.mean()), color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Sensitivity (recall)", ylabel="PPV (precision)", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    percent_axes(axes)
    return figure


@styled
def scores_figure(scores: np.ndarray, labels: np.ndarray, thresholds: Mapping[str, float]) -> Figure:
    """Draw each class's histogram of scores, with up to two named thresholds."""
    figure = new_figure()
    panels: Sequence[Axes] = figure.subplots(2, 1, sharex=True)
    scores = scores.astype(np.float64)
    low, high = scores.min(), scores.max()
    edges = np.linspace(*((low, high) if low < high else (low - 0.5, high + 0.5)), HISTOGRAM_BINS + 1)
    for axes, members, name, color in zip(
        panels, (~labels, labels), ("Negative", "Positive"), (BLUE, ORANGE), strict=True
    ):
        axes.stairs(np.histogram(scores[members], edges)[0], edges, fill=True, color=color)
        lines = [
            axes.axvline(threshold, color=shade, linestyle=dashes, linewidth=1.2)
            for threshold, (_, dashes, shade) in zip(thresholds.values(), MARKS, strict=False)
        ]
        axes.set(ylabel=f"{name} cases")
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    panels[1].set(xlabel="Score")
    figure.legend(lines, list(thresholds), loc="outside upper center")
    return figure
