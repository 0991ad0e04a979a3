"""``export.yaml``: a trained run as a self-contained MONAI bundle and as ONNX, and what such a bundle calls."""

from monai_reshape.workflows.export.exported import ExportedRun, bundle_folder
from monai_reshape.workflows.export.job import ExportOptions, PackagingOptions, export_run
from monai_reshape.workflows.export.models import image_model
from monai_reshape.workflows.export.rows import ExportedRowOptions, row_model
from monai_reshape.workflows.options.trained_run import MarkingOptions

__all__ = [
    "ExportOptions",
    "ExportedRowOptions",
    "ExportedRun",
    "MarkingOptions",
    "PackagingOptions",
    "bundle_folder",
    "export_run",
    "image_model",
    "row_model",
]
