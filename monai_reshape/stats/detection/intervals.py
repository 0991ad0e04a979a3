"""Bootstrap intervals for detection. Whole cases or patients are drawn, since the marks of one are not independent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_reshape.errors import check_rate
from monai_reshape.stats.detection.axes import Axis
from monai_reshape.stats.detection.curves import LUNA16_RATES, check_false_positive_rates, heights
from monai_reshape.stats.detection.matched import MatchedMarks
from monai_reshape.stats.detection.merit import AREA_CURVES, area_axes, figure_name, ratio_terms
from monai_reshape.stats.inputs import as_groups
from monai_reshape.stats.proportions import Estimate
from monai_reshape.stats.resampling import check_replicates, draw_weights, number_patients


@dataclass(frozen=True)
class FrocIntervals:
    """Figures with percentile intervals.

    Attributes:
        sensitivity: By rate of false positives per image.
        luna16_score: The mean interpolated sensitivity at the challenge's seven rates.
        figures: By name of the figure of merit.
    """

    sensitivity: dict[float, Estimate]
    luna16_score: Estimate
    figures: dict[str, Estimate]


def bootstrap_froc(
    matched: MatchedMarks,
    rates: Sequence[float] = LUNA16_RATES,
    figures: Sequence[str] = (),
    groups: ArrayLike | None = None,
    replicates: int = 2000,
    seed: int = 0,
    *,
    interpolate: bool = False,
    confidence: float = 0.95,
) -> FrocIntervals:
    """Return intervals for the sensitivity at each rate, the LUNA16 score and any `FIGURES_OF_MERIT`.

    Cases with lesions and cases without are resampled separately, each with all its marks.

    Args:
        matched: From `match_marks`.
        rates: False positives per image. The threshold for each is chosen anew in each replicate.
        figures: Figures of merit, such as `wAFROC`.
        groups: Each case's patient, to resample patients instead of cases.
        replicates: How many resamples to draw.
        seed: The same seed gives the same intervals.
        interpolate: As for `sensitivity_at_false_positives`.
        confidence: Of the intervals.

    Example:
        >>> scores = np.random.default_rng(0).normal([[0], [1]], size=(2, 100))
        >>> found = bootstrap_froc(MatchedMarks(100, np.arange(100), scores[0], np.arange(100), scores[1]), [0.25])
        >>> found.sensitivity[0.25].low < found.sensitivity[0.25].value < found.sensitivity[0.25].high
        True
    """
    check_replicates(replicates)
    tail = (1 - check_rate("confidence", confidence)) / 2
    asked, challenge = check_false_positive_rates(rates), np.array(LUNA16_RATES)
    names = [figure_name(name) for name in ([figures] if isinstance(figures, str) else figures)]
    patients, strata = number_patients(
        matched.diseased, np.arange(matched.cases) if groups is None else as_groups(groups, matched.cases)
    )
    froc = _weighted_curves(*area_axes(matched, "FROC"), patients)
    measures = [_weighted_figure(matched, name, patients) for name in names]
    blocks = []
    with np.errstate(invalid="ignore"):  # a replicate of patients can lack cases without lesions
        for weights in chain(
            [np.ones((sum(strata), 1))], draw_weights(strata, replicates, np.random.default_rng(seed))
        ):
            sensitivities = [
                [*heights(x, y, asked, interpolate), heights(x, y, challenge, interpolate=True).mean()]
                for x, y in zip(*froc(weights), strict=True)
            ]
            blocks.append(np.column_stack([sensitivities, *(measure(weights) for measure in measures)]))
    values = np.concatenate(blocks)
    low, high = np.nanquantile(values[1:], [tail, 1 - tail], axis=0)
    estimates = (Estimate(*figure) for figure in np.column_stack([values[0], low, high]).tolist())
    by_rate = {rate: next(estimates) for rate in asked.tolist()}
    return FrocIntervals(by_rate, next(estimates), dict(zip(names, estimates, strict=True)))


def _weighted_curves(false: Axis, true: Axis, patients: NDArray) -> Callable[[NDArray], list[NDArray]]:
    """A function from `(patients, replicates)` counts to the x and y of the curves, with a row for each replicate.

    Between two true scores a curve runs straight, so all the false items there are pooled into one step.
    """
    from scipy import sparse  # slow to import

    levels = np.unique(true.scores)
    shape = (2 * len(levels) + 2, patients.max() + 1)
    tallies = []
    for axis in (false, true):
        rows = shape[0] - 1 - levels.searchsorted(axis.scores) - levels.searchsorted(axis.scores, side="right")
        steps = sparse.csr_array((axis.weights, (rows, patients[axis.cases])), shape=shape)
        tallies.append((steps, np.bincount(patients, axis.shares)))
    return lambda weights: [((steps @ weights).cumsum(axis=0) / (shares @ weights)).T for steps, shares in tallies]


def _weighted_figure(matched: MatchedMarks, name: str, patients: NDArray) -> Callable[[NDArray], NDArray]:
    if name in AREA_CURVES:
        curves = _weighted_curves(*area_axes(matched, name), patients)

        def area(weights: NDArray) -> NDArray:
            x, y = curves(weights)
            return np.asarray(np.trapezoid(y, x))

        return area
    counts, shares = (np.bincount(patients, term) for term in ratio_terms(matched, name))
    return lambda weights: (counts @ weights) / (shares @ weights)
