"""High-specificity radiograph classifiers for MONAI.

Import the subpackage you need; this module imports none, so that `monai_reshape.stats` starts without torch.
"""

from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from typing import Any

__version__ = "0.3.0"


def load(folder: str | PathLike[str] | Sequence[str | PathLike[str]], **options: Any) -> Any:
    """Open a run or an export of any bundle, and return its `runs.LoadedRun`, whose `predict` decides on new cases.

    Args:
        folder: that of the run or the export; several runs are averaged.
        options: those of ``inference.yaml``, such as ``device``, ``batch_size``, ``tta`` and ``trust_run``.
    """
    return import_module("monai_reshape.runs").LoadedRun(folder, **options)
