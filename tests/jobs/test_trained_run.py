import os
import shutil

import numpy as np
import pandas as pd
import pydicom
import pytest
import yaml
from PIL import Image

from monai_reshape.data import write_phantoms
from monai_reshape.errors import InputError
from tests.jobs.conftest import run, run_command, stored, table


@pytest.fixture
def evaluate(trained, quick, tmp_path):
    def evaluate(**options):
        run("evaluate", run_dir=trained, output_dir=tmp_path / "out", cache_dir=quick["cache_dir"], **options)
        return table(tmp_path / "out")

    return evaluate


def assert_same_scores(found, run_dir):
    expected = table(run_dir).set_index("image")
    found = found.set_index("image").loc[expected.index]
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-5)
    # The threshold lies one rounding step above a held-out score, which another batch size may round up.
    clear = (expected["score"] - stored(run_dir, "operating_point")["threshold"]).abs() > 1e-5
    assert found["decision"][clear].equals(expected["decision"][clear])


def test_evaluation_needs_only_the_run_folder(evaluate, trained, tmp_path):
    assert_same_scores(evaluate(batch_size=5), trained)
    assert stored(tmp_path / "out", "metrics")["deployed"] == stored(trained, "metrics")["deployed"]


@pytest.mark.parametrize("moved", [False, True])
def test_evaluation_leaves_out_the_patients_that_shaped_the_run(evaluate, trained, quick, tmp_path, moved):
    folder = shutil.copytree(quick["dataset_dir"], tmp_path / "copy") if moved else quick["dataset_dir"]
    found = evaluate(dataset_dir=folder, labels=quick["labels"])
    assert set(found["image"]) == set(table(trained).query("split == 'test'")["image"])


def test_a_new_cohort_is_judged_at_the_frozen_threshold(evaluate, trained, tmp_path):
    labels = write_phantoms(tmp_path / "new", patients=20, seed=1)
    found = evaluate(dataset_dir=tmp_path / "new", labels=labels)
    assert len(found) == len(pd.read_csv(labels))
    assert found["decision"].tolist() == (found["score"] >= stored(trained, "operating_point")["threshold"]).tolist()


def test_inference_reproduces_the_runs_scores(trained, quick, tmp_path):
    run(
        "inference",
        run_dir=trained,
        dataset_dir=quick["dataset_dir"],
        first_pass=False,
        output_dir=tmp_path,
        batch_size=7,
    )
    assert len(table(tmp_path)) == len(table(trained, "splits"))
    assert_same_scores(table(tmp_path), trained)


@pytest.mark.parametrize("processes", [1, 2])
def test_inference_scores_what_it_can_and_lists_the_rest(trained, quick, tmp_path, processes):
    (folder := tmp_path / "new").mkdir()
    content = (quick["dataset_dir"] / "images/0000_0.dcm").read_bytes()
    (folder / "a_cut.dcm").write_bytes(content[:-500])
    (folder / "b_whole").write_bytes(content)
    (folder / "notes.txt").write_text("not an image")
    result = run_command(
        "inference", processes=processes, run_dir=trained, dataset_dir=folder, output_dir=tmp_path / "out"
    )
    assert result.returncode != 0
    assert "Not guaranteed" in result.stdout
    assert table(tmp_path / "out")["image"].tolist() == ["b_whole"]
    assert table(tmp_path / "out", "failures")["image"].tolist() == ["a_cut.dcm"]


def test_inference_follows_swapped_preprocessing(quick, tmp_path):
    load = {"_target_": "monai_reshape.transforms.LoadRadiograph", "size": "$@options.image_size"}
    chain = {"_target_": "monai.transforms.Compose", "transforms": [load, {"_target_": "monai.transforms.Flip"}]}
    run("train", **quick, output_dir=tmp_path / "run", preprocessing=chain)
    run(
        "inference",
        run_dir=tmp_path / "run",
        dataset_dir=quick["dataset_dir"],
        first_pass=False,
        output_dir=tmp_path / "out",
    )
    assert_same_scores(table(tmp_path / "out"), tmp_path / "run")


@pytest.mark.parametrize(
    "component", ["$print(1)", {"_target_": "builtins.print"}, {"_target_": "monai_reshape.networks.weights.Path"}]
)
def test_a_run_folder_cannot_run_code_unless_trusted(trained, quick, tmp_path, component):
    folder = shutil.copytree(trained, tmp_path / "run")
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["preprocessing"]["size"] = component
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(InputError, match="--trust_run"):
        run("inference", run_dir=folder, dataset_dir=quick["dataset_dir"], output_dir=tmp_path / "out")


def test_wrong_folders_and_options_are_named(trained, quick, tmp_path):
    options = {"run_dir": trained, "dataset_dir": quick["dataset_dir"], "output_dir": tmp_path / "out"}
    (tmp_path / "empty").mkdir()
    for wrong, message in [
        ({"run_dir": tmp_path}, "must be the output folder of a training run"),
        ({"run_dir": None}, "give --run_dir"),
        ({"image_size": 64}, "--image_size is not an option"),
        ({"output_dir": trained}, "never overwritten"),
        ({"dataset_dir": tmp_path / "empty"}, "no image"),
    ]:
        with pytest.raises(InputError, match=message):
            run("inference", **options | wrong)


def test_new_images_of_training_patients_are_left_out(evaluate, trained, quick, tmp_path):
    data = shutil.copytree(quick["dataset_dir"], tmp_path / "follow-up")
    for file in (data / "images").iterdir():
        dataset = pydicom.dcmread(file)
        dataset.PixelData = np.ascontiguousarray(dataset.pixel_array[:, ::-1]).tobytes()
        dataset.save_as(file)
    with pytest.raises(InputError, match="but other pixels"):
        evaluate(dataset_dir=data)
    found = evaluate(dataset_dir=data, labels=quick["labels"])
    assert set(found["image"]) == set(table(trained).query("split == 'test'")["image"])
    shutil.rmtree(tmp_path / "out")
    assert len(evaluate(dataset_dir=data, labels=quick["labels"], other_patients=True)) == len(table(trained, "splits"))


def test_a_filter_without_a_table_is_refused(evaluate):
    with pytest.raises(InputError, match="--where needs the label table"):
        evaluate(where="Sex=F")


def test_a_blank_image_gets_no_score_and_an_odd_name_does(trained, quick, tmp_path):
    (folder := tmp_path / "new").mkdir()
    Image.new("L", (64, 64), 90).save(folder / "blank.png")
    shutil.copy(quick["dataset_dir"] / "images/0000_0.dcm", folder / os.fsdecode(b"M\xfcller.dcm"))
    with pytest.raises(InputError, match=r"blank\.png: it is blank"):
        run("inference", run_dir=trained, dataset_dir=folder, output_dir=tmp_path / "out")
    assert table(tmp_path / "out")["image"].str.endswith("ller.dcm").tolist() == [True]
