import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from monai_reshape.cli import main
from monai_reshape.stats.readers import ReaderStudy
from tests.stats.readers.simulation import roe_metz
from tests.stats.readers.test_loading import MARKS, TRUTH, WAFROC, workbook

RATINGS, LABELS = roe_metz(np.random.default_rng(0), readers=4, gain=1)
MODALITIES, READERS = ["aided", "alone"], ["<b>A</b>", "B", "C", "model"]
STUDY = ReaderStudy.from_ratings(RATINGS, LABELS, MODALITIES, READERS)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    index = pd.MultiIndex.from_product([MODALITIES, READERS, range(60)], names=["modality", "reader", "case"])
    frame = pd.DataFrame({"label": np.tile(LABELS, 8), "rating": RATINGS.ravel()}, index).reset_index()
    frame.to_csv("study.csv", index=False)
    return frame


def results_of(tmp_path, *arguments):
    assert main(["readers", *map(str, arguments), "--json", str(tmp_path / "results.json")]) == 0
    return json.loads((tmp_path / "results.json").read_text())


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["--method", "dbm", "--fixed", "readers"], {"method": "DBM", "readers": "fixed"}),
        (["--covariance", "DeLong", "--fixed", "readers"], {"covariance": "DeLong", "readers": "fixed"}),
        (["--fixed", "cases", "--figure", "hrauc"], {"cases": "fixed"}),
    ],
)
def test_the_options_reach_the_test(table, tmp_path, capsys, flags, options):
    test, expected = results_of(tmp_path, "study.csv", *flags)["comparison"], STUDY.compare(**options)
    assert [test["statistic"], test["df"], test["p_value"]] == pytest.approx(
        [expected.statistic, expected.df, expected.p_value]
    )
    assert f"= {expected.statistic:.2f}, p " in capsys.readouterr().out


def test_a_model_is_kept_out_of_the_readers_and_the_page_holds_everything(table, tmp_path):
    flags = ["--model", "model", "--positive-at", 0.5, "--effect", 0.1, "--planned-readers", 9, "-o", "study.html"]
    results, people = results_of(tmp_path, "study.csv", *flags), STUDY.select(readers=READERS[:3])
    assert results["comparison"]["p_value"] == pytest.approx(people.compare().p_value)
    against = STUDY.compare_model("model", modality="alone")
    assert results["model_comparisons"]["alone"]["difference"]["p_value"] == pytest.approx(against.p_value)
    assert results["sample_sizes"][0]["cases"] == people.sample_size(9, 0.1).cases
    page = (tmp_path / "study.html").read_text()
    assert "&lt;b&gt;A&lt;/b&gt;" in page and "<b>A" not in page
    assert page.count('<img src="data:image/svg+xml') == 2
    assert all(text in page for text in (f"{against.difference.value:+.3f}", "Gain in points", "size of a new study"))


def test_a_model_that_read_once_and_a_choice_of_readers(table, tmp_path):
    table.loc[table.reader == "model", "modality"] = ["standalone"] * 60 + [None] * 60
    table.dropna().to_csv("study.csv", index=False)
    flags = ["--model", "model", "--only-modalities", "aided", "--only-readers", "C", "B", "-o", "study.html"]
    results = results_of(tmp_path, "study.csv", *flags)
    expected = STUDY.select(["aided"], ["C", "B", "model"]).compare_model("model")
    assert (results["readers"], results["comparison"]) == (["C", "B"], None)
    assert results["model_comparisons"]["aided"]["difference"]["p_value"] == pytest.approx(expected.p_value)


def test_froc_from_tables_and_from_a_workbook(tmp_path):
    (tmp_path / "truth.csv").write_text(TRUTH)
    (tmp_path / "marks.csv").write_text(MARKS)
    for inputs in ([tmp_path / "truth.csv", tmp_path / "marks.csv"], [workbook(tmp_path / "study.xlsx")]):
        results = results_of(tmp_path, *inputs, "-o", tmp_path / "study.html")
        assert (results["figure"], results["figures"][0]) == ("wAFROC", pytest.approx(WAFROC[0]))


def test_identical_modalities_are_said_to_have_no_test(table, tmp_path, capsys, recwarn):
    table.assign(rating=np.tile(RATINGS[0].ravel(), 2)).to_csv("study.csv", index=False)
    assert results_of(tmp_path, "study.csv", "-o", "study.html")["comparison"]["p_value"] is None
    assert "there is no test" in capsys.readouterr().out and not recwarn


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.xlsx"], "does not exist"),
        (["study.csv", "--model", "modle"], "did you mean 'model'"),
        (["study.csv", "--positive-at", "1"], "name the model"),
        (["study.csv", "--planned-readers", "5"], "needs the effect"),
        (["study.csv", "--paradigm", "FROC"], "no column 'lesion'"),
        (["study.csv", "--json", "study.csv"], "must name a .json file"),
    ],
)
def test_a_fault_is_one_line_and_writes_nothing(table, tmp_path, capsys, arguments, message):
    assert main(["readers", *arguments, "-o", "study.html"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["study.csv"]


def test_it_runs_without_torch(table):
    script = (
        "import sys; from monai_reshape.cli import main; main(['readers', 'study.csv']);"
        "print(sorted({'torch', 'monai', 'scipy.stats'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Obuchowski-Rockette" in output and output.endswith("[]\n")


def test_the_van_dyke_workbook_gives_the_published_result(shared, capsys):
    assert main(["readers", str(shared / "reference/jafroc_workbooks/VanDyke.xlsx")]) == 0
    assert "F(1, 15.26) = 4.46, p = 0.052" in capsys.readouterr().out
