from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from monai.data import list_data_collate
from monai.transforms import Flip
from scipy import ndimage

from monai_reshape.errors import InputError
from monai_reshape.transforms import CropBreast, Geometry, LoadMammogram, LoadMammogramd, LoadRadiograph
from tests.radiographs import breasts
from tests.radiographs.making import write_dicom
from tests.radiographs.test_mammogram import WINDOW, stored

MASS = breasts.disc(300, 150, 30)
CIRCLE = [499 - 150 + 0.5, 300.5, 30]


@pytest.fixture
def path(tmp_path):
    """A breast that faces left, with a mass in `CIRCLE`."""
    image = 0.1 + breasts.breast()[0] / 2 + 0.6 * MASS + breasts.text() / 2
    return write_dicom(tmp_path / "a.dcm", stored(image[:, ::-1]), PixelSpacing=[0.4, 0.4], **WINDOW)


@pytest.mark.parametrize("size", [None, 128, [300, 100], (900, 1200)])
def test_annotations_follow_the_image_and_map_back(path, size):
    image = LoadMammogram(size)(path)
    mass, geometry = image[0].numpy() > 0.6, Geometry.from_original(image)
    rows, columns = np.nonzero(mass)
    circle = [columns.mean() + 0.5, rows.mean() + 0.5, np.sqrt(mass.sum() / np.pi)]
    assert geometry.circles(CIRCLE) == pytest.approx(circle, abs=0.3)
    assert Geometry.to_original(image).circles(circle) == pytest.approx(CIRCLE, abs=1)
    assert (geometry.mask(MASS[:, ::-1]) ^ mass).sum() < 0.1 * mass.sum()
    assert np.ptp(rows) == pytest.approx(np.ptp(columns), abs=1)
    assert size is None or image.shape[1:] == tuple(np.broadcast_to(size, 2))


def test_metadata_is_that_of_a_radiograph(path):
    mammogram, radiograph = LoadMammogram(64)(path), LoadRadiograph(64)(path)
    assert mammogram.meta.keys() == radiograph.meta.keys()
    assert list_data_collate([mammogram, radiograph]).shape == (2, 1, 64, 64)


def test_the_dictionary_form_and_threads_give_the_same_pixels(path):
    load = LoadMammogramd("image", size=[64, 48], equalize=True)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(load, [{"image": path}] * 8))
    assert all(torch.equal(result["image"], LoadMammogram((64, 48), True)(path)) for result in results)
    assert "LoadMammogramd(keys=('image',), loader=LoadMammogram(size=(64, 48), equalize=True, " in repr(load)


def test_a_loaded_image_is_cut_as_its_file_is(path):
    loaded, expected = LoadRadiograph()(path), LoadMammogram(200)(path)
    affine = loaded.affine.clone()
    for image in (loaded, Flip(1)(loaded)):
        cut = CropBreast(200)(image)
        assert (cut - expected).abs().mean() < 0.005
        circles = [Geometry.from_original(each).circles(CIRCLE) for each in (cut, expected)]
        assert circles[0] == pytest.approx(circles[1], abs=1)
    assert torch.equal(loaded.affine, affine)
    assert type(CropBreast()(loaded.as_tensor())) is torch.Tensor


@pytest.mark.parametrize(("image", "message"), [(torch.ones(3, 8, 8), "one grey"), (torch.full((1, 8, 8), 9), "scale")])
def test_crop_refuses_what_is_no_loaded_image(image, message):
    with pytest.raises(InputError, match=message):
        CropBreast()(image)


def test_mini_mias_keeps_its_lesions_and_loses_its_labels(shared):
    folder = shared / "data/mini-mias"
    lesions = pd.read_csv(folder / "lesions.csv").dropna(subset="radius")
    lesions = lesions[~lesions.refnum.isin(["mdb212", "mdb214"])]  # drawn outside the breast
    circles = stickers = 0
    for path in sorted((folder / "images").iterdir()):
        image = LoadMammogram(256)(path)
        back = Geometry.to_original(image)
        assert (back.matrix[0, 0] < 0) == (int(path.stem[3:]) % 2 == 1), path  # odd films face left
        original = LoadRadiograph(256)(path)[0].numpy()
        onto_small = Geometry(np.diag([0.25, 0.25, 1]) @ back.matrix, back.source_shape, original.shape)
        kept = onto_small.mask(image[0] > 0)
        tissue = ndimage.binary_erosion(original > 0.1)
        down, across = np.indices(kept.shape) + 0.5
        for x, y, radius in lesions.loc[lesions.refnum == path.stem, ["x", "y_from_top", "radius"]].to_numpy() / 4:
            assert kept[(np.hypot(across - x, down - y) < radius) & tissue].all(), path
            circles += 1
        # The largest bright part is the breast; one that lies apart, above it and off the chest wall, is a sticker.
        parts = ndimage.label(ndimage.binary_opening(original > 0.4, iterations=2))[0]
        areas = np.bincount(parts[parts > 0])
        breast = parts == areas.argmax()
        assert kept[breast].mean() > 0.96, path
        chest_wall = across[breast].max() if back.matrix[0, 0] < 0 else across[breast].min()
        above = ~breast.any(axis=0) | (down < breast.argmax(axis=0))
        corner = above & (np.abs(across - chest_wall) > 20) & (down < 64)
        for part in np.flatnonzero(areas > 50):
            if corner[parts == part].all() and original[parts == part].max() > 0.7:
                assert not kept[parts == part].any(), path
                stickers += 1
    assert circles == len(lesions)
    assert stickers > 100


def test_a_full_size_film_loses_its_fog_and_label(shared):
    image = LoadMammogram((368, 240), reduced_decoding=True)(shared / "data/dicom-wg04/MG1_J2KI.dcm")
    assert Geometry.to_original(image).matrix[0, 0] > 0
    assert not image[0, :60, 170:].any()
    assert image[0, 60:330, 5:60].min() > 0.1
