"""What a study says in sentences: its design, its verdict and its warnings."""

from collections.abc import Mapping
from typing import Any

from monai_reshape import stats
from monai_reshape.errors import count, listing
from monai_reshape.reports.formatting import p_statement, points, target
from monai_reshape.reports.studies.generalisation import has_probabilities
from monai_reshape.reports.studies.runs import Runs

DESIGNS = {
    "fixed": "with the same test set",
    "folds": "with disjoint test sets",
    "overlapping": "with overlapping test sets",
}
OPENINGS = {
    "helped": "Reshaping helped",
    "hurt": "Reshaping hurt",
    "mixed": "Reshaping helped in one variant and hurt in another",
    "no evidence": "There is no evidence that reshaping helped or hurt",
}
FEW_PATIENTS = 20
FEW_REPEATS = 5


def figure_labels(results: Mapping[str, Any]) -> dict[str, str]:
    """Return each figure's name as a reader knows it."""
    at_targets = [f"Sensitivity at {target(value)} specificity" for value in results["specificities"]]
    labels = ["AUC", *at_targets, "Sensitivity at the deployed threshold", "Specificity at the deployed threshold"]
    return dict(zip(results["figures"], labels, strict=True))


def in_cohort(results: Mapping[str, Any], cohort: str) -> str:
    """Return the words that name a cohort, or none where the study has one only."""
    return f" in the {cohort} cohort" if len(results["cohorts"]) > 1 else ""


def describe_study(results: Mapping[str, Any]) -> str:
    """Return a few sentences on the study's size and design."""
    cohort = results["primary"]["cohort"]
    own = results["cohorts"][cohort]["variants"][results["baseline"]]
    runs = [run for run in results["runs"] if not run["fault"]]
    design = f"{own['partitions']} partitions {DESIGNS[own['design']]}" if own["partitions"] > 1 else "one partition"
    patients = f" of {count(own['patients'], 'patient')}" * (own["patients"] < own["cases"])
    return (
        f"{count(len(runs), 'run')} of {count(len({run['variant'] for run in runs}), 'variant')}. The baseline, "
        f"{results['baseline']!r}, has {count(own['runs'], 'run')} on {design}: "
        f"{count(own['cases'], 'test ' + results['unit'])}{patients}"
        f"{in_cohort(results, cohort)}, {own['positive_patients']:,} of them positive."
    )


def verdict(results: Mapping[str, Any]) -> dict[str, Any]:
    """Say whether reshaping helped, from the primary figure of the variants that differ from the baseline in it.

    Returns:
        `outcome` (a key of `OPENINGS`, or "not tested"), the `variant` with the clearest result, and the `sentence`.
    """
    baseline, reshaping, primary = results["baseline"], results["reshaping"], results["primary"]
    cohort = results["cohorts"][primary["cohort"]]
    rows = {
        name: figures[primary["figure"]]
        for name, figures in cohort["comparisons"].items()
        if (name in reshaping) != (baseline in reshaping)
        and name not in results["confounded"]
        and cohort["variants"][name]["trained_on"] == cohort["variants"][baseline]["trained_on"]
    }
    if not rows:
        sentence = (
            "This study does not test reshaping: that needs a variant that differs from the baseline in it alone."
        )
        return {"outcome": "not tested", "variant": None, "sentence": sentence}
    sign = -1 if baseline in reshaping else 1
    found = {
        "helped" if sign * row["difference"]["value"] > 0 else "hurt" for row in rows.values() if row["significant"]
    }
    outcome = "mixed" if len(found) > 1 else next(iter(found), "no evidence")
    name = min(rows, key=lambda name: 2 if rows[name]["p_value"] is None else rows[name]["p_value"])
    row, (reshaped, other) = rows[name], (name, baseline)[::sign]
    low, high = sorted(sign * row["difference"][end] for end in ("low", "high"))
    if row["p_holm"] is None:
        support = "for these two models alone, as one run cannot show what another seed would do"
    else:
        tests = sum(figures[primary["figure"]]["p_holm"] is not None for figures in cohort["comparisons"].values())
        support = f"over {row['pairs']} paired runs; {p_statement(row['p_holm'])}"
        support += f" after correction for {tests} comparisons" * (tests > 1)
    clearest = f", the clearest of {len(rows)} such comparisons," * (len(rows) > 1)
    sentence = (
        f"{OPENINGS[outcome]}: {reshaped!r} against {other!r}{clearest} changed sensitivity at "
        f"{target(primary['specificity'])} specificity by {points(sign * row['difference']['value'])} points "
        f"(95% interval {points(low)} to {points(high)} {support})."
    )
    return {"outcome": outcome, "variant": name, "sentence": sentence}


