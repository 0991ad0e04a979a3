"""The run folder: a versioned record of what was built, its migrations, and the predictor that opens it."""

from monai_reshape.runs.first_pass import FirstPassInferer
from monai_reshape.runs.journal import Journal
from monai_reshape.runs.loaded_run import LoadedRun
from monai_reshape.runs.outliers import OutlierFlags
from monai_reshape.runs.predictor import Predictor
from monai_reshape.runs.record import Record
from monai_reshape.runs.run_folder import RunFolder

__all__ = ["FirstPassInferer", "Journal", "LoadedRun", "OutlierFlags", "Predictor", "Record", "RunFolder"]
