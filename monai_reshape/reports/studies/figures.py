"""A study's figures: differences from the baseline, the AUC of every run, and sureness."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from monai_reshape.reports.formatting import target
from monai_reshape.reports.style import BLUE, GREY, ORANGE, new_figure, styled

LONGEST_NAME = 32
COHORT_COLORS = {"first": BLUE, "second": ORANGE}
GOLDEN = 0.618  # its multiples scatter dots evenly, and the same way each time


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    short = [name if len(name) <= LONGEST_NAME else f"{name[:14]}…{name[-17:]}" for name in names]
    axes.set_yticks(range(len(names)), ["".join(c if c.isprintable() else " " for c in name) for name in short])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


@styled
def differences_figure(results: Mapping[str, Any]) -> Figure:
    """Draw each variant's difference from the baseline with its interval, in a panel for each figure."""
    comparisons = results["cohorts"][results["primary"]["cohort"]]["comparisons"]
    titles = ["AUC", *(f"Sensitivity at {target(value)}" for value in results["specificities"])]
    figure = new_figure(9.6, 1.2 + 0.36 * len(comparisons))
    panels = figure.subplots(1, len(titles), sharey=True)
    for axes, name, title in zip(panels, results["figures"], titles, strict=False):
        scale = 1 if name == "auc" else 100
        for row, own in enumerate(comparisons.values()):
            value, low, high = (scale * own[name]["difference"][key] for key in ("value", "low", "high"))
            color = BLUE if own[name]["significant"] else GREY
            axes.hlines(row, low, high, color=color, linewidth=2)
            axes.plot(value, row, "o", color=color, markerfacecolor=color if own[name]["significant"] else "white")
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="Difference" if name == "auc" else "Difference, points")
        axes.locator_params(axis="x", nbins=4)
        _name_rows(axes, list(comparisons))
    return figure


@styled
def auc_figure(results: Mapping[str, Any]) -> Figure:
    """Draw the AUC of every chosen run, and each variant's mean with its interval."""
    cohorts = results["cohorts"]
    names = list(dict.fromkeys(name for cohort in cohorts.values() for name in cohort["variants"]))
    figure = new_figure(9.6, 1.2 + 0.42 * len(names) * len(cohorts))
    axes, shown = figure.subplots(), {}
    for place, (cohort, summary) in enumerate(cohorts.items()):
        for name, variant in summary["variants"].items():
            row = names.index(name) + 0.4 * (place - (len(cohorts) - 1) / 2)
            runs = [run["test"] for run in results["runs"] if run["chosen"] and run["variant"] == name]
            aucs = [test[cohort]["auc"] for test in runs if cohort in test]
            heights = row + (np.arange(1, len(aucs) + 1) * GOLDEN % 1 - 0.5) * 0.5 / len(cohorts)
            label = f"A run, {cohort} cohort" if len(cohorts) > 1 else "A run"
            [shown[label]] = axes.plot(aucs, heights, ".", color=COHORT_COLORS[cohort], alpha=0.6, markersize=7)
            mean = variant["figures"]["auc"]
            axes.hlines(row, mean["low"], mean["high"], color="black", linewidth=1.2, zorder=3)
            [mark] = axes.plot(mean["value"], row, "D", color="black", markersize=5)
    axes.set(xlabel="AUC")
    _name_rows(axes, names)
    figure.legend([*shown.values(), mark], [*shown, "Mean, 95% interval"], loc="outside upper center", ncols=3)
    return figure


@styled
def sureness_figure(cases: pd.DataFrame, unit: str) -> Figure:
    """Draw one variant's sureness against its mean score, for each class, as a density of cases."""
    figure = new_figure(9.6, 3.6)
    panels = figure.subplots(1, 2, sharey=True)
    for axes, label, name, color in zip(panels, (False, True), ("Negative", "Positive"), (BLUE, ORANGE), strict=True):
        own = cases[cases["label"] == label]
        alpha = float(np.clip(12 / np.sqrt(len(own) + 1), 0.08, 0.8))
        # As a bitmap, so that the page does not grow with the cases.
        axes.plot(own["mean_score"], own["sureness"], ".", color=color, alpha=alpha, markeredgewidth=0, rasterized=True)
        axes.set(title=f"{name} {unit}s", xlabel="Mean score", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    panels[0].set(ylabel="Sureness")
    return figure
