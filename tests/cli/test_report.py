import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from monai_reshape import reports, stats
from monai_reshape.cli import main
from tests.reports.examples import make_predictions, operating_point

PREDICTIONS = make_predictions()
TEST = PREDICTIONS.query("split == 'test'").drop(columns="split")
AUC = stats.roc_auc(TEST["score"], TEST["label"])


def page():
    return Path("report.html").read_text(encoding="utf-8")


def make_run(folder):
    """The threshold is not the one that the table's own rows would give."""
    point = operating_point(make_predictions(seed=1))
    folder.mkdir()
    PREDICTIONS.assign(decision=0, target="other").to_csv(folder / "predictions.csv", index=False)
    (folder / "operating_point.json").write_text(json.dumps(point.to_dict()))
    (folder / "metrics.json").write_text(json.dumps({"positive": "a nodule", "notices": ["These are synthetic."]}))
    everything = pd.concat([PREDICTIONS, pd.DataFrame({"image": ["t"], "patient": "t", "split": "train", "label": 1})])
    everything[["image", "patient", "split"]].to_csv(folder / "splits.csv", index=False)
    everything[["image", "label"]].to_csv(folder / "images.csv", index=False)
    return point


@pytest.mark.parametrize("source", ["run", "run/predictions.csv"])
def test_a_run_keeps_its_threshold_counts_and_notices(command, source):
    point = make_run(Path("run"))
    results = command(f"report {source}")
    assert results["deployed"] == reports.evaluate(PREDICTIONS, point, replicates=50)["deployed"]
    assert "a nodule" in page() and "These are synthetic." in page()
    assert "train</th>\n<td>1</td><td>1</td><td>0</td>" in page()


def test_a_runs_own_report_is_not_replaced_unasked(command, monkeypatch):
    make_run(Path("run"))
    monkeypatch.chdir("run")
    Path("report.html").write_text("kept")
    assert "--output" in command("report .", fails=True)
    assert "operating_point.json" in command("report . -o new.html --json operating_point.json", fails=True)
    assert page() == "kept"


def test_the_threshold_comes_from_calibration_patients_seen_nowhere_else(command):
    table = PREDICTIONS.replace({"patient": {"person2": "PERSON-01"}, "split": {"test": "Testing"}})
    training = table.query("patient == 'person4'").assign(image=["x", "y"], split="train", score=np.nan)
    pd.concat([table, training]).to_csv("scores.csv", index=False)
    results = command("report scores.csv --specificity 0.9 0.95")
    assert results["operating_point"]["negative_patients"] == 238
    assert (
        results["deployed"]["threshold"]
        == operating_point(PREDICTIONS.query("patient not in ('person2', 'person4')")).threshold
    )
    assert "another split too: 2 patients" in page()


def test_validation_rows_give_no_guarantee(command):
    PREDICTIONS.replace({"split": {"calibration": "val"}}).to_csv("scores.csv", index=False)
    assert "149 more negative patients" in command("report scores.csv")["printed"]


def test_a_threshold_chosen_on_the_judged_cases_is_called_that(command):
    TEST.to_csv("scores.csv", index=False)
    assert "these very cases" in command("report scores.csv")["printed"] and "these very cases" in page()
    make_run(Path("run"))
    results = command("report run --split calibration")
    assert "not the test split" in results["printed"] and "not the test split" in page()


def test_another_models_table(command):
    table = TEST.assign(label=np.where(TEST["label"], "Mass|Effusion", "No Finding"))
    table.columns = ["File", "Subject ID", "Finding Labels", "p(mass)", "sex", "years"]
    table.to_csv("scores.csv", index=False, sep=";", decimal=",")
    results = command("report scores.csv --score-column p(mass) --positive mass --threshold -0.5 --subgroups years")
    assert (results["auc"]["value"], results["test"]["patients"]) == (pytest.approx(AUC), 300)
    assert results["deployed"]["false_positives"] == len(TEST.query("label == 0 and score >= -0.5"))
    assert ">years</th>" in page() and ">sex</th>" not in page()


