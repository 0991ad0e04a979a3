"""``study.yaml``: variants x search x partitions x seeds of a bundle's ``train.yaml``, and their summary."""

from monai_reshape.workflows.studies.options import StudyOptions
from monai_reshape.workflows.studies.runner import run_study
from monai_reshape.workflows.studies.runs import with_weights

__all__ = ["StudyOptions", "run_study", "with_weights"]
