import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_reshape.errors import InputError
from monai_reshape.tables import load_manifest
from tests.tables.test_reading import workbook


@pytest.fixture
def abc(data):
    data.images("a.png", "b.png", "c.png")
    return data


def with_column(header, cells):
    rows = "".join(f'{name},1,"{cell}"\n' for name, cell in zip("abc", cells, strict=True))
    return f"image,label,{header}\n{rows}"


def test_columns_and_their_order(abc):
    manifest = abc.load("Sex,Set,File,Label,Patient ID\nF,Testing,b,0,02\nM,TRAIN,a,1,01\nF,validate,c,0,03\n", 1)
    assert list(manifest.to_dict("list").items()) == [
        ("image", ["a.png", "b.png", "c.png"]),
        ("label", [True, False, False]),
        ("patient", ["01", "02", "03"]),
        ("split", ["train", "test", "validation"]),
        ("Sex", ["M", "F", "F"]),
    ]
    assert manifest["label"].dtype == bool


@pytest.mark.parametrize("cells", [("007", "7.0", "70"), ("P-01", "p_1", "P-10"), ("1-11", "01-11", "11-1")])
@pytest.mark.parametrize("header", ["patient", "anon_patient_code", "Subject #"])
def test_spellings_of_one_patient_stay_together(abc, header, cells):
    a, b, c = abc.load(with_column(header, cells), 1)["patient"]
    assert a == b != c


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("patient", ("1", "", "unknown"), "rows 3, 4: no patient is given.*patient_column to none"),
        ("patient", ("1.23457E+11", "2", "3"), "row 2: a spreadsheet has rounded"),
        ("split", ("train", "", "test"), "row 3: no split is given"),
        ("split", ("train", "tset", "test"), "row 3: 'split' has 'tset'"),
    ],
)
def test_a_gap_in_patients_or_split_is_an_error(abc, header, cells, message):
    with pytest.raises(InputError, match=message):
        abc.load(with_column(header, cells), 1)
    assert header not in abc.load(with_column(header, cells), 1, **{f"{header}_column": "none"})


@pytest.mark.parametrize(("header", "cells"), [("patient", ("", "", "")), ("split", ("train",) * 3), ("set", "xyz")])
def test_a_column_that_states_nothing_is_not_used(abc, header, cells):
    assert not {"patient", "split"} & set(abc.load(with_column(header, cells), 1).columns)


@pytest.mark.parametrize("header", ["patient", "split"])
def test_an_image_has_one_patient_and_one_split(abc, header):
    with pytest.raises(InputError, match=f"rows 2, 3: a.png has more than one {header}"):
        abc.load(f"image,label,{header}\na,1,train\na.png,1,test\n", 1)


@pytest.mark.parametrize(
    ("header", "cells"),
    [("Patient Name", ("Doe^Jane", "Jane Doe", "Roe")), ("patient", ("Jane Doe", "jane doe", "Roe")), ("MRN", "998")],
)
def test_names_group_images_but_are_not_kept(abc, header, cells):
    manifest = abc.load(with_column(header, cells), 1)
    a, b, c = manifest["patient"]
    assert a == b != c
    assert list(manifest.columns) == ["image", "label", "patient"]
    assert not {a, c} & set(cells)


def test_identifying_columns_are_not_carried(abc):
    text = "image,label,patient_id,PatientName,Last name,DOB,Date of birth,Accession No,site_name\na,1,1,x,x,x,x,x,x\n"
    manifest = abc.load(text, 1)
    assert list(manifest.columns) == ["image", "label", "patient", "Accession No", "site_name"]
    assert "x" not in manifest["Accession No"][0]  # a pseudonym, which still tells exams apart


def test_where(abc):
    text = "image,label,View,Sex\na,1,PA,F\nb,0,ap,M\nc,,LL,F\nlost,1,LL,F\n"
    assert abc.load(text, 1, where="view=PA,AP")["image"].tolist() == ["a.png", "b.png"]
    assert abc.load(text, 1, where="View != LL; Sex=F")["image"].tolist() == ["a.png"]
    for where, message in [("View=Frontal", "no row has 'Frontal'"), ("PA", "must look like"), ("Vew=PA", "'View'")]:
        with pytest.raises(InputError, match=message):
            abc.load(text, 1, where=where)


def test_tables_beside_their_images_and_named_by_their_folders(data):
    data.images("train/1.png", "test/1.png")
    tables = [
        data.write("train/labels.csv", "id,label\n1,Mass\n"),
        data.write("test/labels.csv", "ID,Label\n1,Edema\n"),
    ]
    assert load_manifest(data.folder, tables, "Mass").values.tolist() == [
        ["test/1.png", False, "test"],
        ["train/1.png", True, "train"],
    ]


