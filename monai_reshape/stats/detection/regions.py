"""Marks, and lesions outlined by spheres or boxes. Each outline says which marks hit it.

Coordinates have any number of axes, in one order for marks and lesions; with masks that is the array's order (row,
column). Pixel `i` covers the positions from `i` up to `i + 1`.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_reshape.errors import InputError
from monai_reshape.stats.detection.matched import finite

PAIRS_AT_ONCE = 1 << 18
OVERLAPS = ("iou", "mark", "lesion")


def _rows(name: str, values: ArrayLike, count: int) -> NDArray[np.float64]:
    rows = finite(name, values)
    if rows.size == count == 0:
        return np.empty((0, 0))
    if rows.ndim != 2 or len(rows) != count:
        raise InputError(f"{name} must have one row of coordinates for each of {count} entries, got shape {rows.shape}")
    return rows


def _corners(name: str, boxes: ArrayLike, count: int) -> list[NDArray[np.float64]]:
    rows = _rows(name, boxes, count)
    if rows.shape[1] % 2 or np.less(*np.hsplit(rows, 2)[::-1]).any():
        raise InputError(f"{name} must be the low corner and then the high corner, such as xmin, ymin, xmax, ymax")
    return np.hsplit(rows, 2)


class Marks:
    """Where a reader or detector pointed, and how sure it was.

    Args:
        cases: Each mark's case.
        scores: Each mark's score; higher is more suspicious.
        points: `(marks, axes)` positions. The centres of `boxes` by default.
        boxes: `(marks, 2 * axes)`: the low corner, then the high corner. Needed to match by overlap.
    """

    def __init__(
        self, cases: ArrayLike, scores: ArrayLike, points: ArrayLike | None = None, boxes: ArrayLike | None = None
    ) -> None:
        self.cases, self.scores = np.asarray(cases), finite("the marks' scores", scores)
        if self.scores.ndim != 1 or self.cases.shape != self.scores.shape:
            raise InputError(f"give one case and one score a mark: got shapes {self.cases.shape}, {self.scores.shape}")
        self.corners = None if boxes is None else _corners("the marks' boxes", boxes, len(self.scores))
        if points is not None:
            self.points = _rows("the marks' points", points, len(self.scores))
        elif self.corners is not None:
            self.points = (self.corners[0] + self.corners[1]) / 2
        else:
            raise InputError("marks need a position: give points or boxes")


class Hits(NamedTuple):
    """The pairs of a mark and a region that it hits, with their closeness; and the case of every region."""

    marks: NDArray[np.intp]
    regions: NDArray[np.intp]
    closeness: NDArray[np.float64]
    region_cases: NDArray[np.intp]


class Layout(NamedTuple):
    """What matching knows of the cases: a function from names to numbers, each mark's case, each case's spacing."""

    number: Callable[[NDArray], NDArray[np.intp]]
    mark_cases: NDArray[np.intp]
    spacing: NDArray[np.float64]


def check_axes(marks: Marks, axes: int) -> None:
    """Raise unless the marks have as many axes as the lesions."""
    if marks.points.shape[1] != axes:
        raise InputError(f"the marks have {marks.points.shape[1]} axes but the lesions have {axes}")


def _test_pairs(
    marks: Marks, layout: Layout, cases: NDArray, axes: int, test: Callable[[NDArray, NDArray], tuple[NDArray, NDArray]]
) -> Hits:
    """Apply `test` to each mark with each region of its own case, a block at a time to bound the memory."""
    region_cases = layout.number(cases)
    found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
    if len(cases) and len(marks.scores):
        check_axes(marks, axes)
        order = np.argsort(region_cases, kind="stable")
        per_case = np.bincount(region_cases, minlength=len(layout.spacing))
        counts, first = per_case[layout.mark_cases], (per_case.cumsum() - per_case)[layout.mark_cases]
        before = counts.cumsum() - counts
        cuts = np.unique(np.searchsorted(before, np.arange(0, before[-1] + 1, PAIRS_AT_ONCE)))
        for start, stop in pairwise([*cuts, len(counts)]):
            mark = np.repeat(np.arange(start, stop), counts[start:stop])
            region = order[first[mark] - before[mark] + before[start] + np.arange(len(mark))]
            hit, closeness = test(mark, region)
            found.append((mark[hit], region[hit], closeness[hit]))
    mark, region, closeness = map(np.concatenate, zip(*found, strict=True))
    return Hits(mark, region, closeness, region_cases)


def _distances(marks: Marks, layout: Layout, mark: NDArray, centres: NDArray) -> NDArray[np.float64]:
    offsets = (marks.points.take(mark, axis=0) - centres) * layout.spacing.take(layout.mark_cases[mark], axis=0)
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


class Spheres:
    """Lesions as circles or spheres. A mark hits one when it lies strictly less than the radius from its centre.

    Args:
        cases: Each lesion's case.
        centres: `(lesions, axes)` positions.
        radii: The acceptance radius, for all lesions or for each. In millimetres if matching is given a `spacing`.
    """

    def __init__(self, cases: ArrayLike, centres: ArrayLike, radii: ArrayLike) -> None:
        self.cases = np.asarray(cases)
        self.centres = _rows("centres", centres, len(self.cases))
        radii = finite("radii", radii)
        if radii.shape not in ((), self.cases.shape) or (radii <= 0).any():
            raise InputError("give one radius above 0, for all lesions or for each")
        self.radii = np.broadcast_to(radii, self.cases.shape)

    def hits(self, marks: Marks, layout: Layout) -> Hits:
        """Find the marks within each radius."""

        def test(mark: NDArray, region: NDArray) -> tuple[NDArray, NDArray]:
            distances = _distances(marks, layout, mark, self.centres.take(region, axis=0))
            return distances < self.radii[region], -distances

        return _test_pairs(marks, layout, self.cases, self.centres.shape[1], test)


class Boxes:
    """Lesions as boxes. A mark hits one when its centre lies inside, or else when its box overlaps enough.

    Args:
        cases: Each lesion's case.
        boxes: `(lesions, 2 * axes)`: the low corner, which is inside, then the high corner, which is not.
        min_overlap: The least overlap that is a hit. By default the mark's centre decides.
        overlap: What the intersection is divided by: the union (`"iou"`), the `"mark"`'s box or the `"lesion"`'s.
    """

    def __init__(
        self,
        cases: ArrayLike,
        boxes: ArrayLike,
        min_overlap: float | None = None,
        overlap: Literal["iou", "mark", "lesion"] = "iou",
    ) -> None:
        self.cases, self.min_overlap, self.overlap = np.asarray(cases), min_overlap, overlap
        self.low, self.high = _corners("the lesions' boxes", boxes, len(self.cases))
        if (self.low == self.high).any():
            raise InputError("a lesion's box has no area, so no mark could hit it; remove or widen it")
        if min_overlap is not None and not 0 < min_overlap <= 1:
            raise InputError(f"min_overlap must be above 0 and at most 1, got {min_overlap}")
        if overlap not in OVERLAPS:
            raise InputError(f"overlap must be one of {', '.join(OVERLAPS)}, got {overlap!r}")

    def hits(self, marks: Marks, layout: Layout) -> Hits:
        """Find the marks inside each box, or overlapping it."""

        def test(mark: NDArray, region: NDArray) -> tuple[NDArray, NDArray]:
            low, high = self.low.take(region, axis=0), self.high.take(region, axis=0)
            if self.min_overlap is None:
                points = marks.points.take(mark, axis=0)
                inside = np.logical_and.reduce((low <= points) & (points < high), axis=1)
                return inside, -_distances(marks, layout, mark, (low + high) / 2)
            if marks.corners is None:
                raise InputError("matching by overlap needs marks that are boxes; these are points")
            mark_low, mark_high = (corner.take(mark, axis=0) for corner in marks.corners)
            shared = (np.minimum(high, mark_high) - np.maximum(low, mark_low)).clip(0).prod(axis=1)
            of_mark, of_lesion = (mark_high - mark_low).prod(axis=1), (high - low).prod(axis=1)
            whole = {"iou": of_mark + of_lesion - shared, "mark": of_mark, "lesion": of_lesion}[self.overlap]
            share = np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)
            return share >= self.min_overlap, share

        return _test_pairs(marks, layout, self.cases, self.low.shape[1], test)
