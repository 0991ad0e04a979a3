"""Every result of a study, as strict JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape import stats
from monai_reshape.errors import InputError, check_rate, did_you_mean, listing
from monai_reshape.reports.formatting import plain
from monai_reshape.reports.studies import generalisation
from monai_reshape.reports.studies.cohorts import Cohort
from monai_reshape.reports.studies.runs import COHORTS, Run, Runs, choose_settings
from monai_reshape.reports.studies.wording import study_warnings, verdict
from monai_reshape.stats.studies import figure_names, resample_runs

FORMAT_VERSION = 1


def analyse_study(
    predictions: pd.DataFrame,
    baseline: str,
    specificities: Sequence[float] = (0.95, 0.98),
    *,
    reshaping: Sequence[str] = (),
    confounded: Sequence[str] = (),
    primary: float | None = None,
    power: float = 0.8,
    effect: float | None = None,
    seed: int = 0,
    unit: str = "image",
) -> dict[str, Any]:
    """Choose each variant's setting on validation, and compare the variants on the test patients.

    Args:
        predictions: A row for each case of each run: `variant`, `image`, `patient`, `split`, `label`, `score` and
            `decision` (at the run's own threshold); and, where they vary, `setting` (the point of the variant's
            search), `partition`, `seed`, `cohort` and `trained_on` (both "first" or "second").
        baseline: The variant that the others are compared with.
        specificities: Where to measure sensitivity. Settings are chosen by the partial AUC from the lowest.
        reshaping: The variants that use the reshaping loss, for the verdict.
        confounded: Those that differ from the baseline in more than the loss, and so have no say in the verdict.
        primary: The specificity that the verdict rests on; by default the highest that the test sets can resolve.
        power: The power to size a study for.
        effect: The difference to size it for, such as 0.05 for 5 points; by default the one observed.
        seed: Of the bootstrap.
        unit: What a row is, such as "image" or "breast".

    Returns:
        Strict JSON, laid out in docs/study-statistics.md.

    Raises:
        InputError: For a malformed table, or a baseline without a finished run.
    """
    asked = [*np.atleast_1d(specificities), *([] if primary is None else [primary])]
    targets = sorted({check_rate("specificity", value) for value in asked})
    if not targets:
        raise InputError("a study needs at least one specificity, such as 0.95")
    check_rate("power", power)
    if effect is not None:
        check_rate("effect", effect)
    runs = Runs(predictions)
    _check_baseline(runs, baseline)
    search = choose_settings(runs, targets[0])
    rng = np.random.default_rng(seed)
    cohorts = {name: Cohort(runs, name, targets, rng) for name in COHORTS if runs.tested(name)}
    summaries = {name: cohort.summarise(baseline, power, effect) for name, cohort in cohorts.items()}
    for summary in summaries.values():
        fewest = min(variant["fewest_negative_patients"] for variant in summary["variants"].values())
        summary["unresolved"] = [value for value in targets if fewest < stats.negatives_needed(value)]
    own = [name for name in summaries if baseline in summaries[name]["variants"]]
    trained_on = summaries[own[0]]["variants"][baseline]["trained_on"]
    home = trained_on if trained_on in own else own[0]
    if primary is None:
        primary = max(set(targets) - set(summaries[home]["unresolved"]), default=targets[0])
    gaps = generalisation.cohort_gaps(cohorts, baseline)
    results = plain(
        {
            "version": FORMAT_VERSION,
            "baseline": baseline,
            "reshaping": [reshaping] if isinstance(reshaping, str) else list(reshaping),
            "confounded": list(confounded),
            "unit": unit,
            "specificities": targets,
            "figures": figure_names(targets),
            "primary": {"cohort": home, "specificity": float(primary), "figure": figure_names([float(primary)])[1]},
            "power": power,
            "effect": effect,
            "seed": seed,
            "cohorts": summaries,
            "search": search,
            "generalisation": {
                "cohort_gaps": gaps,
                "distributions": generalisation.distribution_tests(cohorts, baseline, gaps),
                "sureness": generalisation.sureness_summary(generalisation.sureness_table(runs)),
            },
            "runs": [_describe(runs, run, targets, rng) for run in [*runs.all, *runs.missing()]],
        }
    )
    warnings = study_warnings(results, runs)
    return results | {"verdict": verdict(results), "warnings": warnings}


def _check_baseline(runs: Runs, baseline: str) -> None:
    own = [run for run in runs.all if run.variant == baseline]
    if not own:
        names = list(dict.fromkeys(run.variant for run in runs.all))
        hint = did_you_mean(str(baseline), names)
        raise InputError(f"the baseline {baseline!r} has no run; the variants are {listing(names)}{hint}")
    if all(run.fault for run in own):
        raise InputError(f"no run of the baseline can be used; of {own[0].name}, {own[0].fault}")


def _describe(runs: Runs, run: Run, specificities: Sequence[float], rng: np.random.Generator) -> dict[str, Any]:
    figures = {}
    for cohort in COHORTS:
        if not run.fault and (cohort, "test") in run.rows:
            values = resample_runs([runs.test_cases(run, cohort)], specificities, 0, rng).ravel()
            figures[cohort] = dict(zip(figure_names(specificities), values, strict=True))
    fields = ("variant", "setting", "partition", "seed", "trained_on", "chosen", "fault", "validation")
    return {name: getattr(run, name) for name in fields} | {"test": figures}
