"""Against dcmtk: its rendering, and the files that its encoders write."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from monai_reshape.radiographs import read_radiograph
from tests.radiographs.making import lut, picture, write_dicom

pytestmark = pytest.mark.skipif(not shutil.which("dcmj2pnm"), reason="dcmtk is not installed")

WINDOW = {"WindowCenter": [1500, 300], "WindowWidth": [1200, 5000]}
CURVE = np.rint(np.linspace(0, 1, 3000) ** 0.5 * 65535)


def rendered(path, *options):
    target = path.with_suffix(".png")
    subprocess.run(["dcmj2pnm", "+on2", *options, path, target], check=True, capture_output=True)
    with Image.open(target) as image:
        return np.asarray(image) / 65535


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("signed", "tags", "options", "window"),
    [
        (False, {}, "+Wm", 0),
        (True, WINDOW, "+Wi 1", 0),
        (False, WINDOW, "+Wi 2", 1),
        (False, WINDOW | {"VOILUTFunction": "SIGMOID"}, "+Wi 1", 0),
        (True, WINDOW | {"RescaleSlope": -2, "RescaleIntercept": 700}, "+Wi 1", 0),
        (False, {"VOILUTSequence": lut(CURVE, 300)}, "+Wl 1", 0),
        (True, {"VOILUTSequence": lut(CURVE, -1500, descriptor_vr="SS")}, "+Wl 1", 0),
        (False, {"VOILUTSequence": lut(CURVE // 256, 300, 8, dtype="u1")}, "+Wl 1", 0),
        (False, {"ModalityLUTSequence": lut(CURVE // 16, 500, 16), **WINDOW}, "+Wi 2", 1),
    ],
)
def test_rendering(path, photometric, signed, tags, options, window):
    write_dicom(path, picture(12, signed), PhotometricInterpretation=photometric, **tags)
    expected = rendered(path, *options.split())
    # dcmtk rounds down at each step, and takes the white of an 8-bit LUT to be 256.
    assert_allclose(read_radiograph(path, window=window).pixels, expected, atol=1 / 255)


@pytest.mark.parametrize(("bits", "signed"), [(8, False), (12, False), (12, True), (16, True)])
@pytest.mark.parametrize(
    "command",
    [
        "dcmconv +tb -e",
        "dcmconv +ti -F +g",
        "dcmconv +td",
        "dcmcrle",
        "dcmcjpeg +fs 1",
        "dcmcjpeg +el +sv 6",
        "dcmcjpls",
    ],
)
def test_lossless_encoders(path, command, bits, signed):
    write_dicom(path, picture(bits, signed, (33, 41)), bits, VOILUTSequence=lut(CURVE, -1500 * signed))
    encoded = path.with_name("encoded")
    subprocess.run([*command.split(), path, encoded], check=True, capture_output=True)
    for window in (0, "range"):
        assert_array_equal(read_radiograph(encoded, window=window).pixels, read_radiograph(path, window=window).pixels)


@pytest.mark.parametrize("process", ["+eb", "+ee", "+ep"])
def test_lossy_encoders(path, process):
    encoded = path.with_name("encoded.dcm")
    subprocess.run(["dcmcjpeg", process, write_dicom(path, picture()), encoded], check=True, capture_output=True)
    assert_allclose(read_radiograph(encoded).pixels, rendered(encoded, "+Wm"), atol=0.012)
