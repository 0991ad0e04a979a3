"""The report's FROC section: from tables of marks and lesions to numbers and a figure.

    results = evaluate_detection("marks.csv", "boxes.csv", cases=test["image"], labels=test["label"],
                                 patients=test["patient"], findings=["Nodule"])
    print(detection_text(results))
    figure = froc_figure(results)

In a page, pass `detection=results` and `froc=figure_uri(figure)`, and write `{% include "froc.html" %}`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter
from numpy.typing import ArrayLike, NDArray

from monai_reshape.errors import InputError, count, listing
from monai_reshape.reports.detection_tables import (
    SCORE,
    Positions,
    case_numbers,
    image_names,
    of_findings,
    read_positions,
)
from monai_reshape.reports.formatting import interval, number, plain
from monai_reshape.reports.style import BLUE, new_figure, styled
from monai_reshape.stats import detection
from monai_reshape.stats.inputs import as_labels
from monai_reshape.tables import find_column, parse_numbers, read_table
from monai_reshape.tables.columns import rows_of, source_of

UNKNOWN_RADIUS = 5.0  # LUNA16's rule for an ignored finding with a negative diameter


def evaluate_detection(
    marks: str | Path,
    lesions: str | Path,
    cases: str | Path | Sequence[str] | ArrayLike,
    *,
    labels: ArrayLike | None = None,
    patients: ArrayLike | None = None,
    findings: str | Sequence[str] | None = None,
    ignored: str | Path | None = None,
    radius: float | None = None,
    min_overlap: float | None = None,
    max_marks: int | None = None,
    replicates: int = 2000,
    seed: int = 0,
) -> dict[str, Any]:
    """Match a table of marks to a table of lesions, and return the FROC results as strict JSON.

    Both tables have an `image` column and positions in the same units: `x, y` (and `z`); `x, y, width, height` from
    the low corner; or `xmin, ymin, xmax, ymax`. NIH's box list and the LUNA16 files are read as they are. Rows of
    images that are not among `cases` are left out, and `notes` counts them.

    Args:
        marks: The table of marks, which also has a `score`.
        lesions: The table of lesions. Points need a `radius` or `diameter` column, or the `radius` argument.
        cases: The names of all images that were read, or a table of them. They may differ from the other tables'
            names in image suffix and leading folders.
        labels: Whether each case is positive. A positive case with no outlined lesion is then left out, since its
            true marks would count as false.
        patients: Each case's patient; intervals then resample patients.
        findings: The values of a `finding` column that count. Needed when a table holds several.
        ignored: A table like `lesions`, of regions in which a mark is neither true nor false.
        radius: Match by this distance from a lesion's centre, whatever its outline.
        min_overlap: Match boxes by this intersection over union, instead of by the mark's centre.
        max_marks: The limit on marks a case; LUNA16 uses 100.
        replicates: Of the bootstrap.
        seed: Of the bootstrap.
    """
    if radius is not None and min_overlap is not None:
        raise InputError("match by radius or by overlap, not both")
    names = _case_names(cases)
    chosen = [findings] if isinstance(findings, str) else findings
    found, truth = (
        of_findings(table, chosen) for table in (read_positions(marks, scored=True), read_positions(lesions))
    )
    notes: list[str] = []
    counted = np.ones(len(names), dtype=bool)
    places = [_places(table, names, what, notes) for table, what in ((found, "mark"), (truth, "lesion"))]
    if labels is not None:
        counted = ~as_labels(labels) | np.isin(np.arange(len(names)), places[1])
        if not counted.all():
            notes.append(f"Left out for lack of an outlined lesion: {count(int((~counted).sum()), 'positive image')}.")
    # The last entry is for the place -1, of an image that is not among the cases.
    renumbered = np.append(np.where(counted, counted.cumsum() - 1, -1), -1)

    def kept(table: Positions, at: NDArray) -> tuple[Positions, NDArray]:
        return table[renumbered[at] >= 0], renumbered[at][renumbered[at] >= 0]

    truth, lesion_cases = kept(truth, places[1])
    regions, rule = regions_of(truth, lesion_cases, radius, min_overlap)
    outlines = np.column_stack([lesion_cases, truth.points if truth.boxes is None else truth.boxes])
    if (again := pd.DataFrame(outlines).duplicated().to_numpy()).any():
        raise InputError(f"{rows_of(truth.table, again)}: the same lesion is in an earlier row; keep one")
    set_aside = None
    if ignored is not None:
        others = read_positions(ignored)
        own_size = others.boxes is not None or others.radii() is not None
        set_aside, _ = regions_of(*kept(others, case_numbers(others, names)), None if own_size else radius, None, True)
    found, mark_cases = kept(found, places[0])
    scores = parse_numbers(found.table, str(find_column(found.table, SCORE)))
    matched = detection.match_marks(
        detection.Marks(mark_cases, scores, found.points, found.boxes),
        regions,
        int(counted.sum()),
        ignored=set_aside,
        max_marks=max_marks,
    )
    groups = None if patients is None else np.asarray(patients)[counted]
    return {"rule": rule, "notes": notes, **detection_results(matched, groups, replicates, seed)}


def _case_names(cases: Any) -> list[str]:
    names = [str(name) for name in (image_names(read_table(cases)) if isinstance(cases, str | Path) else cases)]
    if len(set(names)) < len(names):
        raise InputError("the list of cases names an image twice; list each once")
    return names


def _places(table: Positions, names: list[str], what: str, notes: list[str]) -> NDArray[np.intp]:
    places = case_numbers(table, names)
    if places.size and places.max() < 0:
        raise InputError(
            f"{source_of(table.table)} has no {what} on any image that was evaluated: it names "
            f"{listing(list(dict.fromkeys(table.images))[:3])}, and the images are called like {listing(names[:3])}"
        )
    if outside := int((places < 0).sum()):
        notes.append(f"Left out because their images were not evaluated: {count(outside, what)}.")
    return places


def regions_of(
    table: Positions,
    cases: NDArray,
    radius: float | None = None,
    min_overlap: float | None = None,
    ignored: bool = False,
) -> tuple[detection.Spheres | detection.Boxes, str]:
    """The outlines of a table's rows, and in words what hits one."""
    if radius is not None:
        return detection.Spheres(cases, table.points, radius), f"it lies less than {radius:g} from the lesion's centre"
    if table.boxes is not None:
        if (flat := np.equal(*np.hsplit(table.boxes, 2)).sum(axis=1) > 0).any():
            raise InputError(f"{rows_of(table.table, flat)}: the box has no area; remove or widen it")
        boxes = detection.Boxes(cases, table.boxes, min_overlap)
        if min_overlap is None:
            return boxes, "its centre lies inside the lesion's box"
        return boxes, f"its box and the lesion's have an intersection over union of at least {min_overlap:g}"
    radii = table.radii()
    if radii is None or min_overlap is not None:
        mend = "give a radius, or add a column 'radius' or 'diameter'" if radii is None else "overlap needs boxes"
        raise InputError(f"{source_of(table.table)} holds points; {mend}")
    radii = np.where(ignored & (radii < 0), UNKNOWN_RADIUS, radii)
    if (radii <= 0).any():
        raise InputError(f"{rows_of(table.table, radii <= 0)}: the size must be above 0")
    return detection.Spheres(cases, table.points, radii), "it lies within the lesion's radius of its centre"


