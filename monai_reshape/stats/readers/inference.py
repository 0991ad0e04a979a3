"""What the reader-study tests are built from: the analysis of variance and the jackknife."""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from monai_reshape.errors import InputError
from monai_reshape.stats.detection.matched import MatchedMarks
from monai_reshape.stats.detection.merit import jackknife


def hillis_df(error: float, mean_square: float, df: float) -> float:
    """Hillis' degrees of freedom for an `error` term that adds case variance to a `mean_square` with `df`."""
    return float(df * (error / mean_square) ** 2) if mean_square > 1e-100 * error else math.inf


def analysis_name(readers: str, cases: str) -> str:
    """Return `RRRC`, `FRRC` or `RRFC`, as the literature names what is random (R) and what is fixed (F)."""
    if {readers, cases} - {"random", "fixed"} or readers == cases == "fixed":
        raise InputError(f"readers and cases are 'random' or 'fixed', and not both fixed; got {readers!r}, {cases!r}")
    return f"{readers[0]}R{cases[0]}C".upper()


def mean_squares(values: NDArray[np.float64], factors: str) -> dict[str, float]:
    """The mean square of each factor and interaction of a full layout; `factors` has a letter for each axis.

    A term with no degrees of freedom, as with a single reader, is 0.

    Example:
        >>> mean_squares(np.array([[1.0, 3.0], [2.0, 6.0]]), "TR")
        {'T': 4.0, 'R': 9.0, 'TR': 1.0}
    """
    squares = {}
    for size in range(1, values.ndim + 1):
        for axes in combinations(range(values.ndim), size):
            term = values.mean(axis=tuple(set(range(values.ndim)) - set(axes)), keepdims=True)
            for axis in axes:
                # Taking off the first level beforehand leaves exactly 0 where all levels are equal.
                term = term - term.take([0], axis)
                term -= term.mean(axis, keepdims=True)
            df = math.prod(values.shape[axis] - 1 for axis in axes)
            total = float(np.vdot(term, term)) * values.size / term.size
            squares["".join(factors[axis] for axis in axes)] = total / df if df else 0.0
    return squares


def jackknife_deviations(
    readings: list[list[MatchedMarks]], figure: str
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The figures, and deviations by case whose sums of products are the figures' jackknife covariances."""
    results = [[jackknife(marks, figure) for marks in row] for row in readings]
    left_out = np.array([[result.left_out for result in row] for row in results])
    deviations = (left_out.mean(axis=2, keepdims=True) - left_out) * np.sqrt(1 - 1 / left_out.shape[2])
    return np.array([[result.value for result in row] for row in results]), deviations
