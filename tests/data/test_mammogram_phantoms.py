import numpy as np
import pandas as pd
import pydicom
import pytest

from monai_reshape.data import write_mammogram_phantoms
from monai_reshape.radiographs import read_radiograph
from monai_reshape.transforms import Geometry, LoadMammogram


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_mammogram_phantoms(tmp_path_factory.mktemp("phantoms"), patients=24).parent


def test_headers_group_the_views_into_breasts_and_exams(folder):
    table = pd.read_csv(folder / "labels.csv")
    assert list(table) == ["image", "finding", "density"]
    headers = [pydicom.dcmread(folder / name, stop_before_pixels=True) for name in table.image]
    for keyword in ("PatientID", "StudyInstanceUID", "ImageLaterality", "ViewPosition", "PhotometricInterpretation"):
        table[keyword] = [header.get(keyword) for header in headers]
    assert set(table.groupby("StudyInstanceUID").size()) == {3, 4}
    assert not table.duplicated(["PatientID", "ImageLaterality", "ViewPosition"]).any()
    assert (table.groupby(["PatientID", "ImageLaterality"]).finding.nunique() == 1).all()
    assert table.PhotometricInterpretation.nunique() == 2
    assert {read_radiograph(folder / name).pixels.min() > 0.05 for name in table.image[:12]} == {True, False}


def test_lesions_and_density_show_in_the_cropped_images(folder):
    table, lesions = (pd.read_csv(folder / name, index_col="image") for name in ("labels.csv", "lesions.csv"))
    assert lesions.finding.equals(table.finding[table.finding != "Normal"])
    for name, finding in table.finding.items():
        image = LoadMammogram((256, 192))(folder / name)
        pixels = image[0].numpy()
        table.loc[name, "brightness"] = pixels[pixels > 0.1].mean()
        if finding == "Normal":
            assert pixels.max() < 0.6  # so the burned-in view is gone
        else:
            x, y = Geometry.from_original(image).points(lesions.loc[name, ["x", "y"]].to_numpy(float)).astype(int)
            assert pixels[y, x] == pytest.approx({"Benign": 0.1, "Malignant": 0.95}[finding], abs=0.06)
    assert (np.diff(table.groupby("density").brightness.mean()) > 0.015).all()


def test_the_seed_decides_the_files(folder, tmp_path):
    name = "images/0000_0.dcm"
    for seed in (0, 1):
        write_mammogram_phantoms(tmp_path, patients=1, seed=seed)
        assert ((tmp_path / name).read_bytes() == (folder / name).read_bytes()) == (seed == 0)
