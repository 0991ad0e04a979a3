import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

from monai_reshape.data import write_mammogram_phantoms
from monai_reshape.errors import InputError
from monai_reshape.handlers import ResumeHandler
from monai_reshape.radiographs import read_radiograph
from monai_reshape.reports import evaluate_detection
from monai_reshape.saliency.map_files import write_nifti
from monai_reshape.stats.detection import bootstrap_dice
from monai_reshape.tasks import Classes, Target
from tests.jobs.conftest import events, run, run_command, same_weights, stored, table

TRAIN, EVALUATE, INFERENCE = (f"mammo_localization/{name}" for name in ("train", "evaluate", "inference"))
SHAPE = (256, 192)


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("breasts")
    return {
        "dataset_dir": folder,
        "labels": write_mammogram_phantoms(folder, patients=50),
        "lesions": folder / "lesions.csv",
        "cache_dir": tmp_path_factory.mktemp("cache"),
        "target": "Malignant",
        "benign": "Benign",
        "backbone": "test_resnet",
        "weights": "random",
        "image_size": "192x128",
        "patches": 2,
        "epochs": 6,
        "batch_size": 8,
        "lr": 3e-3,
        "device": "cpu",
    }


@pytest.fixture(scope="module")
def located(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    run(TRAIN, **options, output_dir=folder)
    return folder


@pytest.fixture(scope="module")
def circles(options, located):
    """The malignant lesions of the test images."""
    test = table(located).query("split == 'test'")
    return pd.read_csv(options["lesions"]).query("finding == 'Malignant'").merge(test["image"])


def disc(circle):
    down, across = np.indices(SHAPE) + 0.5
    return np.hypot(across - circle.x, down - circle.y) < circle.radius


def evaluate(located, options, folder, **given):
    run(EVALUATE, run_dir=located, cache_dir=options["cache_dir"], output_dir=folder, device="cpu", **given)
    return stored(folder, "metrics")["localization"]["target"]


def test_the_highest_mark_is_at_the_planted_lesion(located, circles):
    best = table(located, "marks").query("finding == 'Malignant'").drop_duplicates("image")
    pairs = circles.merge(best, on="image", suffixes=("", "_mark"))
    near = np.hypot(pairs.x - pairs.x_mark, pairs.y - pairs.y_mark) < 2 * pairs.radius  # a tenth of the breast
    assert near.sum() >= 0.75 * len(circles) > 0


def test_the_figures_follow_from_the_tables(located, options):
    test, metrics = table(located).query("split == 'test'"), stored(located, "metrics")
    for role, finding in [("target", "Malignant"), ("benign", "Benign")]:
        again = evaluate_detection(located / "marks.csv", options["lesions"], test["image"], findings=finding)
        assert again["curve"] == metrics["localization"][role]["froc"]["curve"]
    breasts = test.merge(pd.read_csv(options["labels"])).drop_duplicates("breast")
    expected = roc_auc_score(breasts["finding"] == "Benign", breasts["probability of benign"])
    assert metrics["benign"]["auc"]["value"] == pytest.approx(expected)


def test_overlays_are_in_the_report_and_in_tensorboard(located, options):
    page = (located / "report.html").read_text()
    assert all(part in page for part in ['id="dice"', 'id="froc"', 'alt="Saliency over image'])
    assert len(events(located).Images("validation/saliency")) == options["epochs"]


def test_dice_follows_from_the_nifti_files_of_inference(located, options, circles, tmp_path):
    circles[["image"]].to_csv(tmp_path / "list.csv", index=False)
    out = tmp_path / "out"
    run(INFERENCE, run_dir=located, dataset_dir=options["dataset_dir"], labels=tmp_path / "list.csv", output_dir=out)
    results, soft, hard = stored(located, "metrics")["localization"]["target"], [], []
    for circle in circles.itertuples():
        saliency, mask = nibabel.load(out / f"saliency/{circle.image}.nii.gz").get_fdata().T, disc(circle)
        for values, found in [(soft, saliency), (hard, saliency >= results["dice_threshold"])]:
            values.append(2 * found[mask].sum() / (found.sum() + mask.sum()))
        assert Image.open(out / f"overlays/{circle.image}.png").size == SHAPE[::-1]
        assert (out / f"saliency/{circle.image}.benign.nii.gz").exists()
    expected = [results[name]["value"] for name in ("soft_dice", "dice")]
    assert [np.mean(soft), np.mean(hard)] == pytest.approx(expected, abs=1e-3)
    own = table(located, "marks").merge(circles["image"])
    pd.testing.assert_frame_equal(table(out, "marks").groupby("image").first(), own.groupby("image").first(), atol=1e-4)


def test_a_saved_map_is_read_back_as_its_image_would_be(tmp_path):
    values = np.linspace(0, 1, 12).reshape(3, 4)
    write_nifti(tmp_path / "map.nii.gz", values, (0.25, 0.5))
    again = read_radiograph(tmp_path / "map.nii.gz")
    np.testing.assert_allclose(again.pixels, values, atol=1e-4)
    assert again.spacing == (0.25, 0.5)


def test_masks_give_the_dice_of_their_circles(located, options, tmp_path):
    (tmp_path / "masks").mkdir()
    for circle in pd.read_csv(options["lesions"]).itertuples():
        Image.fromarray(disc(circle).astype(np.uint8)).save(tmp_path / f"masks/{circle.image[7:-4]}.png")
    results = evaluate(located, options, tmp_path / "out", lesions=tmp_path / "masks")
    own = stored(located, "metrics")["localization"]["target"]
    assert results["dice"] == pytest.approx(own["dice"], abs=1e-3)
    assert results["froc"]["lesions_found"] == pytest.approx(own["froc"]["lesions_found"], abs=1)


def test_occult_and_missing_outlines_are_left_out_and_counted(located, options, circles, tmp_path):
    lesions = pd.read_csv(options["lesions"])
    lesions["occult"] = np.where(lesions["image"] == circles["image"][0], "yes", "")
    lesions[lesions["image"] != circles["image"][1]].to_csv(tmp_path / "fewer.csv", index=False)
    results = evaluate(located, options, tmp_path / "out", lesions=tmp_path / "fewer.csv")
    assert (results["outlined_images"], results["images_left_out"]) == (len(circles) - 2, 2)
    assert results["occult_lesions"] == 1
    assert results["froc"]["images"] == len(table(located).query("split == 'test'")) - 2


def test_a_new_cohort_gets_the_runs_dice_threshold(located, options, tmp_path):
    labels = write_mammogram_phantoms(tmp_path / "new", patients=6, seed=1)
    pd.read_csv(labels).replace({"Benign": "Normal"}).to_csv(labels, index=False)
    new = {"dataset_dir": labels.parent, "labels": labels, "lesions": labels.with_name("lesions.csv")}
    results = evaluate(located, options, tmp_path / "out", **new)
    assert results["dice_threshold"] == stored(located, "metrics")["localization"]["target"]["dice_threshold"]
    assert results["dice"]["value"] > 0.2
    assert "benign" not in stored(tmp_path / "out", "metrics")


def test_two_ranks_train_and_then_judge_as_one_does(options, tmp_path):
    done = run_command(TRAIN, processes=2, **options | {"epochs": 1}, output_dir=tmp_path / "two")
    assert done.returncode == 0, done.stderr
    alone = evaluate(tmp_path / "two", options, tmp_path / "one")
    together = stored(tmp_path / "two", "metrics")["localization"]["target"]
    assert alone["soft_dice"] == pytest.approx(together["soft_dice"], rel=1e-3)
    assert alone["froc"]["images"] == together["froc"]["images"]


def test_a_run_resumed_without_lesions_ends_with_the_same_weights(options, located, tmp_path, monkeypatch):
    save = ResumeHandler._save

    def save_and_die(self, engine):
        save(self, engine)
        if engine.state.epoch == 2:
            raise KeyboardInterrupt

    without = options | {"lesions": None, "output_dir": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ResumeHandler, "_save", save_and_die)
        run(TRAIN, **without)
    run(TRAIN, **without, resume=True)
    assert same_weights(tmp_path, located)
    assert 'id="overlays"' in (tmp_path / "report.html").read_text()


def test_the_papers_settings_run(options, tmp_path):
    smaller = {"epochs": 1, "cell_size": 16, "patch_size": 32, "benign": None}
    run(f"{TRAIN}+paper", **options | smaller, output_dir=tmp_path)
    assert list(stored(tmp_path, "metrics")["localization"]) == ["target"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"lesion_target": "Malignent"}, "did you mean 'Malignant'"),
        ({"lesion_target": "Benign"}, "no lesion of --lesions lies on an image with Malignant"),
        ({"benign": "malignant"}, "both --target and --benign"),
        ({"benign": "Cyst"}, "--benign: "),
        ({"positive": "absent"}, "use the mammo bundle"),
        ({"lesions": "doubled"}, "lies outside its image"),
    ],
)
def test_faults_are_refused_before_anything_is_written(given, message, options, tmp_path):
    if "lesions" in given:
        given = {"lesions": tmp_path / "doubled.csv"}
        pd.read_csv(options["lesions"]).eval("y = 4 * y").to_csv(given["lesions"], index=False)
    with pytest.raises(InputError, match=message):
        run(TRAIN, **options | given, output_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.fixture
def lungs(quick, tmp_path):
    positives = pd.read_csv(quick["labels"]).query("finding == 'Opacity'")
    positives.assign(xmin=16, ymin=20, xmax=112, ymax=110).to_csv(tmp_path / "boxes.csv", index=False)
    return tmp_path / "boxes.csv"


def test_a_chest_run_gets_froc_from_activation_maps(trained, quick, lungs, tmp_path):
    run("evaluate", run_dir=trained, lesions=lungs, cache_dir=quick["cache_dir"], output_dir=tmp_path / "out")
    test = table(tmp_path / "out").query("split == 'test'")
    again = evaluate_detection(tmp_path / "out/marks.csv", lungs, test["image"])
    assert again["curve"] == stored(tmp_path / "out", "metrics")["localization"]["target"]["froc"]["curve"]
    np.testing.assert_allclose(table(tmp_path / "out")["score"], table(trained)["score"], atol=1e-5)


def test_a_chest_run_writes_maps_only_when_asked(trained, quick, tmp_path):
    (tmp_path / "new").mkdir()
    shutil.copy(quick["dataset_dir"] / "images/0000_0.dcm", tmp_path / "new")
    for asked in (None, True):
        run(
            "inference", run_dir=trained, dataset_dir=tmp_path / "new", output_dir=tmp_path / str(asked), saliency=asked
        )
        assert (tmp_path / f"{asked}/saliency/0000_0.dcm.nii.gz").exists() == bool(asked)


def test_a_network_without_maps_is_refused_before_training(quick, lungs, tmp_path):
    stock = {"_target_": "Regressor", "in_shape": [1, 48, 48], "out_shape": [1], "channels": [2], "strides": [2]}
    options = {name: value for name, value in quick.items() if name != "backbone"}
    with pytest.raises(InputError, match="gives no maps"):
        run("train", **options, network_def=stock, lesions=lungs, output_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_map_shows_the_finding_whichever_class_is_positive():
    maps = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    assert torch.equal(Target(target=["a"], positive="absent", unit="image").finding_maps(maps[:, :1]), -maps[:, :1])
    together = Classes(target=["b", "c"], classes=["a", "b", "c"], unit="image").finding_maps(maps)
    torch.testing.assert_close(together.sigmoid(), maps.softmax(1)[:, 1:].sum(1, keepdim=True))


def test_the_dice_interval_counts_patients_not_images():
    values = np.random.default_rng(0).random(200)
    found = bootstrap_dice(np.repeat(values, 4), np.repeat(np.arange(200), 4))
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 200**0.5, rel=0.1)
