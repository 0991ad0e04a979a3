"""Runs that a release stored open in this version. If one fails here, write a migration; never change an archive."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

from monai_reshape.workflows import RunFolder
from tests.stored_runs.make import OPTIONS, train
from tests.workflows.conftest import run, stored, table

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def folder(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_same_scores(found, expected):
    scores = [rows.set_index("image")["score"] for rows in (found, expected)]
    assert scores[1].std() > 1e-3
    pd.testing.assert_series_equal(scores[0][scores[1].index], scores[1], atol=1e-5, rtol=0)


def test_there_is_a_stored_run():
    assert ARCHIVES


@pytest.mark.parametrize("bundle", OPTIONS)
def test_inference_gives_the_stored_scores_and_threshold(folder, bundle):
    data = {"dataset_dir": folder / "images"} if bundle == "cxr" else {"labels": folder / "tabular.csv"}
    run(f"{bundle}/inference", run_dir=folder / bundle, output_dir=folder / "scored", **data)
    assert_same_scores(table(folder / "scored"), table(folder / bundle))
    assert (
        RunFolder(folder / bundle).operating_point.threshold == stored(folder / bundle, "operating_point")["threshold"]
    )
    assert ("unusual" in table(folder / "scored")) == (bundle == "cxr")


def test_evaluation_and_the_audit_read_the_stored_splits(folder):
    options = {"run_dir": folder / "cxr", "dataset_dir": folder / "images", "cache_dir": folder / "cache"}
    run("evaluate", **options)
    before, after = (stored(each, "metrics") for each in (folder / "cxr", folder / "cxr/evaluation"))
    assert after["auc"]["value"] == pytest.approx(before["auc"]["value"])
    run("audit", **options, output_dir=folder / "audit")
    assert len(table(folder / "audit", "review")) == len(table(folder / "cxr", "splits"))


@pytest.mark.parametrize("bundle", OPTIONS)
def test_the_checkpoint_resumes(folder, bundle, capsys):
    expected = table(folder / bundle)
    for name in ("report.html", "predictions.csv", "model.pt"):
        (folder / bundle / name).unlink()
    train(bundle, folder, resume=True)
    assert "Resuming after epoch 2" in capsys.readouterr().out
    assert_same_scores(table(folder / bundle), expected)
