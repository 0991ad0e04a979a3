"""Statistics of many training runs: their means, differences and power, with the test patients' sampling included."""

from monai_reshape.stats.studies.distributions import DistributionTest, Spread, compare_distributions, spread, sureness
from monai_reshape.stats.studies.inference import RunFigures, holm, pool_effects
from monai_reshape.stats.studies.power import RunsNeeded, runs_needed
from monai_reshape.stats.studies.resampling import ScoredCases, figure_names, resample_runs
from monai_reshape.stats.studies.sizes import at_equal_negatives

__all__ = [
    "DistributionTest",
    "RunFigures",
    "RunsNeeded",
    "ScoredCases",
    "Spread",
    "at_equal_negatives",
    "compare_distributions",
    "figure_names",
    "holm",
    "pool_effects",
    "resample_runs",
    "runs_needed",
    "spread",
    "sureness",
]
