"""Evaluation statistics: arrays in, named results out, without torch."""

from monai_reshape.stats.counting import allowed_false_positives, decide
from monai_reshape.stats.delong import AucInterval, DeLongTest, delong_interval, delong_test, delong_test_unpaired
from monai_reshape.stats.proportions import (
    Estimate,
    Performance,
    binomial_interval,
    performance_at_threshold,
    predictive_values,
    proportion,
)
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
    "Estimate",
    "OperatingPoint",
    "Performance",
    "Roc",
    "RocCurve",
    "RocPoint",
    "allowed_false_positives",
    "average_precision",
    "binomial_interval",
    "choose_operating_point",
    "decide",
    "delong_interval",
    "delong_test",
    "delong_test_unpaired",
    "empirical_threshold",
    "guaranteed_threshold",
    "negatives_needed",
    "partial_auc",
    "performance_at_threshold",
    "predictive_values",
    "proportion",
    "roc_auc",
    "roc_curve",
    "sensitivity_at_specificity",
    "specificity_at_sensitivity",
    "standardized_partial_auc",
]