def study_warnings(results: Mapping[str, Any], runs: Runs) -> list[str]:
    """Return what a reader must know before trusting the tables."""
    warnings = []
    if lost := [f"{run.name} ({run.fault})" for run in [*runs.all, *runs.missing()] if run.fault]:
        warnings.append(
            f"Missing or left out, {count(len(lost), 'run')}: {listing(lost, '; ')}. Comparisons use the runs that "
            "both sides have, which flatters a variant whose bad runs failed."
        )
    if leaky := [run.name for run in runs.all if runs.shares_test_patients(run)]:
        warnings.append(
            "Test patients are also in the validation or calibration split, so results may be too good, in "
            f"{count(len(leaky), 'run')}: {listing(leaky, '; ')}."
        )
    if absent := sorted(set(results["reshaping"]) - {run.variant for run in runs.all}):
        warnings.append(f"These variants with reshaping have no run at all: {listing(list(map(repr, absent)))}.")
    for name, cohort in results["cohorts"].items():
        warnings += _cohort_warnings(results, cohort, in_cohort(results, name))
    if not has_probabilities(runs):
        warnings.append("Sureness is left out: it needs probabilities, and some scores lie outside 0 to 1.")
    return list(dict.fromkeys(warnings))


def _cohort_warnings(results: Mapping[str, Any], cohort: Mapping[str, Any], where: str) -> list[str]:
    variants, comparisons, warnings = cohort["variants"], cohort["comparisons"], []
    pairs = {name: figures["auc"]["pairs"] for name, figures in comparisons.items()}
    repeats = {name: own["partitions"] if own["partitions"] > 1 else own["runs"] for name, own in variants.items()}
    if single := [repr(name) for name, own in variants.items() if pairs.get(name, own["runs"]) == 1]:
        warnings.append(
            f"A single run stands for {listing(single)}. Its intervals cover the sampling of test patients alone, not "
            "what another seed would do, so no difference from the baseline is tested."
        )
    if few := [repr(name) for name, number in repeats.items() if 1 < number < FEW_REPEATS]:
        warnings.append(
            f"Fewer than {FEW_REPEATS} partitions, or seeds of one partition, stand for {listing(few)}. The spread "
            "between runs is then barely known, and intervals are rough."
        )
    if alone := [repr(name) for name in variants if name != results["baseline"] and name not in comparisons]:
        warnings.append(f"No run of the baseline{where} has the partition and seed of a run of {listing(alone)}.")
    fewest = min(own["fewest_negative_patients"] for own in variants.values())
    warnings += [
        f"The smallest test set{where} has {count(fewest, 'negative patient')}, too few to resolve {target(value)} "
        f"specificity, which needs {stats.negatives_needed(value):,}. Sensitivity there rests on the few highest "
        "negative scores, and can be biased."
        for value in cohort["unresolved"]
    ]
    if (positives := min(own["positive_patients"] for own in variants.values())) < FEW_PATIENTS:
        warnings.append(f"With only {count(positives, 'positive test patient')}{where}, every interval is rough.")
    return warnings
