import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import yaml
from monai.bundle import ConfigParser, ConfigWorkflow, verify_net_in_out
from scipy.special import expit

from monai_reshape.data import write_mammogram_phantoms
from monai_reshape.data.rows import synthetic_table
from monai_reshape.errors import InputError
from monai_reshape.runs import RunFolder
from tests.jobs.conftest import BUNDLES, run, stored, table
from tests.jobs.test_adaptation import changed_copy
from tests.jobs.test_trained_run import assert_same_scores


def score_with(bundle, output, **options):
    options = {name: str(value) for name, value in (options | {"output_dir": output}).items()}
    workflow = ConfigWorkflow(str(bundle / "configs/inference.yaml"), workflow_type="infer", **options)
    workflow.initialize()
    assert workflow.check_properties() == []
    workflow.run()
    return table(output)


def run_onnx(bundle, inputs):
    """Return the outputs by name, and the file's metadata."""
    session = onnxruntime.InferenceSession(bundle / "models/model.onnx")
    outputs = session.run(None, {session.get_inputs()[0].name: np.asarray(inputs, np.float32)})
    named = {output.name: values for output, values in zip(session.get_outputs(), outputs, strict=True)}
    return named, session.get_modelmeta().custom_metadata_map


def onnx_on_files(bundle, folder, names):
    """Use nothing but the ONNX file, whose metadata says how to read an image."""
    described = onnxruntime.InferenceSession(bundle / "models/model.onnx").get_modelmeta().custom_metadata_map
    load = ConfigParser({"load": json.loads(described["preprocessing"])}).get_parsed_content("load")
    return run_onnx(bundle, [load(folder / name).numpy() for name in names])


def assert_nothing_private(bundle, *secrets):
    secrets = [*secrets, BUNDLES.parent, bundle.parent, torch.__path__[0]]
    for file in filter(lambda path: path.is_file(), bundle.rglob("*")):
        content = file.read_bytes()
        assert not [secret for secret in secrets if str(secret).encode() in content], file


@pytest.fixture(scope="module")
def exported(trained, quick, tmp_path_factory):
    """From a copy of the run with private text in its settings and notices, which is then deleted."""
    folder = tmp_path_factory.mktemp("export")
    private = {"where": "Name!=Doe^Jane", "weights": "/home/jane/own.pt", "notices": ["Copies: Doe^Jane.dcm"]}
    copy = changed_copy(trained, folder / "run", **private, target=["$1/0 <b>"])
    run("export", run_dir=copy, output_dir=folder / "made", cache_dir=quick["cache_dir"])
    shutil.rmtree(copy)
    return (folder / "made").rename(folder / "moved")


def test_the_bundle_reproduces_the_run_away_from_it(exported, trained, quick, tmp_path):
    found = score_with(exported, tmp_path, dataset_dir=quick["dataset_dir"], first_pass=False)
    assert_same_scores(found, trained)
    assert "unusual" in found
    assert stored(tmp_path, "operating_point") == stored(trained, "operating_point")


def test_it_has_the_model_zoos_layout(exported):
    assert {path.name for path in exported.iterdir()} == {"LICENSE", "configs", "docs", "models"}
    configs = [str(exported / "configs" / name) for name in ("metadata.json", "inference.yaml")]
    verify_net_in_out("network_def", *configs, device="cpu")
    network = ConfigParser(ConfigParser.load_config_file(configs[1])).get_parsed_content("network_def")
    network.load_state_dict(torch.load(exported / "models/model.pt", weights_only=True))
    assert stored(exported, "configs/metadata").keys() >= stored(BUNDLES, "cxr/configs/metadata").keys() - {
        "data_type",
        "references",
    }


@pytest.mark.parametrize("count", [1, 37])
def test_onnx_reproduces_the_run_at_any_batch_size(exported, trained, quick, count):
    expected = table(trained).head(count)
    outputs, described = onnx_on_files(exported, quick["dataset_dir"], expected["image"])
    np.testing.assert_allclose(outputs["score"], expected["score"], atol=1e-4)
    assert float(described["threshold"]) == stored(trained, "operating_point")["threshold"]


def test_the_card_has_the_runs_figures_and_nothing_private(exported, trained, quick):
    card, auc = (exported / "docs/README.md").read_text(), stored(trained, "metrics")["auc"]
    assert "{value:.3f} ({low:.3f} to {high:.3f})".format(**auc) in card
    assert repr(stored(trained, "operating_point")["threshold"]) in card
    assert "not a medical device" in card and "1 notice" in card and "<b>" not in card
    images = table(trained, "splits")
    assert_nothing_private(exported, "Jane", "jane", quick["dataset_dir"], *images["image"], *images["patient"])


