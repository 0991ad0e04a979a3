"""``--train_on_lesions``, on noise with a bright square on the left and a dark one on the right of positive images."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from monai_reshape import jobs
from monai_reshape.data import write_mammogram_phantoms
from monai_reshape.data.decoding import read_batch
from monai_reshape.errors import InputError
from monai_reshape.handlers import ResumeHandler
from monai_reshape.runs import RunFolder
from monai_reshape.training import TrainingOutlines
from tests.jobs.conftest import run, same_weights, table

SIDE = 16


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """Both squares predict both labels, so only the outlines, which two in three have, say which is which."""
    folder, random, rows, boxes = tmp_path_factory.mktemp("squares"), np.random.default_rng(0), [], []
    for number in range(60):
        pixels, name = random.integers(90, 160, (48, 64), np.uint8), f"{number}.png"
        for finding, level, left in [("Bright", 255, 0), ("Dark", 0, 32)] * (number % 2):
            x, y = left + random.integers(16), random.integers(32)
            pixels[y : y + SIDE, x : x + SIDE] = level
            boxes += [{"image": name, "finding": finding, "x": x, "y": y}] * bool(number % 3)
        Image.fromarray(pixels).save(folder / name)
        rows.append({"image": name, "patient": number, "Bright": number % 2, "Dark": number % 2})
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    pd.DataFrame(boxes).assign(width=SIDE, height=SIDE).to_csv(folder / "boxes.csv", index=False)
    return {
        "dataset_dir": folder,
        "labels": folder / "labels.csv",
        "lesions": folder / "boxes.csv",
        "backbone": "test_resnet",
        "weights": "random",
        "image_size": "48x64",
        "equalize": False,
        "batch_size": 8,
        "train_on_lesions": True,
        "cache_dir": tmp_path_factory.mktemp("cache"),
        "device": "cpu",
        "lean": True,
    }


@pytest.mark.parametrize("how", [{"frozen": True}, {"epochs": 6, "lr": 0.01}], ids=["frozen", "fine-tuned"])
def test_each_finding_is_found_by_folds_that_get_only_their_own_outlines(options, how, tmp_path, monkeypatch):
    given, call = {}, TrainingOutlines.__call__

    def watched(self, positions):
        masks = call(self, positions)
        given.setdefault(self, set()).update(np.array(positions)[masks.flatten(1).any(1).numpy()])
        return masks

    monkeypatch.setattr(TrainingOutlines, "__call__", watched)
    run("train", **options | how, findings=["Bright", "Dark"], cross_fit=2, test_fraction=0.4, output_dir=tmp_path)
    trained, test = RunFolder(tmp_path), table(tmp_path).query("split == 'test'")
    boxes = pd.read_csv(options["lesions"]).merge(test[["image", "finding"]])
    inputs = read_batch([options["dataset_dir"] / name for name in boxes["image"]], trained.preprocessing())
    maps = trained.network().saliency(inputs).maps[range(len(boxes)), (boxes["finding"] == "Dark").astype(int).tolist()]
    peaks = 8 * np.stack(np.unravel_index(maps.flatten(1).argmax(1).numpy(), maps.shape[1:]), 1) + 4 - boxes[["y", "x"]]
    assert len(boxes) > 8 and ((peaks >= 0) & (peaks <= SIDE)).all(axis=1).mean() > 0.8
    assert maps.amax((1, 2)).sigmoid().median() > 0.25 > maps.sigmoid().median()  # an overlay shows the lesion
    assert roc_auc_score(test["label"], test["score"]) > 0.9
    images = table(tmp_path, "images")
    outlined = images[images["image"].isin(pd.read_csv(options["lesions"])["image"])]
    assert list(given.values()) == [set(outlined.query(f"fold == {1 - fold}").index) for fold in range(2)]


def test_resuming_is_exact_and_minds_only_the_training_outlines(options, tmp_path, monkeypatch):
    options, save = options | {"target": "Dark", "epochs": 2, "cross_fit": "none"}, ResumeHandler._save

    def save_and_die(self, engine):
        save(self, engine)
        raise KeyboardInterrupt

    def moved(splits):
        boxes = pd.read_csv(options["lesions"]).merge(table(tmp_path / "whole", "splits"))
        boxes.loc[boxes["split"].isin(splits), ["x", "y"]] = 0
        boxes.to_csv(tmp_path / "moved.csv", index=False)
        return options | {"lesions": tmp_path / "moved.csv", "output_dir": tmp_path / "stopped"}

    run("train", **options, output_dir=tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ResumeHandler, "_save", save_and_die)
        run("train", **moved(["validation", "calibration", "test"]))
    with pytest.raises(InputError, match="outlines of the training patients have changed"):
        run("train", **moved(["train"]), resume=True)
    run("train", **moved([]), resume=True)
    assert same_weights(tmp_path / "whole", tmp_path / "stopped")


@pytest.mark.parametrize("how", [{"frozen": True}, {"epochs": 3, "lr": 0.01}], ids=["frozen", "fine-tuned"])
def test_labels_alone_raise_a_map_heads_peaks_on_positive_images(options, how, tmp_path):
    options = options | how | {"train_on_lesions": False, "lesions": None, "map_head": True, "cross_fit": "none"}
    run("train", **options, target="Dark", output_dir=tmp_path)
    trained, held_out = RunFolder(tmp_path), table(tmp_path)
    inputs = read_batch([options["dataset_dir"] / name for name in held_out["image"]], trained.preprocessing())
    assert roc_auc_score(held_out["label"], trained.network().saliency(inputs).maps.detach().amax((1, 2, 3))) > 0.9


def test_outlines_change_what_a_localising_network_learns(options, tmp_path):
    folder = tmp_path / "breasts"
    options = options | {"dataset_dir": folder, "labels": write_mammogram_phantoms(folder, patients=16)}
    options |= {"lesions": folder / "lesions.csv", "target": "Malignant", "benign": "Benign"}
    options |= {
        "global_network": "backbone",
        "image_size": "64x48",
        "patches": 1,
        "epochs": 1,
        "validation_fraction": 0.2,
        "calibration_fraction": 0.2,
    }
    for taught in (True, False):
        run("mammo_localization/train", **options | {"train_on_lesions": taught}, output_dir=tmp_path / str(taught))
    assert not same_weights(tmp_path / "True", tmp_path / "False")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"lesions": None}, "give --lesions: the outlines that --train_on_lesions learns from"),
        ({"positive": "absent"}, "leave out --classes and --positive absent"),
        ({"augmentation": {"_target_": "RandRotate90"}}, "must move the outlines with their images"),
        ({"network_def": {"_target_": "torch.nn.Identity"}}, "needs a RadiographClassifier with a map head"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(given, message, options, tmp_path):
    options = {name: value for name, value in options.items() if name != "backbone" or "network_def" not in given}
    with pytest.raises(InputError, match=message):
        run("train", **options | given, target="Dark", output_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_few_outlined_mammograms_get_a_frozen_backbone_unless_training_is_asked_for(tmp_path):
    options = {
        "dataset_dir": tmp_path,
        "labels": write_mammogram_phantoms(tmp_path, patients=20),
        "target": "Malignant",
    }
    options |= {"lesions": tmp_path / "lesions.csv", "train_on_lesions": True, "cache_dir": tmp_path / "cache"}
    options |= {"backbone": "test_resnet", "weights": "random", "image_size": 48, "cross_fit": "none", "lean": True}
    with (
        mock.patch("monai_reshape.jobs.training.finish", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        jobs.train("mammo", **options, output_dir=tmp_path / "few")
    resumed = jobs.train("mammo", **options, resume=True, output_dir=tmp_path / "few").record
    assert resumed.network_def["frozen"] and resumed.network_def["backbone"] == "test_resnet" and not resumed.optimizer
    assert not jobs.train("mammo", **options, epochs=1, output_dir=tmp_path / "tuned").record.network_def["frozen"]
