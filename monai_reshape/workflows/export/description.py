"""What an export says of itself: its metadata and its model card.

Both are built from counts and named settings. The run's notices, row filter and paths may name patients or files.
"""

import json
import re
from importlib.metadata import version
from typing import Any

import jinja2

from monai_reshape import reports
from monai_reshape.reports import formatting
from monai_reshape.workflows.breasts import one_row_each
from monai_reshape.workflows.export.models import Model
from monai_reshape.workflows.rescoring import SPLITS_BY_USE
from monai_reshape.workflows.results import REPORTED_SETTINGS, REPORTED_SPECIFICITIES

SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
INTENDED_USE = "Research only. This is research software and not a medical device; do not use it for patient care."
PUBLIC_WEIGHTS = ("random", "imagenet", "swav", "moco")  # any other may be a path
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("monai_reshape.workflows.export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters["text"] = lambda value: re.sub(r"([\\`*_\[\]<>|&#!~$])", r"\\\1", " ".join(str(value).split()))


def input_name(model: Model) -> str:
    return "rows" if model.run.kind == "tabular" else "image"


def decision_rule(model: Model) -> str:
    """Say how scores become a decision."""
    score = "the mean score of its views" if model.run.question.unit == "breast" else "its score"
    return f"Each {model.run.question.unit} is positive if {score} is at or above {model.point.threshold!r}."


def bundle_metadata(model: Model, authors: str | None, data_source: str | None) -> dict[str, Any]:
    """Return ``metadata.json``. MONAI reads it as config, so no text in it starts with a label or column name."""
    question, (channels, *sides) = model.run.question, model.shape
    if sides:
        given = {"type": "image", "format": "magnitude", "modality": "X-ray", "value_range": [0, 1]}
        meanings = ["radiograph, bone bright, as preprocessing in configs/inference.yaml gives it"] * channels
    else:
        given = {"type": "tuples", "format": "raw", "value_range": []}
        meanings = [f"column {name}" for name in model.run.config["columns"]]
    logits = [f"logit of {name}" for name in question.classes or [str(question)]]
    return {
        "schema": SCHEMA,
        "version": "1.0.0",
        "changelog": {"1.0.0": "Exported from a trained run"},
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {name: version(name) for name in ("monai_reshape", "timm")},
        "name": f"Classifier for {question}",
        "task": f"Classification of each {question.unit} at {formatting.target(model.point.specificity)} specificity",
        "description": f"Finds {question}. {decision_rule(model)} {model.point.promise}",
        "authors": authors or "Not stated",
        "copyright": f"Copyright (c) {authors or 'the authors'}",
        "data_source": data_source or "Not stated",
        "intended_use": INTENDED_USE,
        "operating_point": model.point.to_dict(),
        "network_data_format": {
            "inputs": {"image": given | _tensor(meanings, sides)},  # MONAI's checks need these two names
            "outputs": {
                "pred": {"type": "logits", "format": "classification", "value_range": []} | _tensor(logits, [])
            },
        },
    }


def _tensor(channels: list[str], sides: list[int]) -> dict[str, Any]:
    shape = {"num_channels": len(channels), "spatial_shape": sides, "dtype": "float32", "is_patch_data": False}
    return shape | {"channel_def": {str(number): meaning for number, meaning in enumerate(channels)}}


def onnx_metadata(model: Model) -> dict[str, str]:
    """Return what someone who has only the ONNX file must know."""
    if model.run.kind == "tabular":
        given = {"columns": json.dumps(model.run.config["columns"])}
        meaning = "raw numbers, in the order of `columns` in the metadata; NaN where one is missing"
    else:
        given = {"preprocessing": json.dumps(model.components["preprocessing"])}
        meaning = "values in [0, 1], bone bright, as `preprocessing` in the metadata makes them from a file"
    return given | {
        "input": f"{input_name(model)}: float32 (batch, {', '.join(map(str, model.shape))}); {meaning}",
        "positive": str(model.run.question),
        "classes": json.dumps(model.run.question.classes),
        "threshold": repr(model.point.threshold),
        "decision": decision_rule(model),
        "promise": model.point.promise,
        "intended_use": INTENDED_USE,
    }


def model_card(model: Model, authors: str | None, data_source: str | None, onnx: bool) -> str:
    """Return ``docs/README.md``."""
    config, question, images = model.run.config, model.run.question, model.run.images()
    cases = one_row_each(model.test, question.unit)
    settings = {name: config[name] for name in REPORTED_SETTINGS.split() if config.get(name) is not None}
    if settings.get("weights", "random") not in PUBLIC_WEIGHTS:
        settings["weights"] = "other pretrained weights"
    splits = images.groupby("split").agg(
        items=("label", "size"), patients=("patient", "nunique"), hits=("label", "sum")
    )
    synthetic = [notice for notice in config["notices"] if "SYNTHETIC" in notice]
    return TEMPLATES.get_template("card.md").render(
        {name: getattr(formatting, name) for name in ("count", "interval", "number", "target")},
        question=question,
        label_column=config.get("label_column"),
        point=model.point,
        rule=decision_rule(model),
        intended_use=INTENDED_USE,
        authors=authors,
        data_source=data_source,
        synthetic=bool(synthetic),
        notices=len(config["notices"]) - len(synthetic),
        splits=splits.reindex(SPLITS_BY_USE, fill_value=0).to_dict("index"),
        results=reports.evaluate(cases, model.point, REPORTED_SPECIFICITIES, config["seed"], unit=question.unit),
        settings=settings | model.settings,
        columns=config.get("columns"),
        localizes=getattr(model.network, "localizes", False),
        onnx=onnx_metadata(model)["input"] if onnx else None,
        release=version("monai_reshape"),
    )