def test_an_export_that_misses_the_runs_scores_is_not_written(trained, tmp_path):
    copy = changed_copy(trained, tmp_path / "run")
    weights = torch.load(copy / "model.pt")
    torch.save(weights | {"head.bias": weights["head.bias"] + 0.1}, copy / "model.pt")
    with pytest.raises(InputError, match="misses the run's scores"):
        run("export", run_dir=copy, output_dir=tmp_path / "out", onnx=False)
    assert [path.name for path in (tmp_path / "out").iterdir() if path.name != ".lock"] == []


def test_a_run_whose_images_are_gone_exports_and_says_how_it_was_checked(trained, tmp_path, capsys):
    copy = changed_copy(trained, tmp_path / "run", dataset_dir=str(tmp_path / "gone"))
    run("export", run_dir=copy, output_dir=tmp_path / "out", onnx=False)
    assert "random inputs" in capsys.readouterr().out


def test_a_component_with_a_local_path_is_refused(trained, tmp_path):
    preprocessing = RunFolder(trained).config["preprocessing"] | {"table": "/home/jane/lut.csv"}
    copy = changed_copy(trained, tmp_path / "run", preprocessing=preprocessing)
    with pytest.raises(InputError, match="cannot take along"):
        run("export", run_dir=copy, output_dir=tmp_path / "out", onnx=False)


@pytest.fixture(scope="module")
def breasts(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mammograms")
    data = {"dataset_dir": folder, "labels": write_mammogram_phantoms(folder, patients=30), "target": "Malignant"}
    return quick | data | {"epochs": 1, "lean": True, "validation_fraction": 0.2}


def test_a_flipped_ensemble_of_mammogram_runs(breasts, tmp_path):
    for seed in (0, 1):
        run("mammo/train", **breasts, seed=seed, split_seed=0, output_dir=tmp_path / str(seed))
    options = {"run_dir": [str(tmp_path / name) for name in "01"], "tta": "flip", "cache_dir": breasts["cache_dir"]}
    run("mammo/evaluate", **options, lean=True, output_dir=tmp_path / "judged")
    run("mammo/export", **options, onnx=False, output_dir=tmp_path / "bundle")
    found = score_with(tmp_path / "bundle", tmp_path / "out", dataset_dir=breasts["dataset_dir"])
    assert_same_scores(found, tmp_path / "judged")


def test_a_localising_run_keeps_its_maps(breasts, tmp_path):
    folder, bundle = breasts["dataset_dir"], tmp_path / "bundle"
    options = breasts | {"image_size": "96x64", "patches": 2, "benign": "Benign"}
    run("mammo_localization/train", **options, output_dir=tmp_path / "run")
    run("mammo_localization/export", run_dir=tmp_path / "run", output_dir=bundle)
    expected = table(tmp_path / "run")
    expected = expected[expected["patient"] == expected["patient"][0]]
    expected[["image"]].to_csv(tmp_path / "few.csv", index=False)
    found = score_with(bundle, tmp_path / "out", dataset_dir=folder, labels=tmp_path / "few.csv")
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-5)
    assert len(list((tmp_path / "out/overlays").rglob("*.png"))) == len(expected)
    outputs, _ = onnx_on_files(bundle, folder, expected["image"])
    np.testing.assert_allclose(outputs["score"], expected["image_score"], atol=1e-4)
    np.testing.assert_allclose(expit(outputs["logits"][:, 1]).mean(), expected["probability of benign"].mean(), 1e-3)
    assert outputs["maps"].shape == (len(expected), 2, 12, 8)
    verify_net_in_out("network_def", str(bundle / "configs/metadata.json"), str(bundle / "configs/inference.yaml"))


def test_a_tabular_run_takes_raw_rows_with_gaps(tmp_path):
    rows = synthetic_table(1500)
    rows.loc[::7, "amount"] = np.nan
    rows.to_csv(labels := tmp_path / "rows.csv", index=False)
    run(
        "tabular/train",
        labels=labels,
        target="Event",
        epochs=1,
        cross_fit="none",
        lean=True,
        output_dir=tmp_path / "run",
    )
    run("tabular/export", run_dir=tmp_path / "run", output_dir=(bundle := tmp_path / "bundle"))
    expected = table(tmp_path / "run")
    assert_same_scores(score_with(bundle, tmp_path / "out", labels=labels), tmp_path / "run")
    columns = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["columns"]
    outputs, described = run_onnx(bundle, pd.read_csv(labels, index_col="id").loc[expected["image"], columns])
    np.testing.assert_allclose(outputs["score"], expected["score"], atol=1e-5)
    assert json.loads(described["columns"]) == columns
    assert_nothing_private(bundle, "synthetic-0-")
