from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from monai_reshape.errors import InputError
from monai_reshape.tables import load_manifest
from monai_reshape.workflows.cohorts.identities import Identities
from tests.radiographs.making import write_dicom

SIDES = list("LLRR" * 2)
STUDIES = ["1.2.3"] * 4 + ["1.2.4"] * 4


def grouped(folder, patient="7", studies=STUDIES, sides=SIDES, table=None, **options):
    """One woman's two exams of four views, unless the arguments say otherwise."""
    names = [f"{number:02}.dcm" for number in range(len(sides))]
    for name, study, side in zip(names, studies, sides, strict=True):
        write_dicom(
            folder / name, np.eye(4, dtype=np.uint16), PatientID=patient, StudyInstanceUID=study, ImageLaterality=side
        )
    pd.DataFrame({"image": names} | (table or {})).to_csv(folder / "table.csv", index=False)
    images = load_manifest(folder, folder / "table.csv", [], labelled=False)
    columns = SimpleNamespace(**{"laterality_column": None, "view_column": None, "exam_column": None} | options)
    identities = Identities(folder, images, print)
    identities.add_patients(exam_column=columns.exam_column)
    identities.add_breasts(columns)
    return images


def breasts(images):
    return pd.factorize(images["breast"])[0].tolist()


@pytest.mark.parametrize("table", [None, {"exam_id": ""}, {"study_id": "TRIAL1"}])
def test_a_vague_column_does_not_join_the_headers_exams(tmp_path, table):
    assert breasts(grouped(tmp_path, table=table)) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_accession_numbers_tell_exams_apart_and_are_not_kept(tmp_path):
    images = grouped(tmp_path, studies=[""] * 8, table={"Accession Number": ["ACC1"] * 4 + ["ACC2"] * 4})
    assert breasts(images) == [0, 0, 1, 1, 2, 2, 3, 3]
    assert "ACC1" not in images.to_csv()


@pytest.mark.parametrize("patient", ["", "ANONYMOUS"])
def test_without_a_patient_id_an_exam_is_a_patient(tmp_path, patient):
    assert pd.factorize(grouped(tmp_path, patient)["patient"])[0].tolist() == [0] * 4 + [1] * 4
    assert grouped(tmp_path, patient, studies=[""] * 8)["breast"].is_unique


def test_a_column_that_contradicts_the_headers_needs_a_choice(tmp_path):
    with pytest.raises(InputError, match="disagree on the side"):
        grouped(tmp_path, table={"side": "left"})
    assert grouped(tmp_path, table={"side": "left"}, laterality_column="none")["laterality"].tolist() == SIDES
    assert set(grouped(tmp_path, table={"side": "left"}, laterality_column="side")["laterality"]) == {"L"}


def test_a_crowd_is_not_averaged_into_one_breast(tmp_path):
    with pytest.raises(InputError, match="20 images"):
        grouped(tmp_path, "0000", studies=[""] * 20, sides=["L"] * 20)


def test_averaging_across_studies_is_never_silent(tmp_path, capsys):
    grouped(tmp_path)
    assert not capsys.readouterr().out
    assert breasts(grouped(tmp_path, studies=["1.2.3", "1.2.4"], sides=["L", "L"])) == [0, 0]
    assert "averaged across studies" in capsys.readouterr().out


def test_each_image_keeps_its_own_header_when_many_are_read_at_once(tmp_path):
    patients = np.random.default_rng(0).integers(40, size=150)
    images = pd.DataFrame({"image": [f"{number:03}.dcm" for number in range(len(patients))]})
    for name, patient in zip(images["image"], patients, strict=True):
        write_dicom(tmp_path / name, np.eye(4, dtype=np.uint16), PatientID=f"P{patient}")
    Identities(tmp_path, images, print).add_patients()
    assert pd.factorize(images["patient"])[0].tolist() == pd.factorize(patients)[0].tolist()
