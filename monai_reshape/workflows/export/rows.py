"""Exporting a run of the tabular bundle."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from monai_reshape.workflows.export.models import Model, portable, spread_over_scores, stored_test_scores
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.tabular import read_rows
from monai_reshape.workflows.tabular_runs import RowInputOptions, RowJudgingOptions


@dataclass(frozen=True)
class ExportedRowOptions(RowInputOptions):
    """The options of an exported bundle's ``inference.yaml``, which is its own run."""


def row_model(run: RunFolder) -> Model:
    """Return a classifier of table rows for export."""
    run.require("tabular")
    test, components = stored_test_scores(run), {"network_def": portable(run, "network_def")}
    chosen = spread_over_scores(test)
    rows = _own_rows(run, chosen["fingerprint"])
    examples = None if rows is None else lambda _: (torch.from_numpy(rows), chosen["score"].to_numpy())
    return Model(run, run.network(), run.operating_point, components, (len(run.config["columns"]),), test, {}, examples)


def _own_rows(run: RunFolder, fingerprints: pd.Series) -> np.ndarray | None:
    """The rows with these fingerprints, if the run's table still has them."""
    tables = [Path(file) for file in run.config["labels"] or ()]
    if not all(file.exists() for file in tables):
        return None
    reader = {field.name: run.config[field.name] for field in fields(RowJudgingOptions) if field.metadata["for_reader"]}
    rows = read_rows(tables, run.question, reader | {"features": run.config["columns"]}).rows
    places = fingerprints.map(dict(zip(rows.fingerprints, range(len(rows)), strict=True)))
    return None if places.isna().any() else rows.values[places.to_numpy(int)]
