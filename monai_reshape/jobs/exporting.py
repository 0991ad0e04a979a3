"""``export.yaml``: a run as a self-contained MONAI bundle and as ONNX, checked before it takes its place."""

import shutil
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from monai_reshape.bundling import Config, isolated, run_job
from monai_reshape.bundling.output_folder import LOCK
from monai_reshape.bundling.overlays import Overlay
from monai_reshape.deployment.onnx_runtime import FIRST_PASS_ONNX, ONNX, takes_export
from monai_reshape.deployment.points import points_to_dict, promises
from monai_reshape.errors import InputError
from monai_reshape.exports import description, onnx_file
from monai_reshape.exports.contents import CHECKED, Contents, scores_of
from monai_reshape.files import write_json, write_text
from monai_reshape.networks.tensor_files import save_tensors
from monai_reshape.options import Options
from monai_reshape.run_files import EXPORTED_RECORD, MODEL, OPERATING_POINT, RESPONSE
from monai_reshape.runs import Predictor, RunFolder
from monai_reshape.templates import BUNDLES, write_export_configs

TOLERANCE = 1e-4  # of a score; devices and runtimes round float32 differently


def export(bundle: str | Path = "cxr", overlays: Sequence[Overlay] = (), **options: Any) -> Path:
    """Write a run as a bundle with a model card, and return its folder.

    Args:
        bundle: the name or the folder of the bundle that trained the run.
        overlays: YAML files or mappings to lay over the config.
        options: those of ``export.yaml``, such as ``run_dir`` and ``output_dir``.
    """
    return run_job(bundle, "export", overlays, options)


@isolated()
def run(config: Config) -> Path:
    """Write the bundle, if it and its ONNX file reproduce the run's scores."""
    options, output = config.options, config.build("output")
    if options.dataset_dir:
        raise InputError("export reads only the run's own images; if they have moved, give --run_images")
    if options.onnx:
        onnx_file.check_installed()
    contents = Contents.of(config.build("predictor"))

    def write() -> None:
        with TemporaryDirectory(dir=output.path, prefix=".unchecked-") as name:
            _write_bundle(folder := Path(name), options, contents)
            checked = _check(folder, contents, options.onnx)
            for part in sorted(folder.iterdir(), key=lambda part: part.name == "configs"):  # it runs only once whole
                part.rename(output.path / part.name)
        lines = [f"Exported to {output.path}. {checked}", description.decision_rule(contents)]
        lines += [
            *promises(contents.results.points),
            f"Read the model card before you share it: {output.path / 'docs/README.md'}",
        ]
        print(*lines, sep="\n", flush=True)

    output.claim()
    output.finish(write)
    (output.path / LOCK).unlink(missing_ok=True)
    return output.path


def _write_bundle(folder: Path, options: Options, contents: Contents) -> None:
    predictor, record, about = contents.predictor, contents.record, (options.authors, options.data_source)
    # Thresholds of format version 1 get the digest that they lacked.
    points = {
        name: point and replace(point, scoring=predictor.digest) for name, point in contents.results.points.items()
    }
    save_tensors(folder / "models" / MODEL, predictor.model.weights)
    write_json(folder / "models" / OPERATING_POINT, points_to_dict(points, predictor.task))
    write_json(folder / "models" / EXPORTED_RECORD, record.model_dump(mode="json"))
    if (predictor.run.path / RESPONSE).exists():
        shutil.copyfile(predictor.run.path / RESPONSE, folder / "models" / RESPONSE)
    write_export_configs(folder, record.bundle, record.preprocessing, record.network_def, contents.has_classes)
    write_json(folder / "configs/metadata.json", description.bundle_metadata(contents, *about))
    write_text(folder / "docs/README.md", description.model_card(contents, *about, options.onnx))
    for name in ("LICENSE", "configs/logging.conf"):
        shutil.copyfile(BUNDLES / record.bundle / name, folder / name)
    if options.onnx:
        name, metadata = description.input_name(contents), description.onnx_metadata(contents)
        network = deepcopy(predictor.network).cpu()
        onnx_file.write_onnx(folder / ONNX, network, predictor.task, name, tuple(record.input_shape), metadata)
        quickly = record.takes_first_pass and takes_export(metadata)
        if quickly and (images := contents.images_of_every_score()) is not None:
            onnx_file.write_first_pass(folder / FIRST_PASS_ONNX, folder / ONNX, images)


def _check(folder: Path, contents: Contents, onnx: bool) -> str:
    """Score with nothing but the written files, and say how near they came."""
    written = Predictor(Options(), runs=[RunFolder(folder, contents.predictor.run.trust)])
    examples, basis = contents.examples(written.preprocessing), "held-out cases"
    if examples is None:
        inputs = torch.rand(CHECKED, *contents.record.input_shape)
        examples, basis = (inputs, scores_of(contents.predictor, inputs)), "random inputs (no held-out case is at hand)"
    inputs, expected = examples
    found = {"the bundle": scores_of(written, inputs)}
    if onnx:
        found["its ONNX file"] = onnx_file.onnx_scores(folder / ONNX, inputs)
    gaps = {name: np.abs(scores - expected).max() for name, scores in found.items()}
    for name, gap in gaps.items():
        if not gap <= TOLERANCE:
            hint = (
                "restore the run's files and data as training left them" if name == "the bundle" else "add --onnx false"
            )
            raise InputError(f"nothing is exported, since {name} misses the run's scores by up to {gap:.2g}; {hint}")
    return (
        f"On {len(inputs)} {basis}, scores from {' and '.join(found)} are within {max(gaps.values()):.1g} of the run's."
    )
