import shutil
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from scipy.special import expit, logit
from torch import nn

from monai_reshape.cli import main
from monai_reshape.errors import InputError
from monai_reshape.runs import RunFolder
from monai_reshape.runs.adaptation import entropy, minimize_entropy
from monai_reshape.runs.ensembles import joint_images
from tests.jobs.conftest import just_above, run, run_command, stored, table
from tests.jobs.test_trained_run import assert_same_scores


def scores(folder, column="score"):
    return table(folder).set_index("image")[column].sort_index()


def changed_copy(trained, folder, **config):
    shutil.copytree(trained, folder)
    (folder / "config.yaml").write_text(yaml.safe_dump(RunFolder(trained).config | config, sort_keys=False))
    return folder


def assert_threshold_is_set_on(expected, folder, trained):
    """These runs have too few patients for a guarantee, so it is the lowest that clears 95% of the negatives."""
    negatives = table(trained).query("label == 0 and split != 'test'")["image"]
    falling = expected[negatives].sort_values(ascending=False)
    assert stored(folder, "operating_point")["threshold"] == just_above(falling.iloc[len(falling) // 20])


@pytest.fixture(scope="module")
def plain(trained, tmp_path_factory):
    """The run, as one that was trained without test-time flips and so may be asked for them."""
    return changed_copy(trained, tmp_path_factory.mktemp("plain") / "run", tta="none")


@pytest.fixture
def job(plain, quick, tmp_path):
    def job(config, name="out", **options):
        shared = {"run_dir": plain, "dataset_dir": quick["dataset_dir"], "cache_dir": quick["cache_dir"]}
        run(config, **shared | options, output_dir=tmp_path / name)
        return tmp_path / name

    return job


def test_flips_get_their_own_threshold_which_serves_again_without_the_images(job, plain, quick, tmp_path):
    folder, names = RunFolder(plain), table(plain)["image"]
    images = torch.stack([folder.preprocessing()(quick["dataset_dir"] / name).as_tensor() for name in names])
    with torch.no_grad():
        logits = folder.bare_network()(torch.cat([images, images.flip(3)])).view(2, -1).mean(0)
    expected = pd.Series(expit(logits.numpy()), names).sort_index()
    flipped = job("evaluate", tta="flip")
    np.testing.assert_allclose(scores(flipped), expected, atol=1e-4)
    assert_threshold_is_set_on(scores(flipped), flipped, plain)

    away = changed_copy(plain, tmp_path / "away", dataset_dir=str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"--run_images.*--operating_point"):
        job("inference", "new", run_dir=away, tta="flip")
    with pytest.raises(InputError, match="set for other runs"):
        job("inference", "new", run_dir=away, operating_point=flipped)
    again = job("inference", "new", run_dir=away, tta="flip", operating_point=flipped, first_pass=False)
    assert stored(again, "operating_point") == stored(flipped, "operating_point")
    assert_same_scores(table(again), flipped)


def test_a_lean_evaluation_writes_only_the_decisions(job, trained):
    folder = job("evaluate", run_dir=trained, lean=True)
    assert {file.name for file in folder.glob("[!.]*")} == {"operating_point.json", "predictions.csv"}
    assert_same_scores(table(folder), trained)


def test_a_run_that_stored_flips_keeps_them_and_its_threshold(job, quick, tmp_path):
    run("train", **quick | {"epochs": 1}, tta="flip", lean=True, output_dir=(flipping := tmp_path / "run"))
    default = job("inference", run_dir=flipping, first_pass=False)
    assert_same_scores(table(default), flipping)
    assert stored(default, "operating_point") == stored(flipping, "operating_point")
    unflipped = job("evaluate", "unflipped", run_dir=flipping, tta="none", lean=True)
    assert not np.allclose(scores(unflipped), scores(flipping), atol=1e-5)
    assert_threshold_is_set_on(scores(unflipped), unflipped, flipping)


def test_an_ensemble_averages_logits_and_sets_its_threshold_on_them(job, trained, quick, tmp_path):
    run("train", **quick | {"epochs": 1}, seed=1, split_seed=0, output_dir=tmp_path / "second")
    joint = job("evaluate", run_dir=f"[{trained},{tmp_path / 'second'}]")
    expected = expit((logit(scores(trained)) + logit(scores(tmp_path / "second"))) / 2)
    np.testing.assert_allclose(scores(joint), expected, atol=1e-5)
    assert_threshold_is_set_on(expected, joint, trained)
    assert stored(joint, "metrics")["runs"] == 2


def with_splits(trained, folder, splits):
    shutil.copytree(trained, folder)
    images = table(trained, "splits")
    images.assign(split=images["split"].replace(splits)).to_csv(folder / "splits.csv", index=False)
    return folder


def test_an_ensemble_holds_out_only_what_every_run_did(job, trained, tmp_path):
    swapped = with_splits(trained, tmp_path / "swapped", {"validation": "test", "test": "calibration"})
    joint = joint_images([RunFolder(trained), RunFolder(swapped)])["split"]
    assert joint.tolist() == table(trained, "splits")["split"].replace({"test": "calibration"}).tolist()
    with pytest.raises(InputError, match="share no test patients"):
        job("evaluate", run_dir=[str(trained), str(swapped)])
    fold = with_splits(trained, tmp_path / "fold", {"train": "calibration", "calibration": "train"})
    with pytest.raises(InputError, match="whom none of them trained on"):
        job("inference", run_dir=[str(trained), str(fold)])


def test_runs_that_form_no_ensemble_are_refused(job, trained, tmp_path):
    other_data, task = changed_copy(trained, tmp_path / "data"), RunFolder(trained).config["prediction_task"]
    table(trained, "images").assign(fingerprint="0").to_csv(other_data / "images.csv", index=False)
    for other, message in [
        (trained, "twice"),
        (
            changed_copy(trained, tmp_path / "target", prediction_task=task | {"positive": "absent"}),
            "differ in their target",
        ),
        (changed_copy(trained, tmp_path / "kind", bundle="tabular"), "tabular bundle"),
        (other_data, "differ in their images"),
    ]:
        with pytest.raises(InputError, match=message):
            job("inference", run_dir=[str(trained), str(other)])
    assert not (tmp_path / "out").exists()


def test_adaptation_lowers_entropy_through_the_normalisation_layers_alone():
    torch.manual_seed(0)
    before = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 1))
    after, rows = deepcopy(before), 3 + torch.randn(2, 64, 4)
    minimize_entropy(after, rows.__getitem__, 2)
    rows = rows.flatten(0, 1)
    moved = {name for name, value in after.named_parameters() if not torch.equal(value, before.get_parameter(name))}
    assert moved == {"1.weight", "1.bias"}
    torch.testing.assert_close(after[1].running_mean, after[0](rows).mean(0))
    before[1].running_mean, before[1].running_var = after[1].running_mean, after[1].running_var
    assert entropy(after(rows)) < entropy(before.eval()(rows))
    torch.testing.assert_close(entropy(after(rows)), torch.distributions.Bernoulli(logits=after(rows)).entropy().mean())


