"""Damage for which a decoder still returns a picture."""

import numpy as np
import pydicom
import pytest
from PIL import Image

from monai_reshape.errors import InputError
from monai_reshape.radiographs import read_radiograph
from tests.radiographs.making import write_dicom

NOISE = np.random.default_rng(0).integers(0, 256, (96, 80), dtype=np.uint8)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.95])
def test_a_progressive_jpeg_cut_and_closed_again(tmp_path, mode, share):
    path = tmp_path / "a.jpg"
    Image.fromarray(NOISE).convert(mode).save(path, progressive=True, quality=95)
    assert np.corrcoef(read_radiograph(path).pixels.ravel(), NOISE.ravel())[0, 1] > 0.99
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))] + b"\xff\xd9")
    with pytest.raises(InputError, match="truncated"):
        read_radiograph(path)


def test_too_few_columns_would_shear_the_picture(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", NOISE.astype(np.uint16))
    dataset = pydicom.dcmread(path)
    dataset.Columns -= 1
    dataset.save_as(path)
    with pytest.raises(InputError, match="do not fit"):
        read_radiograph(path)
