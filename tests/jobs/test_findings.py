"""Several findings, a rule-out threshold and probabilities, through every job."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_reshape import jobs
from monai_reshape.data import synthetic_table, write_mammogram_phantoms
from monai_reshape.errors import InputError
from monai_reshape.exports.onnx_file import onnx_scores
from monai_reshape.runs import RunFolder
from tests.faults.jobs import Job
from tests.jobs.conftest import run, stored, table

FINDINGS = ["Opacity", "Odd", "Rare"]


@pytest.fixture(scope="module")
def options(quick, tmp_path_factory):
    """`Odd` is uncertain in every seventh image, and one patient has `Rare`."""
    labels = pd.read_csv(quick["labels"])
    number = labels["image"].str[-10:-6].astype(int)
    odd = (number % 2).mask(labels.index % 7 == 0, -1)
    columns = {"Opacity": (labels["finding"] == "Opacity").astype(int), "Odd": odd, "Rare": (number == 3).astype(int)}
    labels[["image"]].assign(**columns, fold="A").to_csv(
        path := tmp_path_factory.mktemp("table") / "l.csv", index=False
    )
    own = {"labels": path, "findings": FINDINGS, "uncertain": "mask", "epochs": 1, "image_size": 32, "sensitivity": 0.8}
    return {name: value for name, value in quick.items() if name != "target"} | own | {"split_column": "none"}


@pytest.fixture(scope="module")
def several(options, tmp_path_factory):
    return jobs.train(**options, output_dir=tmp_path_factory.mktemp("runs") / "several").path


def assert_same_scores(found, expected):
    found, expected = (rows.set_index(["image", "finding"])["score"] for rows in (found, expected))
    assert found[expected.index].tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_each_finding_has_its_rows_its_thresholds_and_its_figures(several, options):
    predictions, truth = table(several), pd.read_csv(options["labels"], index_col="image")
    points, metrics = (stored(several, name)["findings"] for name in ("operating_point", "metrics"))
    assert predictions["finding"].tolist() == FINDINGS * predictions["image"].nunique()
    for name in FINDINGS[:2]:
        rows, point = predictions[predictions["finding"] == name], points[name]
        assert rows["label"].fillna(-1).tolist() == truth.loc[rows["image"], name].tolist()
        assert rows["decision"].tolist() == (rows["score"] >= point["threshold"]).tolist()
        assert rows["ruled_out"].tolist() == (rows["score"] < point["rule_out"]["threshold"]).tolist()
        assert rows.sort_values("score")["probability"].is_monotonic_increasing
        test = rows.query("split == 'test'").dropna(subset="label")
        assert metrics[name]["auc"]["value"] == pytest.approx(roc_auc_score(test["label"], test["score"]))
    assert points["Rare"] is None and "Too rare" in metrics["Rare"]["reason"]
    assert predictions.query("finding == 'Rare'")["decision"].isna().all()


def test_tensorboard_gets_the_options_with_the_test_figures(several):
    events = EventAccumulator(str(several / "tensorboard")).Reload()
    aucs = [each["auc"]["value"] for each in stored(several, "metrics")["findings"].values() if "auc" in each]
    assert events.Scalars("test/auc")[0].value == pytest.approx(np.mean(aucs))
    assert b"test_resnet" in b"".join(events.PluginTagToContent("hparams").values())


def test_they_hold_through_evaluation_inference_audit_and_export(several, options, tmp_path):
    using, expected = {"run_dir": several, "cache_dir": options["cache_dir"]}, table(several)
    jobs.evaluate(**using, lean=True, output_dir=tmp_path / "judged")
    assert_same_scores(table(tmp_path / "judged"), expected)
    jobs.audit(**using, pictures=1, output_dir=tmp_path / "audit")
    assert "Opacity, Odd" in set(table(tmp_path / "audit", "review")["label"])
    export = jobs.export(**using, output_dir=tmp_path / "export")
    jobs.infer(export, dataset_dir=options["dataset_dir"], saliency=True, output_dir=tmp_path / "scored")
    assert_same_scores(table(tmp_path / "scored"), expected)
    first = expected.head(3)
    assert len(list((tmp_path / "scored/saliency").glob(f"{first['image'][0]}.*.nii.gz"))) == 3
    image = torch.as_tensor(RunFolder(several).preprocessing()(options["dataset_dir"] / first["image"][0]))
    by_onnx = onnx_scores(export / "models/model.onnx", image.expand(2, 1, 32, 32).contiguous())
    assert by_onnx[0].tolist() == pytest.approx(first["score"].tolist(), abs=1e-4)


def test_folds_of_several_findings_train_on_two_ranks(options, tmp_path):
    typed = options | {"findings": "[Opacity,Odd]", "cross_fit": 2, "lean": True}
    Job("train", launch=["--standalone", "--nproc_per_node=2"], **typed, output_dir=tmp_path / "run").succeeds()
    jobs.infer(
        run_dir=tmp_path / "run", dataset_dir=options["dataset_dir"], first_pass=False, output_dir=tmp_path / "scored"
    )
    assert_same_scores(table(tmp_path / "scored"), table(tmp_path / "run").query("split == 'test'"))


def test_each_breast_gets_a_decision_for_each_finding(options, tmp_path):
    data = {"dataset_dir": tmp_path / "data", "labels": write_mammogram_phantoms(tmp_path / "data", patients=40)}
    small = {name: options[name] for name in ("backbone", "weights", "image_size", "epochs", "cross_fit", "cache_dir")}
    jobs.train("mammo", **data, **small, findings="[Malignant,Benign]", lean=True, output_dir=tmp_path / "run")
    breasts, views = table(tmp_path / "run", "breasts"), table(tmp_path / "run")
    means = views.groupby(["breast", "finding"])["image_score"].mean()
    assert breasts.set_index(["breast", "finding"])["score"].to_dict() == pytest.approx(means.to_dict())


def test_a_table_of_numbers_has_findings_too(tmp_path):
    rows = synthetic_table(3000)
    rows.assign(High=(rows["x8"] + rows.pop("x9") > 1.5).astype(int)).to_csv(tmp_path / "rows.csv", index=False)
    options = {"labels": tmp_path / "rows.csv", "findings": ["Event", "High"], "epochs": 6, "prevalence": 0.01}
    made = jobs.train("tabular", **options, output_dir=tmp_path / "run")
    assert "High" not in made.record.columns
    assert all(each["auc"]["value"] > 0.7 for each in stored(made.path, "metrics")["findings"].values())
    assert all(point.probability.prevalence == 0.01 for point in made.operating_points.values())


def test_a_study_compares_its_variants_for_each_finding(tmp_path):
    rows = synthetic_table(1500)
    rows.assign(High=(rows.pop("x9") + rows["x8"] > 1).astype(int)).to_csv(tmp_path / "rows.csv", index=False)
    variants = {"plain": {"loss": "cross_entropy"}, "reshaped": {"loss": "auc_reshaping"}}
    options = {"labels": tmp_path / "rows.csv", "findings": ["Event", "High"], "epochs": 1, "partitions": 2}
    run("tabular/study", **options, variants=variants, output_dir=tmp_path / "study")
    pages = {page.parent.name: page.read_text() for page in (tmp_path / "study").rglob("report.html")}
    assert all("reshaped" in pages[name] for name in options["findings"])


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"findings": ["Opacity", "Od"]}, "Odd"),
        ({"target": "Odd"}, "leave out --target"),
        ({"sensitivity": 98}, "0.98"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(options, tmp_path, wrong, message):
    with pytest.raises(InputError, match=message):
        jobs.train(**options | wrong, output_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