def test_pictures_and_froc(command):
    table = pd.DataFrame({"image": list("abcdef"), "label": [1, 1, 1, 0, 0, 0], "score": [9, 8, 1, 7, 2, 3]})
    table.to_csv("scores.csv", index=False)
    Path("images/deep").mkdir(parents=True)
    Image.fromarray(np.eye(32, dtype=np.uint8) * 255).save("images/deep/c.png")
    Path("marks.csv").write_text("image,x,y,score\na,5,5,9\nb,50,50,8\nd,5,5,7\n")
    Path("lesions.csv").write_text("image,x,y,width,height\na,0,0,10,10\nb,0,0,10,10\nc,0,0,10,10\n")
    results = command("report scores.csv --threshold 5 --images images --marks marks.csv --lesions lesions.csv")
    assert (results["detection"]["lesions_found"], results["detection"]["false_marks"]) == (1, 2)
    assert page().count("data:image/jpeg") == 1 and page().count("could not be read") == 1
    assert 'id="froc"' in page() and 'id="headline"' in page()
    alone = command("report --cases scores.csv --marks marks.csv --lesions lesions.csv")
    assert alone["detection"]["curve"] == results["detection"]["curve"]
    assert 'id="froc"' in page() and 'id="headline"' not in page()
    table.assign(image=list("uvwxyz")).to_csv("scores.csv", index=False)
    assert "none of the table's images" in command("report scores.csv --images images", fails=True)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("score,label\n", "", "no rows"),
        ("a,label\n1,0\n2,1", "", "--score-column"),
        ("score,label,truth\n1,0,1\n2,1,0", "", "--label-column"),
        ("score,label,patient,subject\n1,0,a,b\n2,1,c,d", "", "--patient-column"),
        ("score,label\n1,0\nNaN,1", "", "row 3"),
        ("score,label\n1,0\n2,2", "", "row 3"),
        ("score,label\n1,mass\n2,normal", "", "--positive"),
        ("score,label\n1,mass\n2,normal", "--positive mas", "did you mean 'mass'"),
        ("score,label\n1,mass\n2,normal\n3,", "--positive mass", "row 4"),
        ("score,label\n1,0\n2,0", "", "all 2 rows to judge are negative"),
        ("score,label,image\n1,0,a\n2,1,a", "", "rows 2, 3: 'image' repeats"),
        ("score,label,patient\n1,0,a\n2,1,", "", "row 3"),
        ("score,label,split\n1,0,val\n2,1,val", "", "--split"),
        ("score,label\n1,0\n2,1", "--output scores.csv", ".html"),
        ("score,label\n1,0\n2,1", "--output scores.csv/report.html", "scores.csv"),
        ("score,label\n1,0\n2,1", "--marks scores.csv", "both --marks and --lesions"),
        ("score,label\n1,0\n2,1", "--threshold nan", "finite"),
        ("score,label\n1,0\n2,1", "--operating-point scores.csv", "damaged"),
        ("score,label\n1,0\n2,1", "--operating-point absent.json", "absent.json"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, content, options, message):
    Path("scores.csv").write_text(content)
    assert message in command(f"report scores.csv {options}", fails=True)


def test_a_percentage_gets_a_hint(capsys):
    with pytest.raises(SystemExit):
        main(["report", "scores.csv", "--specificity", "98%"])
    assert "did you mean 0.98" in capsys.readouterr().err


def test_commands_load_no_torch_and_help_loads_no_numpy(tmp_path):
    TEST.to_csv(tmp_path / "a.csv", index=False)
    script = """
import sys
from monai_reshape.cli import main
assert "numpy" not in sys.modules
assert main(["report", "a.csv"]) == main(["compare", "a.csv", "a.csv"]) == 0
assert not {"torch", "monai", "ignite", "scipy.stats", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