def test_a_sheet_for_each_split_beside_a_legend(abc):
    sheets = {"Legend": [["code", "meaning"], [1, "sick"]], "Train": [["image", "label"], ["a", 1], ["b", 0]]}
    path = workbook(abc.folder / "t.xlsx", **sheets, Test=[["image", "label"], ["c", True]])
    assert load_manifest(abc.folder, path, 1)["split"].tolist() == ["train", "train", "test"]
    assert len(load_manifest(abc.folder, workbook(path, **sheets), 1)) == 2


def test_a_folder_per_class(data):
    data.images("set/train/Sick/1.png", "set/train/Not sick/1.png", "set/val/SICK/IM1", "LICENSE", "set/notes.txt")
    data.images("set/train/Sick/masks/1.png")
    assert load_manifest(data.folder, None, "sick").values.tolist() == [
        ["set/train/Not sick/1.png", False, "train"],
        ["set/train/Sick/1.png", True, "train"],
        ["set/val/SICK/IM1", True, "validation"],
    ]
    with pytest.raises(InputError, match="no folder for the target 'ill', only Not sick, SICK, Sick"):
        load_manifest(data.folder, None, "ill")
    data.images("set/train/unsorted.png")
    with pytest.raises(InputError, match=r"file set/train/unsorted\.png: 1 empty label"):
        load_manifest(data.folder, None, "sick")


def test_patient_folders_give_patients(data):
    data.images("sick/patient01/a.png", "well/patient01/b.png", "well/patient02/a.png")
    assert load_manifest(data.folder, None, "sick")["patient"].tolist() == ["patient01", "patient01", "patient02"]


@pytest.mark.parametrize(
    ("sick", "well", "target"), [(1, 0, 1), (1, 0, "sick"), ([1.0], [0], 1), ([0, 1], [1, 0], "sick")]
)
def test_a_datalist(abc, sick, well, target):
    datalist = {
        "labels": {"0": "well", "1": "sick"},
        "training": [{"image": "./a.png", "label": sick}],
        "validation": [{"image": ["b.png"], "label": well}],
        "test": ["./c.png"],
    }
    manifest = load_manifest(abc.folder, abc.write("list.json", json.dumps(datalist)), target)
    assert manifest[["image", "label", "split"]].values.tolist() == [
        ["a.png", True, "train"],
        ["b.png", False, "validation"],
    ]
    assert any("left out the 1 images under 'test'" in note for note in manifest.attrs["notes"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ('{"images": []}', "lists no labelled images"),
        ('[{"image": "a", "label": 1}, {"image": "b"}]', r"item \[1\]: 1 empty label"),
    ],
)
def test_a_bad_datalist(abc, text, message):
    with pytest.raises(InputError, match=message):
        load_manifest(abc.folder, abc.write("list.json", text), 1)


def test_the_import_is_light():
    code = "import sys, monai_reshape.tables; sys.exit(bool({'torch', 'openpyxl', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


HEADERS = st.lists(st.sampled_from(["patient", "split", "Mass", "reader", "id", "label", "name", ""]), max_size=2)
CELLS = st.sampled_from(["", "1", "0", "-1", "Mass", "Edema", "train", "test", "a", '"', "/", "[]", "?", "Total"])
ROWS = st.lists(st.tuples(st.sampled_from(["a", "b.png", "c", "x/c"]), st.lists(CELLS, max_size=3)), max_size=5)


@settings(max_examples=150)
@given(HEADERS, ROWS, st.sampled_from([1, "Mass"]), st.sampled_from([None, "drop"]))
def test_any_table_gives_a_sound_manifest_or_an_input_error(tmp_path_factory, headers, rows, target, policy):
    folder = tmp_path_factory.getbasetemp() / "any_table"
    folder.mkdir(exist_ok=True)
    for name in "abc":
        (folder / f"{name}.png").touch()
    lines = [["image", "label", *headers], *([name, *cells[: len(headers) + 1]] for name, cells in rows)]
    (folder / "t.csv").write_text("\n".join(map(",".join, lines)))
    try:
        manifest = load_manifest(folder, folder / "t.csv", target, empty=policy, uncertain=policy, conflict=policy)
    except InputError as error:
        assert "t.csv" in str(error)
    else:
        assert manifest["image"].is_unique and set(manifest["image"]) <= {"a.png", "b.png", "c.png"}
        assert manifest.columns.is_unique and not manifest.isna().any(axis=None)
