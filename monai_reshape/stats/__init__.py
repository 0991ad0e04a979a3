"""Evaluation statistics: arrays in, named results out, without torch."""

from monai_reshape.stats.bootstrap import (
    Difference,
    RocIntervals,
    bootstrap_difference,
    bootstrap_difference_unpaired,
    bootstrap_roc,
)
from monai_reshape.stats.counting import allowed_false_positives, decide
from monai_reshape.stats.delong import AucInterval, DeLongTest, delong_interval, delong_test, delong_test_unpaired
from monai_reshape.stats.performance import Performance, performance_at_threshold, predictive_values
from monai_reshape.stats.precision_recall import pr_auc
from monai_reshape.stats.proportions import Estimate, binomial_interval, difference_of, paired_difference, proportion
from monai_reshape.stats.roc import (
    Roc,
    RocCurve,
    RocPoint,
    average_precision,
    partial_auc,
    roc_auc,
    roc_curve,
    sensitivity_at_specificity,
    specificity_at_sensitivity,
    standardized_partial_auc,
)
from monai_reshape.stats.thresholds import (
    OperatingPoint,
    choose_operating_point,
    empirical_threshold,
    guaranteed_threshold,
    negatives_needed,
)

__all__ = [
    "AucInterval",
    "DeLongTest",
    "Difference",
    "Estimate",
    "OperatingPoint",
    "Performance",
    "Roc",
    "RocCurve",
    "RocIntervals",
    "RocPoint",
    "allowed_false_positives",
    "average_precision",
    "binomial_interval",
    "bootstrap_difference",
    "bootstrap_difference_unpaired",
    "bootstrap_roc",
    "choose_operating_point",
    "decide",
    "delong_interval",
    "delong_test",
    "delong_test_unpaired",
    "difference_of",
    "empirical_threshold",
    "guaranteed_threshold",
    "negatives_needed",
    "paired_difference",
    "partial_auc",
    "performance_at_threshold",
    "pr_auc",
    "predictive_values",
    "proportion",
    "roc_auc",
    "roc_curve",
    "sensitivity_at_specificity",
    "specificity_at_sensitivity",
    "standardized_partial_auc",
]
