import json

import numpy as np
import pandas as pd
import pytest

from monai_reshape.errors import InputError
from monai_reshape.reports.detection import detection_text, evaluate_detection, froc_figure

CASES = ["images/a.jpg", "images/b.jpg", "images/c.jpg", "images/d.jpg"]
MARKS = "image,x,y,score\na.png,15,25,0.9\na.png,16,25,0.8\nb.png,60,60,0.7\nb.png,15,25,0.6\nc.png,5,5,0.1\n"
BOXES = "image,x,y,width,height\na,10,20,10,10\nb,10,20,10,10\nc,,,,\n"


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(marks=MARKS, lesions=BOXES, cases=CASES, **options):
        tables = {"marks": marks, "lesions": lesions, "ignored": options.pop("ignored", None)}
        paths = {name: tmp_path / f"{name}.csv" for name, text in tables.items() if text}
        for name, path in paths.items():
            path.write_text(tables[name])
        return evaluate_detection(cases=cases, replicates=50, **paths, **options)

    return evaluate


def counts(results):
    return [results[key] for key in ("images", "lesions", "lesions_found", "false_marks", "repeated_marks")]


@pytest.mark.parametrize(
    ("lesions", "options"),
    [
        (BOXES, {}),
        ("image_id,height,width,x_min,y_min,x_max,y_max\na,999,999,10,20,20,30\nb,999,999,10,20,20,30\n", {}),
        ("patientId,x,y,width,height,Target\na,10,20,10,10,1\nb,10,20,10,10,1\nc,,,,,0\n", {}),
        ("Image Index,Finding Label,Bbox [x,y,w,h],,,\na.png,Mass,10,20,10,10\nb.png,Mass,10,20,10,10\n", {}),
        ("image,finding,x,y,radius\na,Mass,15,25,2\nb,Mass,15,25,2\nc,Cyst,5,5,2\n", {"findings": "mass"}),
        ("image;x;y;diameter\nC:\\set\\images\\a.dcm;15;25;2,5\n./images/b.jpg;15;25;2,5\n", {}),
        ("image,x,y\na,15,25\nb,15,25\n", {"radius": 2}),
    ],
)
def test_the_usual_layouts_of_lesions_give_one_result(evaluate, lesions, options):
    results = evaluate(lesions=lesions, **options)
    assert counts(results) == [4, 2, 2, 2, 1]
    assert [(row["sensitivity"]["value"], row["threshold"]) for row in results["rates"][:2]] == [(0.5, 0.9), (1, 0.6)]
    assert json.loads(json.dumps(results, allow_nan=False)) == results


def test_overlap_radius_and_ignored_regions(evaluate):
    boxes = "image,xmin,ymin,xmax,ymax,score\na,10,20,20,29,0.9\nb,14,24,16,26,0.5\n"
    assert [evaluate(boxes, min_overlap=share)["lesions_found"] for share in (None, 0.5)] == [2, 1]
    assert counts(evaluate(radius=0.5)) == [4, 2, 2, 3, 0]
    results = evaluate(ignored="image,x,y,diameter\nb,60,64,-1\nc,5,9,2\n")
    assert (results["ignored_marks"], results["false_marks"]) == (1, 1)


def test_what_cannot_be_judged_is_left_out_and_counted(evaluate):
    results = evaluate(MARKS + "e,1,1,1\n", BOXES + "e,1,1,1,1\n", labels=[1, 1, 1, 0], patients=[*"ppqr"])
    assert counts(results) == [3, 2, 2, 1, 1]
    text = detection_text(results)
    assert all(note in text for note in ("evaluated: 1 mark", "evaluated: 1 lesion", "lesion: 1 positive image"))


def test_without_normal_images_the_figures_are_the_1_forms(evaluate):
    assert list(evaluate(cases=CASES[:2])["figures"]) == ["AFROC1", "wAFROC1"]


@pytest.mark.parametrize("marks", [MARKS, "image,x,y,score\n"])
def test_the_figure_shows_the_tabulated_sensitivities(evaluate, marks):
    results = evaluate(marks)
    points = froc_figure(results).axes[0].lines[-1]
    assert list(points.get_ydata()) == [row["sensitivity"]["value"] for row in results["rates"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lesions": "image,left,top\na,1,1\n"}, "needs the columns x, y"),
        ({"lesions": "image,x,y\na,1,1\n"}, "give a radius"),
        ({"lesions": BOXES + "d,1,,1,1\n"}, "row 5: a coordinate is missing"),
        ({"lesions": BOXES + "d,1,1,-1,1\n"}, "row 5: the box ends before it starts"),
        ({"lesions": BOXES + "d,1,1,0,1\n"}, "row 5: the box has no area"),
        ({"lesions": BOXES + "b,10,20,10,10\n"}, "row 5: the same lesion"),
        ({"lesions": "image,x,y,radius\na,1,1,-1\n"}, "row 2: the size must be above 0"),
        ({"lesions": "image,class,x,y,radius\na,Mass,1,1,1\na,Cyst,1,1,1\n"}, r"several findings \(Cyst, Mass\)"),
        ({"lesions": "image,class,x,y,radius\na,Mass,1,1,1\n", "findings": ["Mas"]}, "did you mean 'Mass'"),
        ({"marks": "image,class,x,y,score\na,0,1,1,1\n", "findings": ["Mass"]}, "marks.csv has no finding 'Mass'"),
        ({"marks": MARKS + "a,1,1,\n"}, "row 7: 'score' must be a finite number"),
        ({"marks": MARKS + "a,,,0.5\n"}, "row 7: .*has a score but no position"),
        ({"cases": ["x.jpg", "y.jpg"]}, "no mark on any image that was evaluated"),
        ({"cases": [*CASES, "other/a.jpg"]}, "could be any of images/a.jpg, other/a.jpg"),
        ({"cases": [*CASES, CASES[0]]}, "names an image twice"),
    ],
)
def test_faults_are_named(evaluate, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(**options)


def test_the_luna16_files_give_the_challenges_score(shared):
    folder = shared / "reference/luna16_froc"
    tables = (folder / f"{name}.csv" for name in ("submission", "annotations", "scans"))
    results = evaluate_detection(*tables, ignored=folder / "annotations_excluded.csv", max_marks=100, replicates=50)
    expected = json.loads((folder / "expected.json").read_text())["max_100_marks_per_scan"]
    assert results["luna16_score"]["value"] == pytest.approx(expected["cpm"], rel=1e-9)
    assert (results["false_marks"], results["ignored_marks"]) == (
        expected["false_positives"],
        expected["ignored_on_excluded"],
    )


def test_nih_boxes_are_found_by_their_own_centres(shared, tmp_path):
    folder = shared / "data/nih-cxr14-256"
    path = folder / "BBox_List_2017_256px.csv"
    boxes = pd.read_csv(path, skiprows=1, names=["image", "finding", "x", "y", "w", "h"]).query("finding == 'Nodule'")
    centres = {
        "image": boxes.image,
        "x": boxes.x + boxes.w / 2,
        "y": boxes.y + boxes.h / 2,
        "score": np.ones(len(boxes)),
    }
    pd.DataFrame(centres).to_csv(tmp_path / "marks.csv", index=False)
    images = sorted(image.relative_to(folder).as_posix() for image in folder.rglob("*.jpg"))
    results = evaluate_detection(tmp_path / "marks.csv", path, images, findings=["Nodule"], replicates=50)
    assert counts(results) == [2386, 69, 69, 0, 0]
