"""Lesions outlined by masks, and which marks hit them."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_reshape.errors import InputError
from monai_reshape.stats.detection.regions import Hits, Layout, Marks, check_axes


class Masks:
    """Lesions as masks. A mark hits a lesion when it lies on one of its pixels, or within `margin` of one.

    Lesions are numbered mask by mask, and in a mask by label or else in the order in which a scan of it meets them.

    Args:
        cases: Each mask's case. A case without lesions needs no mask.
        masks: One array a case, 0 outside the lesions. A generator keeps one mask in memory at a time.
        labelled: If true, each positive value is one lesion. Otherwise the masks are binary, and pixels that touch,
            if only at a corner, form one lesion.
        margin: A mark also hits when strictly nearer than this to the centre of a lesion's pixel. In millimetres if
            matching is given a `spacing`.
    """

    def __init__(
        self, cases: Sequence | NDArray, masks: Iterable[ArrayLike], labelled: bool = False, margin: float = 0
    ) -> None:
        self.cases, self.masks, self.labelled, self.margin = np.asarray(cases), masks, labelled, margin
        if len(np.unique(self.cases)) != len(self.cases):
            raise InputError("give one mask a case; merge the masks of a case, with a label for each lesion")
        if not margin >= 0:
            raise InputError(f"margin cannot be negative, got {margin}")

    def _label(self, mask: NDArray) -> tuple[NDArray, NDArray]:
        """The mask with a value for each lesion, and those values in order."""
        values = np.unique(mask[mask != 0])
        if values.size and not (values[0] > 0 and (values % 1 == 0).all()):
            raise InputError("a mask must hold whole numbers from 0 up; resize masks with the nearest pixel")
        if self.labelled or not values.size:
            return mask, values
        if values.size > 1:
            raise InputError(f"a mask holds {values.size} values besides 0; pass labelled=True if each is one lesion")
        from scipy import ndimage

        labels, count = ndimage.label(mask != 0, np.ones((3,) * mask.ndim))
        return labels, np.arange(1, count + 1)

    def hits(self, marks: Marks, layout: Layout) -> Hits:
        """Find the marks on or near each lesion."""
        order = np.argsort(layout.mark_cases, kind="stable")
        bounds = np.searchsorted(layout.mark_cases[order], np.arange(len(layout.spacing) + 1))
        pixels = np.floor(marks.points).astype(np.intp)
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
        region_cases: list[int] = []
        for case, mask in zip_longest(layout.number(self.cases), self.masks):
            if case is None or mask is None:
                raise InputError(f"give one mask for each of the {len(self.cases)} cases; a generator serves only once")
            labels, values = self._label(np.asarray(mask))
            mark = order[bounds[case] : bounds[case + 1]]
            if mark.size:
                check_axes(marks, labels.ndim)
                try:
                    under = labels.take(np.ravel_multi_index(tuple(pixels[mark].T), labels.shape))
                except ValueError:
                    raise InputError(
                        f"a mark lies outside its mask of shape {labels.shape}; give positions in the mask's pixels, "
                        "in the order of its axes (row, column)"
                    ) from None
                on = under.nonzero()[0]
                if not self.margin:
                    found.append((mark[on], len(region_cases) + values.searchsorted(under[on]), np.zeros(on.size)))
                for number, value in enumerate(values if self.margin else (), len(region_cases)):
                    distances = _nearest(marks.points[mark], np.argwhere(labels == value) + 0.5, layout.spacing[case])
                    distances[under == value] = 0
                    near = distances < self.margin
                    found.append((mark[near], np.full(near.sum(), number), -distances[near]))
            region_cases += [case] * values.size
        mark, region, closeness = map(np.concatenate, zip(*found, strict=True))
        return Hits(mark, region, closeness, np.array(region_cases, dtype=np.intp))


def _nearest(points: NDArray, targets: NDArray, spacing: NDArray) -> NDArray[np.float64]:
    from scipy.spatial import KDTree

    return KDTree(targets * spacing).query(points * spacing)[0]
