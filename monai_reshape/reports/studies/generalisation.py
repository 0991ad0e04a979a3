"""How results carry over to a second cohort and to other partitions, and how sure the runs are of each case."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape import stats
from monai_reshape.errors import InputError
from monai_reshape.reports.studies.cohorts import Cohort, estimate
from monai_reshape.reports.studies.runs import COHORTS, Run, Runs, by_variant
from monai_reshape.stats.studies import compare_distributions, holm, sureness

SURENESS_COLUMNS = ["variant", "cohort", "image", "patient", "label", "runs", "mean_score", "called", "sureness"]


def cohort_gaps(cohorts: Mapping[str, Cohort], baseline: str) -> list[dict[str, Any]]:
    """Return each variant's AUC on the second cohort against that on the first: over all runs, and run by run.

    A variant that was trained on the second cohort is set against the baseline on the first, the figure to regain.
    """
    if len(cohorts) < 2:
        return []
    first, second = (cohorts[name] for name in COHORTS)
    gaps: list[dict[str, Any]] = []
    for variant, group in second.variants.items():
        reference = variant if group[0].trained_on == "first" else baseline
        partners = {run.key: run for run in first.variants.get(reference, ())}
        pairs = [(partners[run.key], run) for run in group if run.key in partners]
        if not pairs:
            continue
        old, new = first.figures[reference]["auc"], second.figures[variant]["auc"]
        test = new.minus(old).test()
        gaps.append(
            {
                "variant": variant,
                "reference": reference,
                "first": estimate(old.matched(new).share()),
                "second": estimate(new.matched(old).share()),
                "difference": estimate(test),
                "p_value": test.p_value,
                "delong": [row for pair in pairs if (row := _delong(first.runs, *pair))],
            }
        )
    adjusted = holm([gap["p_value"] for gap in gaps])
    return [gap | {"p_holm": p} for gap, p in zip(gaps, adjusted, strict=True)]


def _delong(runs: Runs, on_first: Run, on_second: Run) -> dict[str, Any] | None:
    old, new = runs.test_cases(on_first, "first"), runs.test_cases(on_second, "second")
    try:
        test = stats.delong_test_unpaired(new.scores, new.labels, old.scores, old.labels, new.patients, old.patients)
    except InputError:  # a class has one patient, and so no variance
        return None
    return {
        "partition": on_second.partition,
        "seed": on_second.seed,
        "first": test.second.auc,
        "second": test.first.auc,
        **{name: getattr(test, name) for name in ("difference", "low", "high", "p_value")},
    }


def distribution_tests(
    cohorts: Mapping[str, Cohort], baseline: str, gaps: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Compare the partitions' AUCs: the second cohort's with the first's, and each variant's with the baseline's."""
    aucs = {
        (variant, name): figures["auc"].averaged(0)[:, 0]
        for name, cohort in cohorts.items()
        for variant, figures in cohort.figures.items()
    }
    pairs = [((gap["variant"], "second"), (gap["reference"], "first")) for gap in gaps]
    pairs += [((variant, name), (baseline, name)) for variant, name in aucs if variant != baseline]
    return [
        dict(zip(("variant", "cohort", "against", "against_cohort"), (*own, *other), strict=True))
        | asdict(compare_distributions(aucs[own], aucs[other]))
        for own, other in pairs
        if min(len(aucs[own]), len(aucs.get(other, ()))) > 1
    ]


def has_probabilities(runs: Runs) -> bool:
    """Say whether every score lies from 0 to 1, which sureness needs."""
    return not ((runs.scores < 0) | (runs.scores > 1))[np.isfinite(runs.scores)].any()


def sureness_table(runs: Runs) -> pd.DataFrame:
    """Return a row for each variant and case that two or more of its chosen runs tested, the least sure first."""
    parts = []
    for cohort in COHORTS if has_probabilities(runs) else ():
        for variant, group in by_variant(runs.tested(cohort)).items():
            by_run = [run.rows[cohort, "test"] for run in group]
            rows = np.concatenate(by_run)
            images, first, case, counts = np.unique(runs.images[rows], True, True, True)
            scores = np.full((len(images), len(group)), np.nan)
            scores[case, np.repeat(np.arange(len(group)), list(map(len, by_run)))] = runs.scores[rows]
            columns = [
                variant,
                cohort,
                np.array(runs.image_names, dtype=object)[images],
                np.array(runs.patient_names, dtype=object)[runs.patients[rows[first]]],
                runs.labels[rows[first]],
                counts,
                np.nanmean(scores, axis=1),
                np.bincount(case, runs.decisions[rows]) / counts,
                sureness(scores),
            ]
            table = pd.DataFrame(dict(zip(SURENESS_COLUMNS, columns, strict=True)))
            parts.append(table[counts > 1].sort_values("sureness", kind="stable"))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=SURENESS_COLUMNS)


def sureness_summary(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Summarise `sureness_table` by variant, cohort and class."""
    return [
        {
            "variant": variant,
            "cohort": cohort,
            "label": int(label),
            "cases": len(rows),
            "median_runs": rows["runs"].median(),
            "median": rows["sureness"].median(),
            "lowest_tenth": rows["sureness"].quantile(0.1),
            "decision_varies": rows["called"].between(0, 1, inclusive="neither").mean(),
        }
        for (variant, cohort), group in table.groupby(["variant", "cohort"], sort=False)
        for label, rows in group.groupby("label")
    ]
