import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from monai.networks.nets import DenseNet
from scipy.stats import binom

from monai_reshape import jobs
from monai_reshape.data import synthetic_table, write_phantoms
from monai_reshape.errors import InputError
from monai_reshape.runs import RunFolder
from tests.jobs.conftest import just_above, run, same_weights, table


@pytest.fixture(scope="module")
def site(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    labels = write_phantoms(folder, patients=50, seed=1)
    return {"dataset_dir": folder, "labels": labels, "cache_dir": quick["cache_dir"], "specificity": 0.8}


def highest_allowed_negative(rows, specificity):
    """The umbrella rule, from the binomial distribution."""
    highest = np.sort(rows.query("label == 0 and split != 'test'").groupby("patient")["score"].max())[::-1]
    return highest[(binom.cdf(np.arange(len(highest)), len(highest), 1 - specificity) <= 0.05).sum() - 1]


def test_new_targets_need_no_images(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    record = RunFolder(folder).record
    (folder / "config.yaml").write_text((folder / "config.yaml").read_text().replace(record.dataset_dir, "/gone"))
    run("calibrate", run_dir=folder, specificity=0.7, guarantee="patient", output_dir=tmp_path / "new")
    point = RunFolder(tmp_path / "new").operating_point
    assert point.guaranteed and same_weights(trained, tmp_path / "new")
    assert point.threshold == just_above(highest_allowed_negative(table(trained), 0.7))
    assert table(tmp_path / "new")["score"].equals(table(trained)["score"])


def test_it_says_how_many_patients_are_still_needed(trained, tmp_path, capsys):
    point = jobs.calibrate(run_dir=trained, specificity=0.98, output_dir=tmp_path).operating_point
    assert f"needs {149 - point.negative_patients} more negative patients" in capsys.readouterr().out


@pytest.mark.parametrize("source", ["run", "export"])
def test_another_sites_patients_set_the_threshold(source, trained, site, tmp_path):
    start = trained if source == "run" else jobs.export(run_dir=trained, onnx=False, output_dir=tmp_path / "export")
    local = jobs.calibrate(run_dir=start, **site, other_patients=True, test_fraction=0.2, output_dir=tmp_path / "local")
    rows, point = table(local.path), local.operating_point
    assert point.guaranteed and set(rows["split"]) == {"calibration", "test"}
    assert point.threshold == just_above(highest_allowed_negative(rows, 0.8))
    jobs.evaluate(run_dir=local.path, cache_dir=site["cache_dir"], lean=True)
    assert table(local.path / "evaluation")["decision"].equals(rows["decision"])
    again = jobs.export(run_dir=local.path, onnx=False, output_dir=tmp_path / "again")
    scored = pd.read_csv(
        jobs.infer(again, dataset_dir=site["dataset_dir"], first_pass=False, output_dir=tmp_path / "scored")
    )
    assert scored.set_index("image").loc[rows["image"], "decision"].tolist() == rows["decision"].tolist()
    assert RunFolder(again).operating_point.guaranteed


def test_training_patients_never_set_a_new_threshold(trained, quick, tmp_path):
    own = {name: quick[name] for name in ("dataset_dir", "labels", "cache_dir")}
    local = jobs.calibrate(run_dir=trained, **own, output_dir=tmp_path / "local")
    assert set(table(local.path)["image"]) == set(table(trained).query("split == 'test'")["image"])
    with pytest.raises(InputError, match="All of these patients"):
        jobs.evaluate(run_dir=local.path, **own)
    export = jobs.export(run_dir=trained, onnx=False, output_dir=tmp_path / "export")
    blind = jobs.calibrate(run_dir=export, **own, specificity=0.8, output_dir=tmp_path / "blind")
    assert blind.operating_point.caveat == "overlap_unknown"


def test_a_network_from_the_users_own_loop_becomes_a_run(site, tmp_path):
    described = {"spatial_dims": 2, "in_channels": 1, "out_channels": 2, "block_config": [1], "init_features": 4}
    torch.save((network := DenseNet(**described).eval()).state_dict(), tmp_path / "mine.pt")
    own = {
        "network_def": {"_target_": "DenseNet", **described},
        "preprocessing": {"_target_": "monai_reshape.transforms.LoadRadiograph", "size": 32},
    }
    made = jobs.calibrate(
        **own, **site, weights=tmp_path / "mine.pt", target="Opacity", other_patients=True, output_dir=tmp_path / "run"
    )
    rows = table(made.path).head(4)
    images = torch.stack([made.preprocessing()(site["dataset_dir"] / name) for name in rows["image"]])
    assert network(images).softmax(1)[:, 1].tolist() == pytest.approx(rows["score"].tolist(), abs=1e-5)
    assert made.operating_point.guaranteed
    jobs.export(run_dir=made.path, onnx=False, output_dir=tmp_path / "export")


def test_thresholds_that_cross_are_refused_and_nothing_is_written(tmp_path):
    synthetic_table(4000).to_csv(tmp_path / "rows.csv", index=False)
    options = {"labels": tmp_path / "rows.csv", "target": "Event", "epochs": 5, "cross_fit": "none", "lean": True}
    trained = jobs.train("tabular", **options, output_dir=tmp_path / "run")
    with pytest.raises(InputError, match="thresholds cross"):
        jobs.calibrate("tabular", run_dir=trained.path, specificity=0.5, sensitivity=0.2, output_dir=tmp_path / "new")
    assert not (tmp_path / "new").exists()
