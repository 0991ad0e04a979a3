import numpy as np
import openpyxl
import pytest

from monai_reshape.errors import InputError
from monai_reshape.stats.readers import ReaderStudy

TRUTH = "case,lesion,weight\nn1,,\nn2,,\nd1,1,0.75\nd1,2,0.25\nd2,1,1\n"
MARKS = "modality,reader,case,lesion,rating\nA,10,n1,,3\nA,10,d1,1,5\nA,10,d1,,9\nA,10,d2,1,3\nA,9,d1,2,1\n"
# Reader 9: (0.25 + 0.75 / 2 + 1 / 2) / 2. Reader 10: (0.75 + 0.25 / 4 + 3 / 4) / 2.
WAFROC = [[0.5625, 0.78125]]
ROC_TRUTH = "case,lesion\n1,\n2,\n3,\n4,\n5,\n6,1\n"
ROC_MARKS = "reader,case,lesion,rating\nx,1,,1\nx,2,,2\nx,3,,3\nx,4,,4\nx,5,,5\nx,6,1,4\n"


@pytest.fixture
def read(tmp_path):
    def read(truth, marks=None, **options):
        paths = {tmp_path / name: text for name, text in (("truth.csv", truth), ("marks.csv", marks)) if text}
        for path, text in paths.items():
            path.write_text(text)
        return ReaderStudy.from_csv(*paths, **options)

    return read


def test_tidy_froc_tables_in_any_row_order(read):
    header, *rows = MARKS.splitlines()
    for marks in (MARKS, "\n".join([header, *rows[::-1]])):
        study = read(TRUTH, marks)
        assert (study.paradigm, study.modalities, study.readers) == ("FROC", ["A"], ["9", "10"])
        assert study.figures_of_merit().tolist() == WAFROC


def test_lesions_as_pandas_and_r_write_them(read):
    marks = MARKS.replace("d1,1,", "d1,1.0,").replace("n1,,", "n1,NA,").replace("d1,,", "d1,0,")
    assert read(TRUTH.replace("n2,,", "n2,0,0"), marks).figures_of_merit().tolist() == WAFROC


def test_slips_in_spelling_do_not_split_a_reader(read):
    marks = MARKS.replace(",10,", ",Zoë Li,").replace("Zoë Li", "ZOE\u0308\u00a0 LI", 1)
    study = read(TRUTH, marks)
    assert (study.readers, study.figures_of_merit().tolist()) == (["9", "Zoë Li"], WAFROC)


def test_a_row_without_a_rating_is_a_reading_without_marks(read):
    assert read(TRUTH, MARKS + "A,silent,n1,,\n").figures_of_merit()[0, 2] == 0.5


def test_three_layouts_of_an_roc_study_agree(read):
    rows = [(1, 0, 1), (2, 0, 2), (3, 0, 3), (4, 0, 4), (5, 0, 5), (6, 1, 4)]
    single = "Reader ID,Case ID,Truth,Score\n" + "".join(f"x,{case},{label},{rating}\n" for case, label, rating in rows)
    labels = "case,label\n" + "".join(f"{case},{'yes' if label else 'no'}\n" for case, label, _ in rows)
    for study in (read(ROC_TRUTH, ROC_MARKS), read(single), read(labels, single), read(ROC_TRUTH, single)):
        assert (study.paradigm, study.figures_of_merit().tolist()) == ("ROC", [[0.7]])


def test_an_roc_study_with_a_missing_rating_does_not_pass_as_froc(read):
    marks = ROC_MARKS.replace("x,5,,5\n", "")
    with pytest.raises(InputError, match=r"no rating in modality '1' for case 5.*state the paradigm as FROC"):
        read(ROC_TRUTH, marks)
    assert read(ROC_TRUTH, marks, paradigm="FROC").figures_of_merit().tolist() == [[0.9]]


def test_readers_who_share_out_the_cases_do_not_pass_as_froc(read):
    truth = "case,lesion\n" + "".join(f"{case},{case // 30}\n" for case in range(60))
    marks = "reader,case,lesion,rating\n" + "".join(f"{case % 2},{case},{case // 30},{case}\n" for case in range(60))
    with pytest.raises(InputError, match="needs every rating"):
        read(truth, marks)


