"""Bootstrap replicates as counts: sort once, draw how often each patient appears, and add up."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from monai_reshape.errors import InputError
from monai_reshape.stats.counting import Counts, decide

CELLS_PER_BLOCK = 2**19  # patients times replicates: a block stays in the processor's cache
MIN_BLOCK = 16
MIN_REPLICATES, MAX_REPLICATES = 20, 1_000_000


def check_replicates(replicates: int) -> None:
    """Refuse too few replicates for an interval, or more than would ever finish."""
    if not MIN_REPLICATES <= replicates <= MAX_REPLICATES:
        raise InputError(f"replicates must lie between {MIN_REPLICATES} and {MAX_REPLICATES:,}, got {replicates}")


def number_patients(labels: np.ndarray, patients: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Renumber patients so that those with a positive image come last; also return the sizes of the two strata."""
    positive = np.bincount(patients, labels) > 0
    numbers = np.empty(len(positive), dtype=np.intp)
    numbers[np.argsort(positive, kind="stable")] = np.arange(len(positive))
    return numbers[patients], (int((~positive).sum()), int(positive.sum()))


def draw_weights(strata: tuple[int, ...], replicates: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield blocks of (patients, replicates) that say how often each patient is drawn, stratum by stratum.

    Poisson counts are multinomial given their total, and cost only a table look-up. So draw them with a mean just
    under 1, and make up the shortfall by drawing patients one at a time.
    """
    strata = tuple(size for size in strata if size)
    tables = [_poisson_table(max(1 - 2.5 / math.sqrt(size), 0)) for size in strata]
    block = max(CELLS_PER_BLOCK // sum(strata) // MIN_BLOCK, 1) * MIN_BLOCK
    for done in range(0, replicates, block):
        width = min(block, replicates - done)
        weights = np.empty((sum(strata), width), dtype=np.float32)
        for part, table in zip(np.split(weights, np.cumsum(strata)[:-1]), tables, strict=True):
            bits = rng.bit_generator.random_raw(part.size // 4 + 1).view(np.uint16)
            table.take(bits[: part.size], out=part.reshape(-1), mode="wrap")
            shortfall = len(part) - np.einsum("ij->j", part).astype(np.intp)
            overdrawn = np.flatnonzero(shortfall < 0)
            part[:, overdrawn], shortfall[overdrawn] = 0, len(part)
            columns = np.repeat(np.arange(width), shortfall)
            np.add.at(part.reshape(-1), rng.integers(len(part), size=len(columns)) * width + columns, np.float32(1))
        yield weights


def _poisson_table(mean: float) -> np.ndarray:
    """The Poisson count for each value of 16 random bits."""
    counts = np.arange(12, dtype=np.float32)
    ends = np.rint(special.pdtr(np.arange(12), mean) * 2**16).astype(np.intp)
    return np.repeat(counts, np.diff(ends, prepend=0))


class Tally:
    """One model's cases, pooled into the straight pieces of its ROC curve, ready to be counted under any weights.

    Args:
        scores: Checked scores.
        labels: Checked labels.
        patients: Each case's row in the weights.
        threshold: A threshold that must be a point of the curve; `threshold_row` is then its row.
        every_positive: Keep a point for each positive score, as precision needs.
    """

    def __init__(
        self,
        scores: np.ndarray,
        labels: np.ndarray,
        patients: np.ndarray,
        threshold: float | None,
        every_positive: bool,
    ) -> None:
        from scipy import sparse  # slow to import, and only the bootstrap needs it

        levels, level = np.unique(-scores, return_inverse=True)
        has_negative, has_positive = (np.bincount(level, members) > 0 for members in (~labels, labels))
        starts = np.ones(len(levels), dtype=bool)
        starts[1:] = has_positive[1:] | has_positive[:-1]
        if not every_positive:
            starts[1:] &= has_negative[1:] | has_negative[:-1]
        called = 0 if threshold is None else np.count_nonzero(decide(-levels, threshold))
        starts[called : called + 1] = True
        self.threshold_row = int(np.count_nonzero(starts[:called]))
        row = np.cumsum(starts)[level]
        shape = (row.max() + 1, patients.max() + 1)
        self._classes = [
            sparse.csr_array((np.ones(members.sum(), dtype=np.float32), (row[members], patients[members])), shape=shape)
            for members in (~labels, labels)
        ]

    def counts(self, weights: np.ndarray) -> Counts:
        """Return one curve for each column of `weights`."""
        return Counts(*(_running_totals(cases @ weights) for cases in self._classes))


def _running_totals(counts: np.ndarray) -> np.ndarray:
    """Add up down the columns. NumPy takes one column at a time, so two 32-bit columns travel as one of 64 bits."""
    totals = counts.astype(np.int32, order="C")
    lanes = totals if totals.shape[1] % 2 else totals.view(np.int64)
    np.cumsum(lanes, axis=0, dtype=lanes.dtype, out=lanes)
    return totals.astype(np.float64)
