"""Writing an export, and checking it before it takes its place."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from monai.bundle import ConfigParser

from monai_reshape.errors import InputError
from monai_reshape.files import write_json, write_text
from monai_reshape.networks.tensor_files import save_tensors
from monai_reshape.run_files import MODEL, OPERATING_POINT, RESPONSE
from monai_reshape.workflows.export import description, onnx_file
from monai_reshape.workflows.export.exported import QUESTION, bundle_folder
from monai_reshape.workflows.export.models import Model, random_examples, scores_of
from monai_reshape.workflows.options import option
from monai_reshape.workflows.options.trained_run import EnsembleOptions, StoredRunOptions
from monai_reshape.workflows.options.values import flag, optional, text
from monai_reshape.workflows.output_folder import LOCK, OutputFolder
from monai_reshape.workflows.run_folder import FORMAT_VERSION

TOLERANCE = 1e-4  # of a score; devices and runtimes round float32 differently
INFERENCE, ONNX = "configs/inference.yaml", "models/model.onnx"


@dataclass(frozen=True)
class PackagingOptions(StoredRunOptions):
    """What every ``export.yaml`` takes."""

    onnx: bool = option(flag)
    authors: str | None = option(optional(text))
    data_source: str | None = option(optional(text))

    def check(self) -> None:
        super().check()
        if self.onnx:
            onnx_file.check_installed()


@dataclass(frozen=True)
class ExportOptions(EnsembleOptions, PackagingOptions):
    """The options of an image classifier's ``export.yaml``."""

    def check(self) -> None:
        super().check()
        if self.dataset_dir:
            raise InputError("export reads only the run's own images; if they have moved, give --run_images")


def export_run(options: PackagingOptions, model: Model, output: OutputFolder) -> None:
    """Write the bundle, if it and its ONNX file reproduce the run's scores."""
    source = Path(bundle_folder())

    def write() -> None:
        with TemporaryDirectory(dir=output.path, prefix=".unchecked-") as name:
            _write_bundle(folder := Path(name), options, model, source)
            checked = _check(folder, model, options.onnx)
            for part in sorted(folder.iterdir(), key=lambda part: part.name == "configs"):  # it runs only once whole
                part.rename(output.path / part.name)
        print(
            f"Exported to {output.path}. {checked}",
            description.decision_rule(model),
            model.point.promise,
            f"Read the model card before you share it: {output.path / 'docs/README.md'}",
            sep="\n",
            flush=True,
        )

    output.claim()
    output.finish(write)
    (output.path / LOCK).unlink(missing_ok=True)


def _write_bundle(folder: Path, options: PackagingOptions, model: Model, source: Path) -> None:
    run, about = model.run, (options.authors, options.data_source)
    save_tensors(folder / "models" / MODEL, model.network.state_dict())
    write_json(folder / "models" / OPERATING_POINT, model.point.to_dict())
    inputs = {name: run.config[name] for name in ("image_size", "columns") if name in run.config}
    write_json(folder / "models" / QUESTION, {"format_version": FORMAT_VERSION} | asdict(run.question) | inputs)
    if (run.path / RESPONSE).exists():
        shutil.copyfile(run.path / RESPONSE, folder / "models" / RESPONSE)
    config = description.TEMPLATES.get_template(f"{description.input_name(model)}.yaml").render(
        components=yaml.safe_dump(model.components, sort_keys=False),
        batch_size=run.config["batch_size"],
    )
    write_text(folder / INFERENCE, config)
    write_json(folder / "configs/metadata.json", description.bundle_metadata(model, *about))
    write_text(folder / "docs/README.md", description.model_card(model, *about, options.onnx))
    for name in ("LICENSE", "configs/logging.conf"):
        shutil.copyfile(source / name, folder / name)
    if options.onnx:
        name, metadata = description.input_name(model), description.onnx_metadata(model)
        onnx_file.write_onnx(folder / ONNX, model.network, run.question, name, model.shape, metadata)


def _check(folder: Path, model: Model, onnx: bool) -> str:
    """Score with nothing but the written files, and say how near they came."""
    parser = ConfigParser(ConfigParser.load_config_file(folder / INFERENCE) | {"bundle_root": str(folder)})
    preprocessing = parser.get_parsed_content("preprocessing") if "preprocessing" in model.components else None
    inputs, expected = model.examples(preprocessing) if model.examples else random_examples(model)
    found = {"the bundle": scores_of(model, parser.get_parsed_content("trained").network(), inputs)}
    if onnx:
        found["its ONNX file"] = onnx_file.onnx_scores(folder / ONNX, inputs)
    gaps = {name: np.abs(scores - expected).max() for name, scores in found.items()}
    for name, gap in gaps.items():
        if not gap <= TOLERANCE:
            mend = (
                "restore the run's files and data as training left them" if name == "the bundle" else "add --onnx false"
            )
            raise InputError(f"nothing is exported, since {name} misses the run's scores by up to {gap:.2g}; {mend}")
    basis = "test cases" if model.examples else "random inputs (the run's data is no longer in its place)"
    return (
        f"On {len(inputs)} {basis}, scores from {' and '.join(found)} are within {max(gaps.values()):.1g} of the run's."
    )