@pytest.fixture(scope="module")
def roomy(quick, tmp_path_factory):
    """A run with enough held-out images to adapt to, and for a guarantee."""
    folder = tmp_path_factory.mktemp("roomy") / "run"
    fractions = {"calibration_fraction": 0.3, "test_fraction": 0.3, "specificity": 0.7}
    run("train", **quick | {"epochs": 1}, **fractions, output_dir=folder)
    return folder


def test_adapted_scores_depend_on_neither_names_nor_ranks_nor_batches(job, roomy, quick, tmp_path):
    judged = job("evaluate", run_dir=roomy, adapt="entropy")
    names = scores(judged).index
    assert not np.allclose(scores(judged), scores(roomy)[names], atol=1e-3)
    (folder := tmp_path / "renamed").mkdir()
    for number, name in enumerate(names[::-1]):
        shutil.copy(quick["dataset_dir"] / name, folder / f"{number:03}")
    options = {"run_dir": roomy, "dataset_dir": folder, "cache_dir": quick["cache_dir"]}
    result = run_command(
        "inference", processes=2, **options, adapt="entropy", batch_size=5, output_dir=tmp_path / "two"
    )
    assert "each score depends on the others" in result.stdout, result.stderr
    np.testing.assert_allclose(scores(tmp_path / "two")[::-1], scores(judged), atol=1e-5)
    point = stored(tmp_path / "two", "operating_point")
    assert point["threshold"] == pytest.approx(stored(judged, "operating_point")["threshold"], abs=1e-5)
    assert stored(roomy, "operating_point")["guaranteed"] and not point["guaranteed"]
    unadapted = job("inference", "unadapted", **options, first_pass=False)
    np.testing.assert_allclose(scores(tmp_path / "two", "response"), scores(unadapted, "response"), rtol=1e-3)
    assert main(["report", str(judged), "--output", str(tmp_path / "again.html")]) == 0
    assert "each score depends on the others" in (tmp_path / "again.html").read_text()


def test_a_few_images_are_not_adapted_to(job, roomy, quick, tmp_path):
    (folder := tmp_path / "copies").mkdir()
    for number in range(40):
        shutil.copy(quick["dataset_dir"] / "images/0000_0.dcm", folder / str(number))
    with pytest.raises(InputError, match="32 different images or more, and there are 1 "):
        job("inference", run_dir=roomy, dataset_dir=folder, adapt="entropy")
