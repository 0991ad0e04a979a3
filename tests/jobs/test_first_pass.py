"""Quick arithmetic for most images, and the decisions of float32 for all."""

import re
import shutil
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import monai_reshape
from monai_reshape import jobs
from monai_reshape.cli import main
from monai_reshape.deployment.first_pass import FirstPass
from monai_reshape.deployment.onnx_runtime import FIRST_PASS_ONNX
from monai_reshape.exports import onnx_file
from monai_reshape.networks import RadiographClassifier
from monai_reshape.tasks import Findings
from tests.jobs.conftest import table

POINTS = {
    "with a rule-out threshold": SimpleNamespace(threshold=expit(1.5), rule_out=SimpleNamespace(threshold=expit(-1))),
    "without": SimpleNamespace(threshold=expit(2), rule_out=None),
    "too rare": None,
}


def calls(scores):
    return scores[:, [0, 0, 1]] >= expit([1.5, -1, 2])


def both_passes(quick, exact, batch_size):
    first, final = FirstPass(POINTS), exact.copy()
    for batch in np.split(np.arange(len(exact)), range(batch_size, len(exact), batch_size)):
        if first.is_accurate:
            again = first.doubtful(quick[batch])
            first.compare(quick[batch[again]], exact[batch[again]])
            final[batch[~again]] = quick[batch[~again]]
    return first, final


@given(st.integers(0, 1000), st.integers(4, 200), st.floats(0.01, 0.03), st.floats(-1, 1))
def test_the_decisions_are_those_of_the_exact_scores(seed, batch_size, error, bias):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(3000, 3))
    exact, quick = expit(logits), expit(logits + error * (random.standard_t(10, logits.shape) + bias))
    quick[random.integers(3000), 1] = np.nan
    first, final = both_passes(quick, exact, batch_size)
    assert (calls(quick) != calls(exact)).any() and (calls(final) == calls(exact)).all()
    assert first.settled > 1200 and np.isfinite(final).all()


def test_confident_first_images_still_show_the_error():
    random = np.random.default_rng(0)
    logits = np.vstack([random.normal(22, 1, (16, 3)), random.normal(size=(3000, 3))])
    exact, quick = expit(logits), expit(logits + random.normal(0, 0.02, logits.shape))
    assert (calls(both_passes(quick, exact, 16)[1]) == calls(exact)).all()


def test_a_first_pass_that_would_blur_the_ranking_is_given_up():
    random = np.random.default_rng(0)
    logits = random.normal(-8, size=(500, 3))  # far from every threshold
    first, final = both_passes(expit(logits + random.normal(0, 0.3, logits.shape)), expit(logits), 8)
    assert not first.is_accurate and np.array_equal(final, expit(logits)) and not first.summary("int8")


@pytest.fixture(scope="module")
def trained(quick, tmp_path_factory):
    """A run whose scores spread well beyond the error of int8."""
    options = quick | {"epochs": 10, "lr": 0.01, "tta": "flip"}
    return jobs.train(**options, output_dir=tmp_path_factory.mktemp("run")).path


@pytest.fixture(scope="module")
def exact(trained, quick):
    return monai_reshape.load(trained, first_pass=False).predict(quick["dataset_dir"])


def assert_settled_some(found, exact, printed):
    settled = int(re.search(r"(\d+) images lay far", printed)[1])
    assert 0 < ((found["score"] - exact["score"]).abs() > 1e-6).sum() <= settled
    assert found["decision"].tolist() == exact["decision"].tolist()
    assert found["score"].corr(exact["score"]) > 0.99


@mock.patch("monai_reshape.runs.first_pass.training_dtype", lambda _: torch.bfloat16)  # on any processor
def test_the_job_and_the_call_use_bfloat16(trained, quick, exact, tmp_path, capsys):
    jobs.infer(run_dir=trained, dataset_dir=quick["dataset_dir"], output_dir=tmp_path)
    printed = capsys.readouterr().out
    assert_settled_some(table(tmp_path), exact, printed)
    assert_settled_some(monai_reshape.load(trained).predict(quick["dataset_dir"]), exact, printed)
    assert "drifted" not in printed  # these are the run's own images
    np.testing.assert_allclose(table(tmp_path)["response"], exact["response"], rtol=0.1)


def test_the_command_uses_int8_while_that_is_accurate(trained, quick, exact, tmp_path, capsys):
    export = jobs.export(run_dir=trained, output_dir=tmp_path / "export")

    def predict(folder, name, *options):
        assert not main(["predict", str(folder), str(quick["dataset_dir"]), "-o", str(tmp_path / name), *options])
        return table(tmp_path / name)

    assert_settled_some(predict(export, "default"), exact, capsys.readouterr().out)
    np.testing.assert_allclose(predict(export, "without", "--no-first-pass")["score"], exact["score"], atol=1e-6)

    model = onnx.load(file := shutil.copytree(export, tmp_path / "spoilt") / FIRST_PASS_ONNX)
    (head,) = (node for node in model.graph.node if node.op_type == "Gemm")
    head.attribute.remove(next(each for each in head.attribute if each.name == "alpha"))
    head.attribute.append(onnx.helper.make_attribute("alpha", 1.5))
    onnx.save(model, file)
    np.testing.assert_allclose(predict(tmp_path / "spoilt", "given up")["score"], exact["score"], atol=1e-6)


@pytest.mark.parametrize(("backbone", "is_kept"), [("resnet10t", True), ("test_vit", False)])
def test_int8_is_for_convolutions_and_leaves_the_logits_free(backbone, is_kept, tmp_path):
    source, path, task = tmp_path / "model.onnx", tmp_path / "int8.onnx", Findings(unit="image", findings=["a", "b"])
    onnx_file.write_onnx(source, RadiographClassifier(backbone, 32, 2).eval(), task, "image", (1, 32, 32), {})
    onnx_file.write_first_pass(path, source, torch.rand(2, 1, 32, 32))
    assert path.exists() == is_kept
    if is_kept:
        kinds = [node.op_type for node in onnx.load(path).graph.node]
        assert "BatchNormalization" not in kinds and "QuantizeLinear" not in kinds[kinds.index("Gemm") :]
