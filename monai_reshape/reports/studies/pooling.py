"""One variant's gain over the baseline, averaged over the studies of several tasks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from monai_reshape.errors import InputError, listing
from monai_reshape.stats import Effect
from monai_reshape.stats.effects import Sampling
from monai_reshape.stats.studies import pool_effects


def pool_studies(
    studies: Sequence[Mapping[str, Any]],
    variant: str,
    figure: str = "sensitivity_at_0.98",
    *,
    relative: bool = False,
    tasks: Sampling = "fixed",
) -> Effect:
    """Return the mean over tasks of a variant's difference from the baseline, with its interval and test.

    Args:
        studies: What `analyse_study` returned, or study.json holds, for each task. Tasks count as independent.
        variant: Its name in every study.
        figure: One of the studies' `figures`.
        relative: Average the relative changes (0.4 is +40%) instead of the differences.
        tasks: "fixed" for the mean over these very tasks, "random" for the mean over tasks like them.
    """
    rows = []
    for place, study in enumerate(studies, 1):
        comparisons = study["cohorts"][study["primary"]["cohort"]]["comparisons"]
        if variant not in comparisons:
            raise InputError(f"study {place} does not compare {variant!r}, only {listing(list(comparisons)) or 'none'}")
        if figure not in study["figures"]:
            raise InputError(f"study {place} has no figure {figure!r}, only {listing(study['figures'])}")
        if comparisons[variant][figure]["pairs"] < 2:
            raise InputError(f"study {place} has one run of {variant!r}, so its error is unknown; run more seeds")
        rows.append(comparisons[variant][figure]["change" if relative else "difference"])
    values, errors = ([row[name] for row in rows] for name in ("value", "standard_error"))
    return pool_effects(values, errors, [row["df"] or math.inf for row in rows], tasks)
