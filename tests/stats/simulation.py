"""Simulated patients whose true figures are known. `python -m tests.stats.simulation` prints the docs' tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from monai_reshape import reports, stats

SHIFT = 1.8  # of a positive's score, in standard deviations


@dataclass(frozen=True)
class Population:
    """Negative scores are normal, with a part that a patient's images share and a rise for patients with many."""

    sizes: tuple[int, ...] = (1,)
    shares: tuple[float, ...] = (1.0,)
    correlation: float = 0.0
    rise: float = 0.0  # for each doubling of a patient's images

    def draw(self, rng, count):
        """Scores and patients."""
        sizes = rng.choice(self.sizes, count, p=self.shares)
        patients = np.repeat(np.arange(count), sizes)
        shared = self.rise * np.log2(sizes) + np.sqrt(self.correlation) * rng.normal(size=count)
        return shared[patients] + np.sqrt(1 - self.correlation) * rng.normal(size=len(patients)), patients

    def draw_cases(self, rng, negatives, positives):
        """Scores, labels and patients."""
        scores, patients = self.draw(rng, negatives + positives)
        labels = patients >= negatives
        return scores + SHIFT * labels, labels, patients

    def image_specificity(self, threshold):
        below = ndtr(threshold - self.rise * np.log2(self.sizes))
        return np.average(below, weights=np.multiply(self.sizes, self.shares))

    def patient_specificity(self, threshold):
        nodes, weights = np.polynomial.hermite_e.hermegauss(120)
        means = self.rise * np.log2(self.sizes)[:, None] + np.sqrt(self.correlation) * nodes
        all_below = ndtr((threshold - means) / np.sqrt(1 - self.correlation)) ** np.array(self.sizes)[:, None]
        return self.shares @ all_below @ weights / weights.sum()


SINGLE = Population()
SEVERAL = Population((1, 2, 4, 8), (0.4, 0.3, 0.2, 0.1), correlation=0.7)
POPULATIONS = {
    "One image a patient": SINGLE,
    "Four images, correlation 0.9": Population((4,), correlation=0.9),
    "1 to 8 images, correlation 0.7": SEVERAL,
    "The same; patients with more images score higher": Population(SEVERAL.sizes, SEVERAL.shares, 0.7, rise=0.5),
    "5% of patients have 20 images and score higher": Population((1, 20), (0.95, 0.05), 0.8, rise=0.3),
}


def promise_kept(population, runs, patients=1000, specificity=0.98):
    """How often each rule's threshold truly meets the specificity, by patient and by image."""
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(runs):
        scores, groups = population.draw(rng, patients)
        point = stats.choose_operating_point(scores, groups, scores, specificity)
        rows.append(
            {
                "guaranteed, by patient": population.patient_specificity(point.threshold),
                "guaranteed, by image": population.image_specificity(point.threshold),
                "patients ignored, by image": population.image_specificity(
                    stats.guaranteed_threshold(scores, specificity)
                ),
                "empirical, by image": population.image_specificity(point.empirical_threshold),
            }
        )
    return (pd.DataFrame(rows) >= specificity).mean()


def coverage(population, negatives, positives, runs, replicates=400, specificity=0.95):
    """How often each 95% interval of the report, and of a comparison of equal models, holds the true figure."""
    assert not population.rise
    threshold = brentq(lambda at: population.image_specificity(at) - specificity, -9, 9)
    sensitivity, auc = ndtr(SHIFT - threshold), ndtr(SHIFT / np.sqrt(2))
    grid = np.linspace(threshold, 12, 20001)
    partial = np.trapezoid(ndtr(SHIFT - grid), ndtr(grid))
    rng = np.random.default_rng(0)
    rows = []
    for run in range(runs):
        scores, labels, patients = population.draw_cases(rng, negatives, positives)
        table = pd.DataFrame({"score": scores, "label": labels, "patient": patients})
        results = reports.evaluate(table, threshold, [specificity], run, replicates=replicates, prevalence=0.02)
        rivals = [scores + rng.normal(size=len(scores)) / 2 + rng.normal(size=len(scores))[patients] / 2 for _ in "ab"]
        difference = stats.bootstrap_difference(*rivals, labels, [specificity], patients, replicates, run)
        intervals = {
            "Sensitivity, frozen threshold": (results["deployed"]["sensitivity"], sensitivity),
            "Specificity, frozen threshold": (results["deployed"]["specificity"], specificity),
            "PPV at 2% prevalence": (
                results["at_prevalence"]["ppv"],
                stats.predictive_values(sensitivity, specificity, 0.02)[0],
            ),
            "AUC, DeLong on the logit scale": (results["auc"], auc),
            "AUC, DeLong": (vars(stats.delong_interval(scores, labels, patients)), auc),
            "AUC, DeLong with patients ignored": (vars(stats.delong_interval(scores, labels)), auc),
            "AUC, bootstrap": (vars(stats.bootstrap_roc(scores, labels, [], patients, replicates, run).auc), auc),
            "Sensitivity at 95% specificity": (results["rethresholded"][0]["sensitivity"], sensitivity),
            "Partial AUC from 95%": (results["rethresholded"][0]["partial_auc"], partial),
            "Difference of AUCs, DeLong": (vars(stats.delong_test(*rivals, labels, patients)), 0),
            "Difference of AUCs, bootstrap": (vars(difference.auc), 0),
            "Difference of sensitivities at 95%": (vars(difference.sensitivity[specificity]), 0),
        }
        rows.append({name: found["low"] <= true <= found["high"] for name, (found, true) in intervals.items()})
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    kept = pd.DataFrame({name: promise_kept(population, 4000) for name, population in POPULATIONS.items()}).T
    designs = {
        "1,000 + 100, one image": (SINGLE, 1000, 100),
        "1,000 + 100, several": (SEVERAL, 1000, 100),
        "100 + 10, one image": (SINGLE, 100, 10),
        "100 + 10, several": (SEVERAL, 100, 10),
    }
    covered = pd.DataFrame({name: coverage(*design, runs=1000) for name, design in designs.items()})
    for table in (kept, covered):
        print(table.to_string(float_format="{:.1%}".format), end="\n\n")
