"""Results as numbers, figures and self-contained HTML pages, without torch."""

from monai_reshape.reports.comparison import compare, comparison_text, write_comparison
from monai_reshape.reports.detection import detection_text, evaluate_detection, froc_figure
from monai_reshape.reports.evaluation import evaluate
from monai_reshape.reports.figures import roc_figure
from monai_reshape.reports.report import write_detection_report, write_report
from monai_reshape.reports.summary import summary_text

__all__ = [
    "compare",
    "comparison_text",
    "detection_text",
    "evaluate",
    "evaluate_detection",
    "froc_figure",
    "roc_figure",
    "summary_text",
    "write_comparison",
    "write_detection_report",
    "write_report",
]
