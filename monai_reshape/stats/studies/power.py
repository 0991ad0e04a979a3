"""How many paired runs a difference needs, and when the test patients set a limit that no number of runs lifts."""

import math
from bisect import bisect_left
from dataclasses import dataclass

from scipy import special

from monai_reshape.errors import check_rate
from monai_reshape.stats.studies.inference import RunFigures, Variance, shared_variance

MAX_BLOCKS = 100_000


@dataclass(frozen=True)
class RunsNeeded:
    """The size of a study that would show a difference of `effect`.

    Attributes:
        effect: The size of the difference.
        runs: Paired runs in all, on the same patients; None where no number would do.
        power_now: The power of the study as it is.
        power_limit: The power that endless runs approach.
        bounds_only: Disjoint folds with one seed test each patient once, which cannot show how much of the sampling
            error further runs would average away. `runs` then assumes all of it, and `power_limit` none.
    """

    effect: float
    runs: int | None
    power_now: float
    power_limit: float
    bounds_only: bool


def _power(effect: float, variance: Variance, alpha: float) -> float:
    """The chance of a significant two-sided t-test in the direction of `effect`."""
    if not variance.total:
        return float(effect > 0)
    df, shift = min(variance.df, 1e4), min(effect / math.sqrt(variance.total), 1e3)
    missed = float(special.nctdtr(df, shift, special.stdtrit(df, 1 - alpha / 2)))
    return 1.0 if math.isnan(missed) else 1 - missed  # NaN is an underflow, far out in the tail


def runs_needed(
    differences: RunFigures, effect: float, power: float = 0.8, alpha: float = 0.05, disjoint: bool = False
) -> RunsNeeded | None:
    """Return the runs needed, from the spread that these runs show; None for a single run, which shows none.

    Args:
        differences: A variant's runs minus the baseline's.
        effect: The difference to show.
        power: The chance of showing it.
        alpha: The level of the two-sided test.
        disjoint: Whether the partitions are folds, which share no test patient. Further runs could not be so.
    """
    check_rate("power", power)
    now, effect = differences.variance, abs(effect)
    if now.blocks == 1:
        return None
    repeats = differences.averaged(1) if disjoint else differences.blocks
    bounds_only = len(repeats) == 1
    floor = 0.0 if bounds_only else min(shared_variance(repeats), now.total)

    def enough(blocks: int) -> bool:
        planned = Variance((now.total - floor) * now.blocks / blocks, floor, blocks, now.patients)
        return _power(effect, planned, alpha) >= power

    blocks = bisect_left(range(MAX_BLOCKS), True, lo=2, key=enough)
    runs = math.ceil(blocks * len(differences.keys) / now.blocks) if blocks < MAX_BLOCKS else None
    limit = Variance(0.0, differences.sampling_variance if bounds_only else floor, MAX_BLOCKS, now.patients)
    return RunsNeeded(effect, runs, _power(effect, now, alpha), _power(effect, limit, alpha), bounds_only)
