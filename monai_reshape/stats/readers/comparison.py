"""The Obuchowski-Rockette and Dorfman-Berbaum-Metz tests that modalities perform alike, with Hillis' amendments.

T stands for modalities ("treatments"), R for readers and C for cases. Both tests start from the figures of merit,
`(T, R)`, and from `(T, R, C)` deviations whose sums of products over cases are the figures' covariances.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from monai_reshape.stats.effects import Effect, effect, ratio
from monai_reshape.stats.readers.inference import hillis_df, mean_squares


@dataclass(frozen=True)
class ModalityComparison:
    """The test that all modalities have the same mean figure of merit, and the intervals that go with it.

    Attributes:
        figure: The figure of merit.
        method: `OR` or `DBM`.
        analysis: `RRRC`, `FRRC` (fixed readers) or `RRFC` (fixed cases).
        distribution: `F`, or `chi-square` for OR with fixed readers.
        statistic: NaN when the modalities are identical.
        numerator_df: One less than the number of modalities.
        df: The denominator's degrees of freedom (Hillis' for RRRC); for chi-square, its only ones.
        p_value: Of `statistic`.
        error_term: What the modalities' mean square is divided by.
        modalities: Each modality's mean over the readers, from its own data alone.
        differences: For each pair `(a, b)`, a minus b. Not adjusted for the number of pairs.
        reader_differences: For each `(reader, a, b)`, that reader's difference, with cases random.
        mean_squares: The analysis of variance, of the figures (OR) or of the pseudovalues (DBM).
        components: The variance components, by their usual names. Negative estimates are kept.
    """

    figure: str
    method: str
    analysis: str
    distribution: str
    statistic: float
    numerator_df: int
    df: float
    p_value: float
    error_term: float
    modalities: dict[str, Effect]
    differences: dict[tuple[str, str], Effect]
    reader_differences: dict[tuple[str, str, str], Effect]
    mean_squares: dict[str, float]
    components: dict[str, float]


class Covariances(NamedTuple):
    """Mean covariances of figures: with itself, same reader, same modality, and with both different."""

    var: float
    cov1: float
    cov2: float
    cov3: float


def covariances(deviations: NDArray[np.float64]) -> Covariances:
    """Average the covariances of `(T, R, C)` deviations from four sums of squares, without forming their matrix."""
    modalities, readers, _ = deviations.shape
    alone, by_reader, by_modality, everything = (
        float(np.square(deviations.sum(axis=axes)).sum()) for axes in ((), 0, 1, (0, 1))
    )
    cells = modalities * readers
    return Covariances(
        alone / cells,
        (by_reader - alone) / (cells * max(modalities - 1, 1)) * (modalities > 1),
        (by_modality - alone) / (cells * max(readers - 1, 1)) * (readers > 1),
        (everything - by_reader - by_modality + alone) / (cells * max((modalities - 1) * (readers - 1), 1)),
    )


def mean_of_readers(
    figures: NDArray, deviations: NDArray, analysis: str, confidence: float, method: str = "OR"
) -> Effect:
    """The mean of one figure a reader, from those figures and their `(R, C)` deviations."""
    readers, cases = deviations.shape
    spread = mean_squares(figures, "R")["R"]
    var, _, cov2, _ = covariances(deviations[None])
    if analysis == "RRRC":
        error = spread + readers * max(cov2, 0)
        df = hillis_df(error, spread, readers - 1)
    elif analysis == "RRFC":
        error, df = spread, readers - 1
    elif method == "OR":
        error, df = var + (readers - 1) * max(cov2, 0), math.inf
    else:
        error, df = var + (readers - 1) * cov2, cases - 1
    return effect(figures.mean(), error / readers, df, confidence)


def compare_modalities(
    figures: NDArray[np.float64],
    deviations: NDArray[np.float64],
    modality_names: Sequence[str],
    reader_names: Sequence[str],
    figure: str,
    method: str,
    analysis: str,
    confidence: float,
) -> ModalityComparison:
    """Run one test. The two methods differ in scale, and with fixed readers also in distribution."""
    modalities, readers, cases = deviations.shape
    # Pseudovalues, centred on the figures. Their mean squares are `cases` times the terms of the OR model.
    squares = mean_squares(figures[..., None] + deviations * math.sqrt(cases * (cases - 1)), "TRC")
    squares.update({term: cases * value for term, value in mean_squares(figures, "TR").items()})
    shared = max(squares["TC"] - squares["TRC"], 0)
    interaction_df = (modalities - 1) * (readers - 1)
    if analysis == "RRRC":
        error = squares["TR"] + shared
        df = hillis_df(error, squares["TR"], interaction_df)
    elif analysis == "RRFC":
        error, df = squares["TR"], interaction_df
    elif method == "OR":
        error, df = (squares["TC"] + (readers - 1) * (squares["TRC"] + shared)) / readers, math.inf
    else:
        error, df = squares["TC"], (modalities - 1) * (cases - 1)

    statistic = ratio(squares["T"], error)
    if not error:
        warnings.warn(f"the modalities' difference in {figure} does not vary, so it has no test", RuntimeWarning, 3)
        statistic = math.nan
    chi_square = (method, analysis) == ("OR", "FRRC")
    if math.isinf(df):
        p_value = special.chdtrc(modalities - 1, (modalities - 1) * statistic)
    else:
        p_value = special.fdtrc(modalities - 1, df, statistic)

    pairs = {(modality_names[a], modality_names[b]): (a, b) for a, b in combinations(range(modalities), 2)}
    means = figures.mean(axis=1)
    own_df = math.inf if method == "OR" else cases - 1
    own_variances = 2 * deviations.var(axis=0, ddof=1).sum(axis=1)
    scale = cases if method == "OR" else 1
    return ModalityComparison(
        figure=figure,
        method=method,
        analysis=analysis,
        distribution="chi-square" if chi_square else "F",
        statistic=statistic * (modalities - 1 if chi_square else 1),
        numerator_df=modalities - 1,
        df=float(modalities - 1 if chi_square else df),
        p_value=float(p_value),
        error_term=error / scale,
        modalities={
            name: mean_of_readers(figures[at], deviations[at], analysis, confidence, method)
            for at, name in enumerate(modality_names)
        },
        differences={
            names: effect(means[a] - means[b], 2 * error / (readers * cases), df, confidence)
            for names, (a, b) in pairs.items()
        },
        reader_differences={
            (reader, *names): effect(figures[a, at] - figures[b, at], own_variances[at], own_df, confidence)
            for at, reader in enumerate(reader_names)
            for names, (a, b) in pairs.items()
        },
        mean_squares={term: value / scale for term, value in squares.items() if method == "DBM" or "C" not in term},
        components=or_components(figures, deviations) if method == "OR" else _dbm_components(squares, deviations.shape),
    )


def or_components(figures: NDArray[np.float64], deviations: NDArray[np.float64]) -> dict[str, float]:
    """The variance components of the Obuchowski-Rockette model."""
    modalities, squares = len(figures), mean_squares(figures, "TR")
    var, cov1, cov2, cov3 = covariances(deviations)
    interaction = squares["TR"] - var + cov1 + max(cov2 - cov3, 0)
    of_readers = (squares["R"] - interaction - var + cov2 - (modalities - 1) * (cov1 - cov3)) / modalities
    return {"VarR": of_readers, "VarTR": interaction, "Cov1": cov1, "Cov2": cov2, "Cov3": cov3, "Var": var}


def _dbm_components(squares: dict[str, float], shape: tuple[int, ...]) -> dict[str, float]:
    modalities, readers, cases = shape
    excess = {term: value - squares["TRC"] for term, value in squares.items()}
    return {
        "VarR": (excess["R"] - excess["TR"] - excess["RC"]) / (modalities * cases),
        "VarC": (excess["C"] - excess["TC"] - excess["RC"]) / (modalities * readers),
        "VarTR": excess["TR"] / cases,
        "VarTC": excess["TC"] / readers,
        "VarRC": excess["RC"] / modalities,
        "VarErr": squares["TRC"],
    }
