"""A study of many training runs: its results as strict JSON, as text, and as a folder of tables with a page."""

from monai_reshape.reports.studies.analysis import analyse_study
from monai_reshape.reports.studies.page import write_study
from monai_reshape.reports.studies.pooling import pool_studies
from monai_reshape.reports.studies.tables import study_text

__all__ = ["analyse_study", "pool_studies", "study_text", "write_study"]