def detection_results(
    matched: detection.MatchedMarks, patients: ArrayLike | None = None, replicates: int = 2000, seed: int = 0
) -> dict[str, Any]:
    """Return the counts, the curve's corners and the figures with 95% intervals, as strict JSON."""
    figures = ("AFROC1", "wAFROC1") if matched.diseased.all() else ("AFROC", "wAFROC", "wAFROC1", "HrAuc")
    intervals = detection.bootstrap_froc(matched, figures=figures, groups=patients, replicates=replicates, seed=seed)
    curve = detection.detection_curve(matched)
    corners = np.ones(len(curve.x), dtype=bool)
    corners[1:-1] = (curve.x[2:] != curve.x[:-2]) & (curve.y[2:] != curve.y[:-2])
    return plain(
        {
            "images": matched.cases,
            "images_with_lesions": matched.diseased.sum(),
            "lesions": len(matched.lesion_scores),
            "lesions_found": np.isfinite(matched.lesion_scores).sum(),
            "false_marks": len(matched.false_scores),
            "repeated_marks": matched.repeated,
            "ignored_marks": matched.ignored,
            "resampled": "images" if patients is None else "patients",
            "rates": [
                {
                    "false_positives_per_image": rate,
                    "sensitivity": estimate,
                    "threshold": detection.sensitivity_at_false_positives(curve, rate).threshold,
                }
                for rate, estimate in intervals.sensitivity.items()
            ],
            "luna16_score": intervals.luna16_score,
            "figures": intervals.figures,
            "curve": {"false_positives_per_image": curve.x[corners], "sensitivity": curve.y[corners]},
        }
    )


def detection_text(results: Mapping[str, Any]) -> str:
    """Return a few lines for the terminal.

    Args:
        results: What `evaluate_detection` returned.
    """
    figures = {"LUNA16 score": results["luna16_score"], **results["figures"]}
    return "\n".join(
        [
            f"FROC: {results['lesions_found']:,} of {count(results['lesions'], 'lesion')} found and "
            f"{count(results['false_marks'], 'false mark')} in {count(results['images'], 'image')}",
            *(
                f"  sensitivity at {row['false_positives_per_image']:g} false per image: {interval(row['sensitivity'])}"
                for row in results["rates"]
            ),
            *(f"  {name}: {interval(estimate, number)}" for name, estimate in figures.items()),
            *results.get("notes", ()),
        ]
    )


@styled
def froc_figure(results: Mapping[str, Any]) -> Figure:
    """Draw the FROC curve on the usual doubling scale, with the interval at each tabulated rate.

    Args:
        results: What `evaluate_detection` returned.
    """
    figure = new_figure(9.6, 4.0)
    axes = figure.subplots()
    rates = [row["false_positives_per_image"] for row in results["rates"]]
    value, low, high = (
        np.array([row["sensitivity"][key] for row in results["rates"]]) for key in ("value", "low", "high")
    )
    x, y = (np.array(results["curve"][key]) for key in ("false_positives_per_image", "sensitivity"))
    limits = rates[0] / 2, rates[-1] * 1.25
    # A sloping piece is not straight on this scale, so the line gets points in between.
    between = np.setdiff1d(np.geomspace(*limits, 200), x)
    between = between[between < x[-1]]
    at = x.searchsorted(between)
    axes.plot(np.insert(x, at, between).clip(limits[0] / 2), np.insert(y, at, np.interp(between, x, y)), color=BLUE)
    if x[-1] < limits[1]:
        axes.plot([max(x[-1], limits[0]), limits[1]], y[[-1, -1]], ":", color=BLUE, label="No further marks")
    axes.vlines(rates, low, high, color="black", linewidth=1, label="95% interval")
    axes.plot(rates, value, "o", color="black", markersize=4)
    axes.set_xscale("log", base=2)
    axes.set_xticks(rates, [f"1/{1 / rate:g}" if rate < 1 else f"{rate:g}" for rate in rates])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlim=limits, ylim=(0, 1.02), xlabel="False marks per image", ylabel="Lesions found")
    axes.legend(loc="lower right" if y[-1] > 0.5 else "upper left")
    return figure
