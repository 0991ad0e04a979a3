"""The readers on damaged files, and on small files that ask for endless work. tests/benchmarks/fuzz.py goes further."""

import gzip
import json
import sys
import tracemalloc

import pytest
from pydicom import uid

from monai_reshape.errors import InputError
from monai_reshape.radiographs import read_radiograph
from monai_reshape.tables import load_manifest, read_table
from tests.faults import fuzzing
from tests.radiographs.making import lut, picture, write_dicom
from tests.ranks import CONTEXT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
HEAD, ROWS = "image,label", "\na.png,Mass" * 20_000


@pytest.mark.parametrize(("reader", "cases"), [("dicom", 2000), ("pictures", 500), ("tables", 400)])
def test_a_damaged_file_is_read_or_refused(tmp_path, reader, cases):
    counts, faults = fuzzing.fuzz(reader, tmp_path, range(cases), CONTEXT)
    assert not faults
    assert min(counts["read"], counts["refused"]) > cases // 20


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("row.csv", f"{HEAD}{ROWS}\n{',' * 200_000}x", "row 20002: 200,001 cells"),
        ("header.csv", f"{HEAD}{',' * 200_000}{ROWS}", "row 1: 200,002 cells"),
        ("names.csv", f"{HEAD}{',x' * 20_000}\na.png,Mass", "columns called 'x'"),
        ("lines.csv.gz", HEAD + "\n" * 20_000_001, "more than 20,000,000 lines"),
        ("number.json", f'[{{"image": "a.png", "label": {"9" * 5000}}}]', "not valid JSON"),
        ("half.json", r'[{"image": "a.png", "label": 1, "\ud800": 1}]', "not valid JSON"),
        ("keys.json", json.dumps([{"image": "a.png", str(key): 1} for key in range(9000)]), "9,001 different keys"),
    ],
    ids=lambda value: value[:12],
)
def test_a_table_that_would_take_endless_memory_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_bytes(gzip.compress(text.encode(), 1) if name.endswith("gz") else text.encode())
    with pytest.raises(InputError, match=message):
        load_manifest(tmp_path, tmp_path / name, "Mass")


def test_a_long_run_of_digits_or_separators_is_harmless(tmp_path):
    name = "9" * 200_000 + "x"
    (tmp_path / "t.csv").write_text(f"{name},label{ROWS}\n{',' * 200_000}")
    assert read_table(tmp_path / "t.csv")[name].tolist() == ["a.png"] * 20_000


def test_a_damaged_row_number_in_a_workbook_is_refused(tmp_path):
    book = fuzzing.table_seeds(tmp_path)["book.xlsx"]
    (tmp_path / "t.xlsx").write_bytes(fuzzing.repacked(book, lambda _, xml: xml.replace(b'r="7"', b'r="2000000000"')))
    with pytest.raises(InputError, match="beyond row 1,048,576"):
        read_table(tmp_path / "t.xlsx")


def test_a_damaged_size_in_a_workbook_is_refused(tmp_path):
    book = bytearray(fuzzing.table_seeds(tmp_path)["book.xlsx"])
    book[book.rindex(b"PK\1\2") + 23] = 0x7F  # the top byte of the last part's packed size
    (tmp_path / "t.xlsx").write_bytes(book)
    with pytest.raises(InputError, match="longer than the file"):
        read_table(tmp_path / "t.xlsx")


def test_only_the_chosen_one_of_many_windows_is_worked_out(tmp_path):
    tags = {"WindowCenter": [100] * 200, "WindowWidth": [100] * 200, "VOILUTSequence": lut([0, 9]) * 200}
    path = write_dicom(tmp_path / "a.dcm", picture(16), 16, uid.ImplicitVRLittleEndian, **tags)
    tracemalloc.start()
    read_radiograph(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # each would take half a megabyte
