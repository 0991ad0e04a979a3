"""From a run to the reading room: one call, scope, studies, resuming and the command."""

import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

import monai_reshape
from monai_reshape import jobs
from monai_reshape.cli import main
from monai_reshape.data import synthetic_table, write_mammogram_phantoms
from monai_reshape.deployment.scope import TAGS, Scope
from monai_reshape.errors import InputError
from monai_reshape.runs import Journal
from monai_reshape.runs.outliers import has_drifted
from tests.jobs.conftest import stored, table

# name: (the study, changes to its header)
MIXED = {
    "a": (1, {}),
    "b": (1, {"Modality": "CR", "BodyPartExamined": "THORAX"}),
    "c": (1, {"ViewPosition": "LL"}),
    "d": (2, {"BodyPartExamined": "KNEE"}),
    "e": (3, {"BodyPartExamined": "", "ViewPosition": ""}),
}


@pytest.fixture(scope="module")
def mixed(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    for at, (name, (study, tags)) in enumerate(MIXED.items()):
        dataset = pydicom.dcmread(quick["dataset_dir"] / f"images/{at:04}_0.dcm")
        dataset.update({"StudyInstanceUID": f"1.2.840.77.{study}", "PatientName": "Planted^Name", **tags})
        dataset.save_as(folder / name)
    (folder / "notes.txt").write_text("not an image")
    return folder


@pytest.fixture(scope="module")
def scored(trained, mixed, tmp_path_factory):
    return jobs.infer(run_dir=trained, dataset_dir=mixed, output_dir=tmp_path_factory.mktemp("scored")).parent


@pytest.fixture(scope="module")
def export(trained, tmp_path_factory):
    return jobs.export(run_dir=trained, output_dir=tmp_path_factory.mktemp("export"))


def assert_same(found, expected):
    found = found.astype({"decision": float}).replace("", np.nan)
    columns = ["score", "decision", "probability", "reason"]
    pd.testing.assert_frame_equal(found[columns], expected[columns], check_dtype=False, atol=1e-4)


def test_an_image_outside_the_scope_gets_a_reason_and_no_decision(scored):
    rows = table(scored).set_index("image")
    assert rows["decision"].notna().tolist() == rows["reason"].isna().tolist() == [True, True, False, False, True]
    assert "view is LATERAL" in rows.at["c", "reason"] and "body part is KNEE" in rows.at["d", "reason"]


def test_a_study_has_its_highest_decided_image_and_no_id(scored):
    studies, scores = table(scored, "studies"), table(scored)["score"]
    assert (studies["study"].tolist(), studies["images"].tolist()) == (["a", "d", "e"], [2, 0, 1])
    np.testing.assert_array_equal(studies["score"], [scores[:2].max(), np.nan, scores[4]])
    assert studies["reason"].notna().tolist() == studies["decision"].isna().tolist() == [False, True, False]
    assert not any("840.77" in file.read_text() for file in scored.glob("*.csv"))


def test_an_exam_column_makes_the_studies_and_ignoring_the_scope_withdraws_the_promise(trained, mixed, tmp_path):
    pd.DataFrame({"image": list(MIXED), "visit": [1, 2, 2, 2, 1]}).to_csv(tmp_path / "list.csv", index=False)
    options = {"labels": tmp_path / "list.csv", "exam_column": "visit", "ignore_scope": True}
    jobs.infer(run_dir=trained, dataset_dir=mixed, **options, output_dir=tmp_path / "out")
    assert table(tmp_path / "out", "studies")["images"].tolist() == [2, 3]
    assert stored(tmp_path / "out", "operating_point")["caveat"] == "external"


@given(st.lists(st.fixed_dictionaries({}, optional=dict.fromkeys(TAGS, st.text(max_size=8))), min_size=1, max_size=5))
def test_every_training_image_is_within_its_runs_scope(headers):
    for bundle in ("cxr", "one_class"):
        assert not any(map(Scope.of(bundle, headers).reason, headers))


def test_without_headers_the_scope_is_the_bundles_usual_one_with_the_tables_views():
    usual, listed = Scope.of("cxr", [{}]), Scope.of("cxr", [{}], ["PA", "Lateral"])
    assert usual.reason({"Modality": "MG"}) and usual.reason({"ViewPosition": "RL"})
    assert not usual.reason({"Modality": "cr", "BodyPartExamined": "PORT CHEST", "ViewPosition": "AP supine"})
    assert listed.reason({"ViewPosition": "AP"}) and not listed.reason({"ViewPosition": "LL"})


def test_one_call_takes_a_folder_paths_or_data_sets_of_a_run_or_an_export(trained, export, mixed, scored):
    paths, expected = [mixed / name for name in MIXED], table(scored)
    model = monai_reshape.load(export, batch_size=2)
    assert model.predict(mixed).columns.tolist() == expected.columns.tolist()
    for found in (
        monai_reshape.load(trained).predict(mixed),
        model.predict(paths),
        model.predict(map(pydicom.dcmread, paths)),
    ):
        assert_same(found, expected)
    (one,) = model.predict(dataset := pydicom.dcmread(paths[0]), maps=True)["map"]
    assert one.shape == dataset.pixel_array.shape and 0 <= one.min() < one.max() <= 1
    with pytest.raises(InputError, match=r"notes\.txt"):
        model.predict(mixed / "notes.txt")
    dataset.PixelData = bytes(len(dataset.PixelData))
    with pytest.raises(InputError, match="blank") as raised:
        model.predict(dataset)
    assert "Planted" not in str(raised.value)


def test_one_call_opens_the_other_bundles(quick, tmp_path):
    breasts = {
        "dataset_dir": tmp_path / "breasts",
        "labels": write_mammogram_phantoms(tmp_path / "breasts", patients=24),
    }
    (rows := synthetic_table(1500)).to_csv(tmp_path / "rows.csv", index=False)
    chests = {name: quick[name] for name in ("dataset_dir", "labels", "target", "cache_dir")}
    for bundle, options, new in [
        ("mammo", quick | breasts | {"target": "Malignant", "image_size": 32, "lean": True}, breasts["dataset_dir"]),
        ("one_class", chests | {"image_size": 32, "width": 2}, quick["dataset_dir"]),
        ("tabular", {"labels": tmp_path / "rows.csv", "target": "Event", "cross_fit": "none", "lean": True}, rows),
    ]:
        run = jobs.train(bundle, **options | {"epochs": 1}, output_dir=tmp_path / bundle)
        expected = table(run.path).set_index("image")
        found = monai_reshape.load(run.path).predict(new).set_index("image").loc[expected.index]
        assert found["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-5)
        assert found["decision"].tolist() == expected["decision"].tolist()


def test_the_command_gives_the_same_decisions_without_torch(export, mixed, scored, tmp_path):
    code = (
        "import sys; from monai_reshape.cli import main; assert not main(sys.argv[1:]) and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, "predict", export, mixed, "-o", tmp_path / "out"], check=True)
    for name in ("predictions", "studies"):
        assert_same(table(tmp_path / "out", name), table(scored, name))
    assert main(["predict", str(export), str(mixed), "-o", str(tmp_path / "out")]) == 1
    assert main(["predict", str(export), str(mixed / "notes.txt"), "-o", str(tmp_path / "none")]) == 1
    assert len(table(tmp_path / "none", "failures")) == 1


def test_evaluation_leaves_out_what_would_get_no_decision(trained, mixed, quick, tmp_path):
    labels = pd.DataFrame({"image": list(MIXED), "Opacity": [0, 1, 1, 0, 1], "patient": list("vwxyz")})
    folder = shutil.copytree(mixed, tmp_path / "data")
    for name in MIXED:  # other pixels than training's
        dataset = pydicom.dcmread(folder / name)
        dataset.PixelData = dataset.pixel_array[::-1].tobytes()
        dataset.save_as(folder / name)
    labels.to_csv(tmp_path / "labels.csv", index=False)
    data = {"dataset_dir": folder, "labels": tmp_path / "labels.csv", "cache_dir": quick["cache_dir"]}
    jobs.evaluate(run_dir=trained, **data, other_patients=True, lean=True, output_dir=tmp_path / "out")
    assert table(tmp_path / "out")["image"].tolist() == ["a", "b", "e"]


@pytest.mark.parametrize("job", [jobs.infer, jobs.evaluate])
def test_a_stopped_job_resumes_and_scores_nothing_twice(job, trained, quick, tmp_path):
    options = {"run_dir": trained, "cache_dir": quick["cache_dir"], "batch_size": 8}
    options |= {"dataset_dir": quick["dataset_dir"], "saliency": True} if job is jobs.infer else {"lean": True}
    job(**options, output_dir=tmp_path / "whole")
    write, seen = Journal._write, []

    def write_and_stop(self, engine, file):
        write(self, engine, file)
        seen.extend(engine.state.batch["index"].tolist())
        if len(seen) == 16:
            file.write('\n{"job": ["cut sh')
            raise KeyboardInterrupt

    with mock.patch.object(Journal, "_write", write_and_stop):
        with pytest.raises(KeyboardInterrupt):
            job(**options, output_dir=tmp_path / "out")
        with pytest.raises(InputError, match="add --resume"):
            job(**options, output_dir=tmp_path / "out")
        with pytest.raises(InputError, match="other options"):
            job(**options, tta="none", resume=True, output_dir=tmp_path / "out")
        job(**options, resume=True, output_dir=tmp_path / "out")
    assert len(seen) == len(set(seen)) == len(table(tmp_path / "whole"))
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        file.name for file in (tmp_path / "whole").iterdir()
    }
    for file in (tmp_path / "whole").glob("*.csv"):
        pd.testing.assert_frame_equal(table(tmp_path / "out", file.stem), pd.read_csv(file))


def test_drift_is_seldom_called_by_chance_and_a_clear_one_is():
    random = np.random.default_rng(0)

    def share_called(shift):
        cohorts = (np.repeat(random.normal(shift, size=100), 3) for _ in range(200))  # three images a patient
        return np.mean([has_drifted(cohort, random.normal(size=200)) for cohort in cohorts])

    assert share_called(0) < 0.01 and share_called(-1) > 0.95
