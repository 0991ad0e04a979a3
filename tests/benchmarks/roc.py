"""ROC figures, the bootstrap and DeLong's test beside their peers, and how quickly the commands run.

Run as `python -m tests.benchmarks.roc`. A peer's bootstrap runs a part of the 2,000 replicates and its time is scaled
up, after the time for its set-up is taken off.
"""

# ruff: noqa: E402
from tests.benchmarks.timing import median_seconds, print_ratios, use_one_core

use_one_core()

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pauc
import rapidstats
from sklearn import metrics

from monai_reshape import stats

SPECIFICITY = 0.95
REPLICATES = 2000
PREVALENCES = (0.1, 0.5)


def make_cases(count, prevalence):
    """Two models' scores, labels, and patients with three images on average."""
    rng = np.random.default_rng(0)
    patients = rng.integers(count // 3, size=count)
    labels = (rng.random(count // 3) < prevalence)[patients]
    scores = rng.normal(1.5 * labels)
    return scores, rng.normal(scores), labels, patients


def from_curve(false_rate, true_rate):
    return np.trapezoid(true_rate, false_rate), true_rate[false_rate.searchsorted(1 - SPECIFICITY + 1e-13, "right") - 1]


def with_sklearn(scores, labels):
    """Both figures from one curve, which is quicker than `roc_auc_score` and `roc_curve`."""
    return from_curve(*metrics.roc_curve(labels, scores)[:2])


def point_estimates(count, prevalence):
    scores, _, labels, _ = make_cases(count, prevalence)

    def ours():
        roc = stats.Roc(scores, labels)
        return roc.auc(), roc.sensitivity_at(SPECIFICITY).sensitivity

    def with_pauc():
        curve = pauc.ROC(labels, scores, direction="<")
        return curve.auc, curve.get_coords(SPECIFICITY, input="specificity", ret=["sensitivity"])["sensitivity"]

    contenders = {
        "ours": ours,
        "rapidstats (AUC alone)": lambda: (rapidstats.metrics.roc_auc(labels, scores),),
        "pauc": with_pauc,
        "scikit-learn": lambda: with_sklearn(scores, labels),
    }
    if count <= 10**6:
        for run in contenders.values():
            for found, expected, tolerance in zip(run(), ours(), (1e-9, 0.01), strict=False):
                np.testing.assert_allclose(found, expected, atol=tolerance)
    seconds = median_seconds(contenders, repeats=min(max(3 * 10**6 // count, 3), 51))
    print_ratios(f"AUC and sensitivity, {count:,} scores, {prevalence:.0%} positive", seconds)


def bootstrap(count, prevalence):
    scores, _, labels, patients = make_cases(count, prevalence)
    share = max(2 * 10**6 // count, 20)
    rng = np.random.default_rng(0)
    numbered = np.unique(patients, return_inverse=True)[1]
    total = numbered.max() + 1

    def with_rapidstats(method):
        return lambda n: rapidstats.Bootstrap(n, sampling_method=method, seed=0).roc_auc(labels, scores)[::2]

    def in_a_loop(draw):
        def run(n):
            figures = [with_sklearn(scores[rows], labels[rows]) for rows in (draw() for _ in range(n))]
            return np.quantile(figures, [0.025, 0.975], axis=0)[:, 0]

        return run

    def draw_patients():
        return np.repeat(np.arange(count), np.bincount(rng.integers(total, size=total), minlength=total)[numbered])

    peers = {
        "rapidstats (AUC alone, by case, multinomial)": with_rapidstats("multinomial"),
        "rapidstats (AUC alone, by case, Poisson)": with_rapidstats("poisson"),
    }
    for unit, groups, draw in (
        ("case", None, lambda: rng.integers(count, size=count)),
        ("patient", patients, draw_patients),
    ):
        rivals = peers | {"scikit-learn in a loop": in_a_loop(draw)}

        def ours(groups=groups):
            return stats.bootstrap_roc(scores, labels, [SPECIFICITY], groups, REPLICATES).auc

        interval = ours()
        for run in rivals.values():
            np.testing.assert_allclose(
                run(share), [interval.low, interval.high], atol=(interval.high - interval.low) / 2
            )
        timed = {(name, n): lambda run=run, n=n: run(n) for name, run in rivals.items() for n in (1, share)}
        taken = median_seconds({"ours": ours} | timed, repeats=3)
        each = {name: (taken[name, share] - taken[name, 1]) / (share - 1) for name in rivals}
        seconds = {name: taken[name, 1] + each[name] * (REPLICATES - 1) for name in rivals}
        print_ratios(
            f"Bootstrap by {unit}, {count:,} cases, {prevalence:.0%} positive", seconds | {"ours": taken["ours"]}
        )


def delong(count, prevalence):
    first, second, labels, _ = make_cases(count, prevalence)
    contenders = {
        "ours": lambda: stats.delong_test(first, second, labels).statistic,
        "pauc": lambda: pauc.compare(*(pauc.ROC(labels, scores, direction="<") for scores in (first, second))).stat,
    }
    np.testing.assert_allclose(contenders["ours"](), contenders["pauc"](), rtol=1e-6)
    print_ratios(f"Paired DeLong, {count:,} cases, {prevalence:.0%} positive", median_seconds(contenders))


def commands(folder):
    """Start-up is `--help`, and a run that loads all it needs and then finds no table."""
    first, second, labels, patients = make_cases(6000, 0.1)
    for name, scores in (("a", first), ("b", second)):
        table = {"image": np.arange(len(labels)), "patient": patients, "label": labels.astype(int), "score": scores}
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)

    def command(line, status=0):
        def run():
            done = subprocess.run(
                [sys.executable, "-m", "monai_reshape.cli", *line.split()], cwd=folder, capture_output=True
            )
            assert done.returncode == status, done.stderr

        return run

    runs = {
        "`--help`": command("--help"),
        "`report`, start-up with all imports": command("report absent.csv", 1),
        "`compare`, start-up with all imports": command("compare absent.csv absent.csv", 1),
        "`readers --help`": command("readers --help"),
        "`report`, 6,000 cases, whole run": command("report a.csv"),
        "`compare`, 6,000 cases, whole run": command("compare a.csv b.csv --output comparison.html"),
    }
    print("\n| Command | Time |\n|---|---|")
    for name, seconds in median_seconds(runs, repeats=3).items():
        print(f"| {name} | {seconds:.2f} s |")


if __name__ == "__main__":
    print("| Work | Ours | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    for prevalence in PREVALENCES:
        for count in (10**4, 10**5, 10**6, 10**7):
            point_estimates(count, prevalence)
        for count in (6000, 100_000):
            bootstrap(count, prevalence)
        delong(10**6, prevalence)
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
