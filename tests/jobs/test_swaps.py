"""Stock MONAI and PyTorch parts in the place of ours, each through training, inference and export."""

import csv
import json
import logging
import random

import numpy as np
import pandas as pd
import pytest
import torch
from monai.transforms import RandFlip

from monai_reshape import jobs
from monai_reshape.data import AugmentOnDevice
from monai_reshape.errors import InputError
from monai_reshape.runs import RunFolder
from monai_reshape.templates import bundle_files
from tests.jobs.conftest import BUNDLES, run, run_command, stored, table

LOADER = {"_target_": "monai_reshape.transforms.LoadRadiograph", "size": "@image_size"}
FLIP = {"_target_": "RandFlip", "prob": 0.5, "spatial_axis": 1}
DENSENET = {"_target_": "DenseNet", "spatial_dims": 2, "in_channels": 1, "out_channels": "@outputs"}
DENSENET |= {"block_config": [1, 1], "init_features": 4, "growth_rate": 4}
NORMALIZED = {"_target_": "Compose", "transforms": [LOADER, {"_target_": "NormalizeIntensity"}]}
# Several swaps share a run, to keep the tests short.
SWAPS = {
    "flip, BCE, Novograd, own key": {
        "augmentation": FLIP,
        "loss_function": {"_target_": "torch.nn.BCEWithLogitsLoss", "reduction": "@method"},
        "optimizer#_target_": "monai.optimizers.Novograd",
        "method": "mean",
    },
    "Compose, focal loss, RMSprop, normalised": {
        "augmentation": {"_target_": "Compose", "transforms": [FLIP, {"_target_": "RandRotate", "range_x": 0.1}]},
        "loss_function": {"_target_": "FocalLoss"},
        "optimizer#_target_": "torch.optim.RMSprop",
        "preprocessing": NORMALIZED,
    },
    "DenseNet": {"network_def": DENSENET},
    "own module": {"network_def": {"_target_": f"{__name__}.Mine"}},
    "tagged backbone": {"backbone": "test_resnet.r160_in1k"},
}


class Mine(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.AdaptiveAvgPool2d(4), torch.nn.Flatten(), torch.nn.Linear(16, 1))


def without_backbone(quick):
    return {name: value for name, value in quick.items() if name not in ("backbone", "weights")}


@pytest.mark.parametrize("name", SWAPS)
def test_a_swap_trains_scores_and_exports(name, quick, tmp_path):
    swap, folder = SWAPS[name], tmp_path / "run"
    options = (without_backbone(quick) if "network_def" in swap else quick) | {"epochs": 1}
    run("train", **options | swap, output_dir=folder)
    record, trust = RunFolder(folder).record, name == "own module"
    assert record.bundle == "cxr"
    for key in swap.keys() & {"augmentation", "loss_function", "network_def", "preprocessing"}:
        assert getattr(record, key)["_target_"].endswith(swap[key]["_target_"])
    export = jobs.export(run_dir=folder, trust_run=trust, onnx="loss_function" in swap, output_dir=tmp_path / "export")
    for text in ((folder / "report.html").read_text(), (export / "docs/README.md").read_text()):
        assert ("resnet" in text) == ("network_def" not in swap)
    expected, new = table(folder).set_index("image")["score"], {"dataset_dir": quick["dataset_dir"]}
    from_run = jobs.infer(run_dir=folder, trust_run=trust, **new, first_pass=False, output_dir=tmp_path / "scored")
    for scored in (from_run, jobs.infer(export, **new, first_pass=False, output_dir=tmp_path / "exported")):
        found = pd.read_csv(scored, index_col="image")["score"]
        assert found[expected.index].tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_a_transform_gets_one_image_at_a_time_with_its_own_draw():
    image = torch.arange(12.0).reshape(1, 3, 4)
    batch = {"image": image.expand(32, 1, 3, 4), "label": torch.zeros(32)}
    augmented, _ = AugmentOnDevice(RandFlip(0.5, spatial_axis=1).set_random_state(0))(batch)
    mirrored = [torch.equal(each, image.flip(-1)) for each in augmented]
    assert 0 < sum(mirrored) < 32
    assert all(is_mirrored or torch.equal(each, image) for each, is_mirrored in zip(augmented, mirrored, strict=True))


@pytest.mark.parametrize(
    ("swap", "option"),
    [
        ({"network_def": DENSENET}, {"frozen": True}),
        ({"network_def": DENSENET}, {"backbone": "resnet10t"}),
        ({"loss_function": {"_target_": "FocalLoss"}}, {"boosts": 0.5}),
        ({"loss_function": {"_target_": "FocalLoss"}}, {"loss": "cross_entropy"}),
    ],
)
def test_an_option_that_a_swap_makes_meaningless_is_refused(quick, tmp_path, swap, option):
    with pytest.raises(InputError, match=f"--{next(iter(option))} has no effect"):
        run("train", **without_backbone(quick) | swap | option, output_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_mlflow_gets_the_options_the_curves_and_the_results(quick, tmp_path):
    mlflow = pytest.importorskip("mlflow")
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    result = run_command("train", **quick, tracking="mlflow", tracking_uri=uri, output_dir=tmp_path / "run")
    assert result.returncode == 0, result.stderr
    client = mlflow.MlflowClient(uri)
    (logged,) = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert logged.data.params["backbone"] == "test_resnet"
    assert logged.data.metrics["test/auc"] == pytest.approx(stored(tmp_path / "run", "metrics")["auc"]["value"])
    assert len(client.get_metric_history(logged.info.run_id, "auc")) == quick["epochs"]


def test_a_call_from_python_changes_nothing_in_the_process(quick, tmp_path):
    def state():
        cudnn, loggers = torch.backends.cudnn, (logging.root, logging.getLogger("monai_reshape"))
        return (
            (pd.get_option("mode.string_storage"), csv.field_size_limit()),
            (cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark, torch.get_float32_matmul_precision()),
            [(logger.level, list(logger.handlers)) for logger in loggers],
            (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        )

    before = state()
    trained = jobs.train(**quick | {"epochs": 1}, output_dir=tmp_path / "run")
    jobs.infer(run_dir=trained.path, dataset_dir=quick["dataset_dir"], first_pass=False, output_dir=tmp_path / "scored")
    assert state() == before


@pytest.mark.parametrize("name", ["@data", "$data"])
def test_a_path_that_looks_like_config_syntax_is_a_path(name, trained, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).symlink_to(quick["dataset_dir"])
    jobs.infer(run_dir=trained, dataset_dir=name, output_dir=f"{name}-scored")
    assert len(table(tmp_path / f"{name}-scored")) == len(table(trained, "splits"))


def test_the_bundles_are_what_their_templates_give():
    stale = [path for path, text in bundle_files() if path.read_text() != text]
    assert not stale, "run python -m monai_reshape.templates"
    assert json.loads((BUNDLES / "cxr/configs/metadata.json").read_text())["version"]
