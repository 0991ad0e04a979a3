"""What an export says of itself: its metadata and its model card.

Both are built from counts and named settings. The run's notices, row filter and paths may name patients or files.
"""

import json
from importlib.metadata import version
from typing import Any

from monai_reshape.bundling.overlays import is_code
from monai_reshape.cohorts.splitting import SPLITS_BY_USE
from monai_reshape.deployment.points import points_to_dict, promises
from monai_reshape.errors import count
from monai_reshape.exports.contents import Contents
from monai_reshape.reports import formatting
from monai_reshape.runs.description import settings_of
from monai_reshape.templates import SCHEMA, render

INTENDED_USE = "Research only. This is research software and not a medical device; do not use it for patient care."
RUNTIME = "The thresholds hold for float32. With ONNX Runtime's CUDA provider, set its option use_tf32 to 0."


def input_name(contents: Contents) -> str:
    return "rows" if contents.record.columns else "image"


def decision_rule(contents: Contents) -> str:
    """Say how scores become decisions."""
    task, sentences = contents.predictor.task, []
    score = "the mean score of its views" if task.unit == "breast" else "its score"
    for name, point in contents.results.points.items():
        which = f" for {name}" * task.lists_findings
        if point:
            ruled_out = f", and ruled out below {point.rule_out.threshold!r}" if point.rule_out else ""
            sentences.append(
                f"Each {task.unit} is positive{which} if {score} is at or above {point.threshold!r}{ruled_out}."
            )
        else:
            sentences.append(f"There is no threshold{which}, which was too rare.")
    return " ".join(sentences)


def bundle_metadata(contents: Contents, authors: str | None, data_source: str | None) -> dict[str, Any]:
    """Return ``metadata.json``. MONAI reads it as config, so no text in it may start like an expression."""
    record, points, task = contents.record, contents.results.points, contents.predictor.task
    channels, *sides = record.input_shape
    if record.columns:
        given: dict[str, Any] = {"type": "tuples", "format": "raw", "value_range": []}
        meanings = [f"column {name}" for name in record.columns]
    else:
        given = {
            "type": "image",
            "format": "magnitude",
            "modality": "X-ray",
            "value_range": [0, 1] * _is_ours(contents),
        }
        meanings = ["radiograph, as preprocessing in configs/inference.yaml gives it"] * channels
    logits = [f"finding {name}" if is_code(name) else name for name in contents.output_names]
    return {
        "schema": SCHEMA,
        "version": "1.0.0",
        "changelog": {"1.0.0": "Exported from a trained run"},
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {name: version(name) for name in ("monai_reshape", "timm")},
        "name": f"Classifier for {task}",
        "task": f"Classification of each {task.unit} at {formatting.target(record.options.specificity)} specificity",
        "description": " ".join([f"Finds {task}.", decision_rule(contents), *promises(points)]),
        "authors": authors or "Not stated",
        "copyright": f"Copyright (c) {authors or 'the authors'}",
        "data_source": data_source or "Not stated",
        "intended_use": INTENDED_USE,
        "operating_point": points_to_dict(points, task),
        "network_data_format": {
            "inputs": {"image": given | _tensor(meanings, sides)},  # MONAI's checks need these two names
            "outputs": {
                "pred": {"type": "logits", "format": "classification", "value_range": []} | _tensor(logits, [])
            },
        },
    }


def _is_ours(contents: Contents) -> bool:
    return str(contents.record.preprocessing).startswith("{'_target_': 'monai_reshape.transforms.")


def _tensor(channels: list[str], sides: list[int]) -> dict[str, Any]:
    shape = {"num_channels": len(channels), "spatial_shape": sides, "dtype": "float32", "is_patch_data": False}
    return shape | {"channel_def": {str(number): meaning for number, meaning in enumerate(channels)}}


def onnx_metadata(contents: Contents) -> dict[str, str]:
    """Return what someone who has only the ONNX file must know."""
    record, points, task = contents.record, contents.results.points, contents.predictor.task
    if record.columns:
        given = {"columns": json.dumps(record.columns)}
        meaning = "raw numbers, in the order of `columns` in the metadata; NaN where one is missing"
    else:
        given = {"preprocessing": json.dumps(record.preprocessing), "scope": record.scope.model_dump_json()}
        meaning = "values as `preprocessing` in the metadata makes them from a file"
    thresholds = [point and point.threshold for point in points.values()]
    return given | {
        "input": f"{input_name(contents)}: float32 (batch, {', '.join(map(str, record.input_shape))}); {meaning}",
        "positive": str(task),
        "classes": json.dumps(getattr(task, "classes", None)),
        "unit": task.unit,
        "findings": json.dumps(task.names),
        "threshold": json.dumps(thresholds if task.lists_findings else thresholds[0]),
        "operating_point": json.dumps(points_to_dict(points, task)),
        "decision": decision_rule(contents),
        "promise": " ".join(promises(points)),
        "runtime": RUNTIME,
        "intended_use": INTENDED_USE,
    }


def model_card(contents: Contents, authors: str | None, data_source: str | None, onnx: bool) -> str:
    """Return ``docs/README.md``."""
    predictor, cohort = contents.predictor, contents.results.cohort
    record, images = predictor.record, cohort.images
    splits = images.assign(hit=(images[cohort.task.label_columns] == 1).any(axis=1)).groupby("split")
    counts = splits.agg(items=("hit", "size"), patients=("patient", "nunique"), hits=("hit", "sum"))
    synthetic = [notice for notice in record.notices if "SYNTHETIC" in notice]
    return render(
        "card.md",
        **{name: getattr(formatting, name) for name in ("interval", "number", "target")},
        count=count,
        task=cohort.task,
        options=record.options,
        rule=decision_rule(contents),
        promises=promises(contents.results.points),
        sections=contents.results.sections(),
        has_test=cohort.within("test").any(),
        patients_known=record.patients_known or record.options.independent_cases,
        intended_use=INTENDED_USE,
        runtime=RUNTIME,
        authors=authors,
        data_source=data_source,
        synthetic=bool(synthetic),
        notices=len(record.notices) - len(synthetic),
        splits=counts.reindex(SPLITS_BY_USE).dropna().astype(int).to_dict("index"),
        settings=settings_of(record) | predictor.settings,
        columns=record.columns,
        localizes=getattr(predictor.network, "localizes", False),
        onnx=onnx_metadata(contents)["input"] if onnx else None,
        release=version("monai_reshape"),
    )
