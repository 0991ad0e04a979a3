"""The variants on one cohort's test patients: their means, and how each differs from the baseline."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from monai_reshape.reports.studies.runs import Run, Runs, by_variant
from monai_reshape.stats import Effect
from monai_reshape.stats.studies import (
    RunFigures,
    at_equal_negatives,
    figure_names,
    holm,
    resample_runs,
    runs_needed,
    spread,
)

ALPHA = 0.05
REPLICATES = 1000


def estimate(found: Effect) -> dict[str, float]:
    """An effect without its test."""
    return {name: getattr(found, name) for name in ("value", "low", "high", "standard_error", "df")}


class Cohort:
    """The chosen runs that were tested on one cohort, resampled together. `figures` is by variant, then figure."""

    def __init__(self, runs: Runs, name: str, specificities: Sequence[float], rng: np.random.Generator) -> None:
        self.runs, self.name, self.names = runs, name, figure_names(specificities)
        self.targets = dict(zip(self.names[1:], specificities, strict=False))
        self.variants = by_variant(runs.tested(name))
        self.sizes = {variant: self._census(group) for variant, group in self.variants.items()}
        cases = [runs.test_cases(run, name) for group in self.variants.values() for run in group]
        samples = resample_runs(cases, specificities, REPLICATES, rng)
        ends = np.cumsum([len(group) for group in self.variants.values()])
        self.figures: dict[str, dict[str, RunFigures]] = {}
        for (variant, group), own in zip(self.variants.items(), np.split(samples, ends[:-1], axis=1), strict=True):
            patients = min(self.sizes[variant][kind] for kind in ("positive_patients", "negative_patients"))
            figures = [RunFigures(values, [run.key for run in group], patients) for values in own]
            self.figures[variant] = dict(zip(self.names, figures, strict=True))

    def _census(self, group: Sequence[Run]) -> dict[str, Any]:
        """Count a variant's runs and test patients, and tell how its partitions share them."""
        runs = self.runs
        images = np.zeros(len(runs.image_names), dtype=bool)
        classes = np.zeros((2, len(runs.patient_names)), dtype=bool)
        partitions = {run.partition: np.zeros(len(runs.patient_names), dtype=bool) for run in group}
        negatives = []
        for run in group:
            rows = run.rows[self.name, "test"]
            labels, patients = runs.labels[rows], runs.patients[rows]
            images[runs.images[rows]] = partitions[run.partition][patients] = True
            classes[labels.astype(np.intp), patients] = True
            negatives.append(np.count_nonzero(np.bincount(patients[~labels])))
        tests = np.sum(list(partitions.values()), axis=0)
        tests = tests[tests > 0]
        return {
            "runs": len(group),
            "partitions": len(partitions),
            "design": "fixed" if tests.min() == len(partitions) else "folds" if tests.max() == 1 else "overlapping",
            "cases": images.sum(),
            "patients": len(tests),
            "positive_patients": int(classes[1].sum()),
            "negative_patients": int(classes[0].sum()),
            "fewest_negative_patients": min(negatives),
        }

    def summarise(self, baseline: str, power: float, effect: float | None) -> dict[str, Any]:
        """Return the cohort's part of the results."""
        variants = {
            variant: {
                **self.sizes[variant],
                "trained_on": self.variants[variant][0].trained_on,
                "figures": {
                    name: estimate(found.share()) | asdict(spread(found.samples[:, 0])) for name, found in own.items()
                },
            }
            for variant, own in sorted(self.figures.items(), key=lambda item: item[0] != baseline)
        }
        paired = {run.key for run in self.variants.get(baseline, ())}
        rivals = [name for name in variants if name != baseline and paired & {run.key for run in self.variants[name]}]
        by_figure = {name: self._compare(rivals, baseline, name, power, effect) for name in self.names}
        comparisons = {rival: {name: found[rival] for name, found in by_figure.items()} for rival in rivals}
        return {"variants": variants, "comparisons": comparisons}

    def _facing(self, variant: str, other: str, figure: str) -> RunFigures:
        """A variant's figure, in the form that is fair to set against another's."""
        if figure not in self.targets:
            return self.figures[variant][figure]
        own, rivals = (
            {run.key: self.runs.test_cases(run, self.name) for run in self.variants[name]} for name in (variant, other)
        )
        return at_equal_negatives(self.figures[variant][figure], own, rivals, self.targets[figure])

    def _compare(
        self, rivals: Sequence[str], baseline: str, figure: str, power: float, effect: float | None
    ) -> dict[str, dict[str, Any]]:
        """Set each rival against the baseline on one figure. The rivals are one family of tests."""
        found: dict[str, dict[str, Any]] = {}
        for rival in rivals:
            own, base = self._facing(rival, baseline, figure), self._facing(baseline, rival, figure)
            gaps = own.minus(base)
            test = gaps.test()
            disjoint = self.sizes[rival]["design"] == "folds"
            found[rival] = {
                "pairs": len(gaps.keys),
                "equalised": own is not self.figures[rival][figure] or base is not self.figures[baseline][figure],
                "difference": estimate(test),
                "change": estimate(own.change_from(base)),
                # One pair of models can differ by the luck of their seeds, which no test of their scores can see.
                "p_value": test.p_value if len(gaps.keys) > 1 else None,
                "p_holm": None,
                "significant": False,
                "runs_needed": runs_needed(gaps, effect or test.value, power, ALPHA / len(rivals), disjoint),
            }
        tested = [row for row in found.values() if row["p_value"] is not None]
        for row, adjusted in zip(tested, holm([row["p_value"] for row in tested]), strict=True):
            row.update(p_holm=adjusted, significant=adjusted < ALPHA)
        return found
