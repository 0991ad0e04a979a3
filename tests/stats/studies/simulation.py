"""Simulated studies whose true figures are known. `python -m tests.stats.studies.simulation` prints the docs' table."""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr, ndtri

from monai_reshape.stats.studies import RunFigures, ScoredCases, at_equal_negatives, resample_runs

SPECIFICITY = 0.95
FIGURES = ("AUC", "Sensitivity")


@dataclass(frozen=True)
class World:
    """Scores are normal with variance 1, and a positive's is shifted by its run's skill.

    A patient has one or three images. Of a score's variance, `common` is the patient's own under every variant,
    `quirk` is the patient's under one variant, whatever the run, and the rest is new in each run. Skill varies with
    the run and with the partition, by `luck` each.
    """

    patients: int = 1500
    prevalence: float = 0.2
    common: float = 0.6
    quirk: float = 0.15
    luck: float = 0.05

    def truth(self, skill):
        """The AUC and the sensitivity, on average over runs."""
        noise = 2 * self.luck**2
        return np.array([ndtr(skill / np.sqrt(2 + noise)), ndtr((skill - ndtri(SPECIFICITY)) / np.sqrt(1 + noise))])

    def draw(self, rng, design, partitions, seeds, skills, test_shares=None):
        """For each variant, its runs by (partition, seed). `design` is "fixed", "folds" or "overlapping"."""
        patients = np.repeat(np.arange(self.patients), rng.choice([1, 3], self.patients, p=[0.8, 0.2]))
        labels = patients < self.prevalence * self.patients
        common = np.sqrt(self.common) * rng.normal(size=self.patients)
        places = [rng.permutation(self.patients) / self.patients for _ in range(partitions)]
        variants = []
        for skill, share in zip(skills, test_shares or [0.25] * len(skills), strict=True):
            lasting = (common + np.sqrt(self.quirk) * rng.normal(size=self.patients))[patients]
            runs = {}
            for partition in range(partitions):
                if design == "folds":
                    tested = (np.floor(places[0] * partitions + 1e-9) == partition)[patients]
                else:
                    tested = (places[0 if design == "fixed" else partition] < share)[patients]
                own_skill = skill + self.luck * rng.normal() if partitions > 1 else skill
                for seed in range(seeds):
                    luck = self.luck * np.sqrt(1 if partitions > 1 else 2) * rng.normal()
                    noise = np.sqrt(1 - self.common - self.quirk) * rng.normal(size=tested.sum())
                    scores = lasting[tested] + noise + (own_skill + luck) * labels[tested]
                    called = scores >= ndtri(SPECIFICITY)
                    runs[partition, seed] = ScoredCases(scores, labels[tested], called, patients[tested])
            variants.append(runs)
        return variants


def run_figures(variants, rng, replicates=200):
    """For the AUC and for the sensitivity, each variant's `RunFigures`."""
    cases = [run for runs in variants for run in runs.values()]
    samples = resample_runs(cases, [SPECIFICITY], replicates, rng)[:2]
    positives = [len(set(np.concatenate([run.patients[run.labels] for run in runs.values()]))) for runs in variants]
    return [
        [
            RunFigures(own, list(runs), count)
            for own, runs, count in zip(np.split(figure, len(variants)), variants, positives, strict=True)
        ]
        for figure in samples
    ]


def facing(index, own, other, own_cases, other_cases):
    """Two variants' figures as a study sets them against each other."""
    if FIGURES[index] == "AUC":
        return own, other
    return at_equal_negatives(own, own_cases, other_cases, SPECIFICITY), at_equal_negatives(
        other, other_cases, own_cases, SPECIFICITY
    )


def error_rates(world, design, partitions, seeds, studies, test_shares=None, replicates=200):
    """How often each 95% interval misses, and each test at 5% finds a difference between equal variants."""
    rng, skills, rows = np.random.default_rng(0), (1.4, 1.4, 1.7), []
    base_truth, better_truth = world.truth(skills[0]), world.truth(skills[2])
    for _ in range(studies):
        variants = world.draw(rng, design, partitions, seeds, skills, test_shares)
        row = {}
        for index, (base, equal, better) in enumerate(run_figures(variants, rng, replicates)):
            gaps = RunFigures.minus(*facing(index, equal, base, variants[1], variants[0]))
            gain = facing(index, better, base, variants[2], variants[0])
            intervals = {
                "mean": (base.share(), base_truth[index]),
                "difference": (RunFigures.minus(*gain).test(), better_truth[index] - base_truth[index]),
                "change": (RunFigures.change_from(*gain), better_truth[index] / base_truth[index] - 1),
            }
            found = {name: true < got.low or true > got.high for name, (got, true) in intervals.items()}
            found["false finding"] = gaps.test().p_value < 0.05
            values = gaps.samples[:, 0]
            found["t-test"] = abs(values.mean()) > stats.t.isf(0.025, len(values) - 1) * stats.sem(values)
            found["power"] = intervals["difference"][0].low > 0
            row |= {(FIGURES[index], name): value for name, value in found.items()}
        rows.append(row)
    return pd.DataFrame(rows).mean()


def false_findings_with_training(design, partitions, studies, features=300, patients=1000):
    """How often two equally good kinds of features are found to differ, when each study draws new training data too.

    The classifier is the difference of the class means, on so many weak features that it overfits heavily.
    """
    rng, labels, found = np.random.default_rng(0), np.arange(patients) < patients / 5, []
    for _ in range(studies):
        places = rng.permutation(patients) % partitions
        tests = [
            places == n if design == "folds" else rng.permutation(patients) < patients / 5 for n in range(partitions)
        ]
        variants = [{}, {}]
        for runs in variants:
            table = rng.normal(size=(patients, features)) + labels[:, None] * 1.6 / np.sqrt(features)
            for partition, test in enumerate(tests):
                positive, negative = ~test & labels, ~test & ~labels
                scores = table[test] @ ((positive / positive.sum() - negative / negative.sum()) @ table)
                runs[partition, 0] = ScoredCases(scores, labels[test], scores > 0, np.flatnonzero(test))
        found.append([a.minus(b).test().p_value < 0.05 for a, b in run_figures(variants, rng)])
    return dict(zip(FIGURES, np.mean(found, axis=0).tolist(), strict=True))


DESIGNS = {
    "One split, 5 seeds": (World(), "fixed", 1, 5),
    "One split, 50 seeds": (World(), "fixed", 1, 50),
    "One split, 5 seeds, unstable training": (World(luck=0.2), "fixed", 1, 5),
    "5 folds": (World(), "folds", 5, 1),
    "5 folds, 10 seeds": (World(), "folds", 5, 10),
    "5 folds, unstable training": (World(luck=0.2), "folds", 5, 1),
    "5 repartitions": (World(), "overlapping", 5, 1),
    "50 repartitions": (World(), "overlapping", 50, 1),
}

if __name__ == "__main__":
    studies = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    rates = {name: error_rates(*design, studies) for name, design in DESIGNS.items()}
    rates["10 repartitions, 20% against 50% tested"] = error_rates(
        World(), "overlapping", 10, 1, studies, (0.2, 0.5, 0.5)
    )
    print(pd.DataFrame(rates).T.to_string(float_format="{:.1%}".format))
    for design in (("folds", 5), ("overlapping", 30)):
        print("With new training data:", *design, false_findings_with_training(*design, studies))
