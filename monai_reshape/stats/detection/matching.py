"""The rules that turn marks and lesions into found lesions and false marks."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_reshape.errors import InputError, listing
from monai_reshape.stats.detection.masks import Masks
from monai_reshape.stats.detection.matched import UNMARKED, MatchedMarks, finite
from monai_reshape.stats.detection.regions import Boxes, Hits, Layout, Marks, Spheres

Regions = Spheres | Boxes | Masks
Repeats = Literal["ignore", "false_positive"]


def match_marks(
    marks: Marks,
    lesions: Regions,
    cases: int | Sequence | NDArray,
    *,
    ignored: Regions | None = None,
    spacing: ArrayLike | None = None,
    repeats: Repeats = "ignore",
    one_lesion_per_mark: bool = False,
    max_marks: int | None = None,
    weights: ArrayLike | None = None,
) -> MatchedMarks:
    """Decide which marks found a lesion and which are false. The default rules are those of LUNA16.

    A lesion takes the highest score among the marks that hit it. A mark that hits no lesion is false, unless it hits
    an ignored region.

    Args:
        marks: The marks of all cases.
        lesions: `Spheres`, `Boxes` or `Masks`, which say what a hit is.
        cases: The names of all cases that were read, or their number when they are named 0, 1, ... Cases without
            marks or lesions count too, since false positives are per case.
        ignored: Regions in which a mark is neither true nor false. A mark that also hits a lesion is true.
        spacing: Millimetres per pixel: one number, one for each axis, or `(cases, axes)`. Positions are then in
            pixels, and radii and margins in millimetres.
        repeats: Whether a lesion's other marks are set aside (`"ignore"`) or count as `"false_positive"`.
        one_lesion_per_mark: By default a mark finds every lesion that it hits. If true, marks choose in order of
            score, and each takes the closest lesion that is still free.
        max_marks: A case with more marks keeps those that score strictly above the first one past this limit.
        weights: Each lesion's importance for wAFROC, rescaled to sum to 1 in each case.

    Example:
        >>> marks = Marks(["a", "a", "b"], [0.9, 0.6, 0.3], points=[[11, 10], [10, 12], [40, 40]])
        >>> match_marks(marks, Spheres(["a"], [[10, 10]], radii=5), cases=["a", "b", "c"])
        MatchedMarks(3 cases, 1 of 1 lesions found, 1 false marks, 1 repeated, 0 ignored)
    """
    check_rules(repeats, max_marks)
    count, number = _numbering(cases)
    layout = Layout(number, number(marks.cases), _spacing(spacing, count, marks.points.shape[1]))
    kept = _within_limit(layout.mark_cases, marks.scores, max_marks)
    hits = lesions.hits(marks, layout)
    counted = kept[hits.marks]
    hits = Hits(hits.marks[counted], hits.regions[counted], hits.closeness[counted], hits.region_cases)
    finders, found = _assign(hits, marks.scores, one_lesion_per_mark)
    lesion_scores = np.full(len(hits.region_cases), UNMARKED)
    lesion_scores[found] = marks.scores[finders]

    false = kept.copy()
    false[finders] = False
    unused = false.sum()
    if repeats == "ignore":
        false[hits.marks] = False
    astray = false.sum()
    if ignored is not None:
        false[ignored.hits(marks, layout).marks] = False
    return MatchedMarks(
        count,
        layout.mark_cases[false],
        marks.scores[false],
        hits.region_cases,
        lesion_scores,
        weights,
        ignored=astray - false.sum(),
        repeated=unused - astray,
    )


def check_rules(repeats: str, max_marks: int | None) -> None:
    """Raise unless these are valid options of `match_marks`."""
    if repeats not in ("ignore", "false_positive"):
        raise InputError(f"repeats must be 'ignore' or 'false_positive', got {repeats!r}")
    if max_marks is not None and max_marks < 1:
        raise InputError(f"max_marks must be at least 1, or None for no limit; got {max_marks}")


def _numbering(cases: int | Sequence | NDArray) -> tuple[int, Callable[[NDArray], NDArray[np.intp]]]:
    """The number of cases, and a function from their names to their places."""
    names = np.arange(cases) if isinstance(cases, int | np.integer) else np.asarray(cases)
    places = {name: place for place, name in enumerate(names.tolist())}
    if not places or len(places) < len(names):
        raise InputError("cases must name each case once, and at least one")

    def number(named: NDArray) -> NDArray[np.intp]:
        if not named.size:
            return np.empty(0, np.intp)
        # A case's marks usually follow one another, so each run is looked up once.
        starts = np.flatnonzero(np.concatenate([[True], named[1:] != named[:-1]]))
        runs = named[starts].tolist()
        if unknown := sorted(set(runs) - places.keys(), key=str):
            raise InputError(f"marks or lesions lie on cases that are not among the cases read: {listing(unknown)}")
        return np.repeat([places[name] for name in runs], np.diff(starts, append=len(named)))

    return len(names), number


def _spacing(spacing: ArrayLike | None, cases: int, axes: int) -> NDArray[np.float64]:
    given = finite("spacing", 1 if spacing is None else spacing)
    if not axes:  # without marks there is nothing to measure
        return np.ones((cases, 0))
    if given.shape not in ((), (axes,), (cases, axes)) or (given <= 0).any():
        raise InputError(f"spacing must be above 0, and one number, {axes} numbers or shaped ({cases}, {axes})")
    return np.broadcast_to(given, (cases, axes)).copy()


def _within_limit(cases: NDArray, scores: NDArray, limit: int | None) -> NDArray[np.bool_]:
    counts = np.bincount(cases)
    if limit is None or not (crowded := counts > limit).any():
        return np.ones(len(scores), dtype=bool)
    floors = np.full(len(counts), -np.inf)
    floors[crowded] = scores[np.lexsort((-scores, cases))[(counts.cumsum() - counts)[crowded] + limit]]
    return scores > floors[cases]


def _assign(hits: Hits, scores: NDArray, one_lesion_per_mark: bool) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The marks that found a lesion, and the lesions that they found."""
    order = np.lexsort((-hits.closeness, -scores[hits.marks]))
    marks, lesions = hits.marks[order], hits.regions[order]
    if not one_lesion_per_mark:
        found, first = np.unique(lesions, return_index=True)
        return marks[first], found
    taken: dict[int, int] = {}
    claimed = set()
    for mark, lesion in zip(marks.tolist(), lesions.tolist(), strict=True):
        if mark not in taken and lesion not in claimed:
            taken[mark] = lesion
            claimed.add(lesion)
    return np.array(list(taken), dtype=np.intp), np.array(list(taken.values()), dtype=np.intp)
