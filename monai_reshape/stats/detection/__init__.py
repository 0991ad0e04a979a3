"""Free-response analysis: match marks to lesions, then read curves, figures of merit and intervals from the result."""

from monai_reshape.stats.detection.curves import (
    LUNA16_RATES,
    DetectionCurve,
    FrocPoint,
    detection_curve,
    luna16_score,
    sensitivity_at_false_positives,
)
from monai_reshape.stats.detection.dice import DICE_THRESHOLDS, Overlap, bootstrap_dice, dice_overlap, mean_overlap
from monai_reshape.stats.detection.intervals import FrocIntervals, bootstrap_froc
from monai_reshape.stats.detection.masks import Masks
from monai_reshape.stats.detection.matched import MatchedMarks
from monai_reshape.stats.detection.matching import match_marks
from monai_reshape.stats.detection.merit import FIGURES_OF_MERIT, figure_of_merit
from monai_reshape.stats.detection.peaks import Peaks, heat_map_peaks
from monai_reshape.stats.detection.regions import Boxes, Marks, Spheres

__all__ = [
    "DICE_THRESHOLDS",
    "FIGURES_OF_MERIT",
    "LUNA16_RATES",
    "Boxes",
    "DetectionCurve",
    "FrocIntervals",
    "FrocPoint",
    "Marks",
    "Masks",
    "MatchedMarks",
    "Overlap",
    "Peaks",
    "Spheres",
    "bootstrap_dice",
    "bootstrap_froc",
    "detection_curve",
    "dice_overlap",
    "figure_of_merit",
    "heat_map_peaks",
    "luna16_score",
    "match_marks",
    "mean_overlap",
    "sensitivity_at_false_positives",
]