@pytest.mark.parametrize(
    ("truth", "marks", "message"),
    [
        (TRUTH, MARKS + "A,9,d3,,1\n", r"marks.csv, row 7: .*truth.csv has no case d3"),
        (TRUTH, MARKS + "A,9,d2,2,1\n", "row 7: .* does not give the case this lesion"),
        (TRUTH, MARKS + "A,9,d1,2,4\n", "row 7: the reader has rated this lesion already"),
        (TRUTH, MARKS + "A,9,d2,1,\n", "row 7: 'rating' must be a finite number"),
        (TRUTH, MARKS + "A,9,d2,,4a\n", "row 7: 'rating' must be a finite number"),
        (TRUTH, MARKS + "A,,d2,,4\n", "row 7: 'reader' is empty"),
        (TRUTH, MARKS.splitlines()[0], "holds no ratings"),
        (TRUTH, "reader,case,lesion,rating\nx,d1,,1\n", "no mark lies on a lesion"),
        (
            TRUTH + "".join(f"n{case},,\n" for case in range(3, 15)) + "Checked by the panel,,\n",
            MARKS,
            "row 19: .*if it is a note",
        ),
        (TRUTH, None, "a study in one table needs"),
        (TRUTH.replace("0.25", "0.5"), MARKS, "rows 4, 5: .* must sum to 1, not 1.25"),
        (TRUTH + "d2,,\n", MARKS, "row 7: the case is normal here but diseased"),
        (TRUTH + "d2,1,1\n", MARKS, "row 7: the case has this lesion already"),
        ("case,site\n1,a\n", MARKS, "needs a column 'lesion' or 'label'"),
        ("case,label\n1,0\n", MARKS, "has no diseased case"),
        (ROC_TRUTH, ROC_MARKS + "x,1,,2\n", "row 8: the reader has rated this case already"),
        (ROC_TRUTH, ROC_MARKS.replace("x,6,1", "x,6,"), "row 7: .*diseased case"),
        (ROC_TRUTH, "reader,case,rating\nx,1,1\n", "for case 2, 3, 4, 5, 6; an ROC study needs every rating"),
        ("case,label\n1,0\n2,1\n", "reader,case,label,rating\nx,1,0,1\nx,2,0,3\n", "row 3: .*disagrees"),
    ],
)
def test_faults_in_tables_are_named_with_their_rows(read, truth, marks, message):
    with pytest.raises(InputError, match=message):
        read(truth, marks)


def workbook(path, paradigm=(), readers="9,10", **changes):
    truth = [
        ["CaseID", "LesionID", "Weight"],
        ["n1", 0, 0],
        ["n2", 0, 0],
        ["d1", 1, 0.747],
        ["d1", 2, 0.249],
        ["d2", 1, 0],
    ]
    if paradigm:
        extra = [["ReaderID", "ModalityID", "Paradigm"], *([readers, "A", cell] for cell in [*paradigm, "", "", ""])]
        truth = [row + more for row, more in zip(truth, extra, strict=True)]
    sheets = {
        "tp": [
            ["ReaderID", "ModalityID", "CaseID", "LesionID", "Confidence"],
            *([10, "A", "d1", 1, 5], ["10", "A", "d2", 1, 3], [9, "A", "d1", 2, 1]),
        ],
        "Truth": truth,
        "NL": [["ReaderID", "ModalityID", "CaseID", "NL_Rating"], [10, "A", "n1", 3], [10, "A", "d1", 9]],
    }
    book = openpyxl.Workbook()
    for title, rows in (sheets | changes).items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_both_workbook_formats(tmp_path):
    old = ReaderStudy.from_jafroc(workbook(tmp_path / "old.xlsx"))
    assert old.figures_of_merit() == pytest.approx(np.array(WAFROC))
    new = ReaderStudy.from_jafroc(workbook(tmp_path / "new.xlsx", ["FROC", "FCTRL"], readers="9, 10,11"))
    assert new.figures_of_merit() == pytest.approx(np.array([[*WAFROC[0], 0.5]]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paradigm": ["FROC", "SPLIT-PLOT-A"]}, "every reader reads every case"),
        ({"paradigm": ["LROC", "FCTRL"]}, "must hold ROC or FROC"),
        ({"paradigm": ["FROC", "FCTRL"], "readers": "9"}, "reader '10' .* truth sheet omits"),
        ({"FP": []}, "one sheet each"),
        ({"tp": [["ReaderID", "ModalityID", "CaseID", "LesionID", "Rating"], [9, "A", "d1", 0, 1]]}, "names no lesion"),
    ],
)
def test_faults_in_workbooks_are_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        ReaderStudy.from_jafroc(workbook(tmp_path / "study.xlsx", **options))
