"""The formulas of PS3.3 C.11, written out pixel by pixel."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pydicom import uid

from monai_reshape.errors import InputError
from monai_reshape.radiographs import read_radiograph
from tests.radiographs.making import full_range, item, lut, patterns, picture, write_dicom

NATIVE = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
ENTRIES = st.lists(st.integers(0, 65535), max_size=40).map(lambda entries: [*entries, 65535, 7])


@np.vectorize
def windowed(x, c, w, function="LINEAR"):
    if function == "SIGMOID":
        return 1 / (1 + math.exp(min(-4 * (x - c) / w, 700)))
    if function == "LINEAR_EXACT":
        return 0.0 if x <= c - w / 2 else 1.0 if x > c + w / 2 else (x - c) / w + 0.5
    return 0.0 if x <= c - 0.5 - (w - 1) / 2 else 1.0 if x > c - 0.5 + (w - 1) / 2 else (x - (c - 0.5)) / (w - 1) + 0.5


def looked_up(values, entries, first):
    return np.asarray(entries)[np.clip(values.astype(int) - first, 0, len(entries) - 1)]


def curve(count, white):
    return np.rint(np.linspace(0, 1, count) ** 0.6 * white)


def check(path, expected, **options):
    pixels = read_radiograph(path, **options).pixels
    assert pixels.dtype == np.float32
    assert_allclose(pixels, expected, atol=1e-6)


@given(
    bits=st.integers(8, 16),
    signed=st.booleans(),
    shift=st.integers(0, 8),
    slope=st.sampled_from([1, 0.25, 3, -1, -1.5]),
    intercept=st.integers(-3000, 3000),
    function=st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID"]),
    share=st.floats(0.01, 4),
    inverted=st.booleans(),
    syntax=st.sampled_from(NATIVE),
)
def test_whole_pipeline_with_junk_in_unused_bits(
    tmp_path_factory, bits, signed, shift, slope, intercept, function, share, inverted, syntax
):
    stored, shift = picture(bits, signed, (9, 13)).astype(np.int64), min(shift, 16 - bits)
    junk = np.random.default_rng(1).integers(0, 65536, stored.shape) & ~((1 << bits) - 1 << shift)
    cells = (patterns(stored, bits).astype(np.int64) << shift | junk).astype(np.uint16)
    values = stored * slope + intercept
    center, width = round(values.mean(), 1), round(np.ptp(values) * share + 1, 1)
    path = write_dicom(
        tmp_path_factory.mktemp("pipeline") / "image",
        cells,
        bits,
        syntax,
        HighBit=bits + shift - 1,
        PixelRepresentation=int(signed),
        RescaleSlope=slope,
        RescaleIntercept=intercept,
        WindowCenter=center,
        WindowWidth=width,
        VOILUTFunction=function,
        PhotometricInterpretation="MONOCHROME1" if inverted else "MONOCHROME2",
    )
    expected = windowed(values, center, width, function)
    check(path, 1 - expected if inverted else expected)


@pytest.mark.parametrize(("function", "width"), [(None, 1), (None, 2), ("LINEAR_EXACT", 0.5), ("SIGMOID", 0.001)])
def test_narrow_windows(path, function, width):
    pixels = np.arange(94, 106, dtype=np.uint16).reshape(3, 4)
    write_dicom(path, pixels, WindowCenter=100, WindowWidth=width, VOILUTFunction=function)
    check(path, windowed(pixels.astype(float), 100, width, function))


@pytest.mark.parametrize(
    ("center", "width"), [(None, None), ("", ""), (2000, 0), (2000, -5), (2000, 0.5), (2000, None), (None, 100)]
)
def test_unusable_window_gives_the_range_after_rescale(path, center, width):
    write_dicom(path, picture(), WindowCenter=center, WindowWidth=width, RescaleSlope=-2, VOILUTSequence=[])
    check(path, 1 - full_range(picture()))


def test_choice_among_luts_and_windows(path):
    pixels, entries = picture().astype(float), curve(4096, 65535)
    windows = {"WindowCenter": [1500, 2500], "WindowWidth": [1000, 20000]}
    check(write_dicom(path, picture(), **windows), windowed(pixels, 1500, 1000))
    write_dicom(path, picture(), VOILUTSequence=lut(entries), **windows)
    check(path, looked_up(pixels, entries, 0) / 65535)
    check(path, windowed(pixels, 2500, 20000), window=2)
    check(path, full_range(pixels), window="range")
    check(path, windowed(pixels, 900, 700), window=(900, 700))
    with pytest.raises(InputError, match="has only 3"):
        read_radiograph(path, window=3)


@pytest.mark.parametrize(
    ("photometric", "shape", "inverted"),
    [
        ("MONOCHROME1", None, True),
        ("MONOCHROME1", "INVERSE", True),
        ("MONOCHROME1", "IDENTITY", True),
        ("MONOCHROME2", "INVERSE", True),
        ("MONOCHROME2", "IDENTITY", False),
    ],
)
def test_inverted_once_after_the_window(path, photometric, shape, inverted):
    tags = {"PhotometricInterpretation": photometric, "PresentationLUTShape": shape}
    write_dicom(path, picture(), WindowCenter=1000, WindowWidth=900, **tags)
    expected = windowed(picture().astype(float), 1000, 900)
    check(path, 1 - expected if inverted else expected)


@pytest.mark.parametrize("syntax", NATIVE)
@pytest.mark.parametrize(
    ("bits", "signed", "count", "first", "white", "options"),
    [
        pytest.param(16, False, 65536, 0, 65535, {}, id="0 entries"),
        pytest.param(16, False, 9000, 40000, 65535, {}, id="large unsigned first"),
        pytest.param(16, True, 65536, -32768, 65535, {"descriptor_vr": "SS"}, id="whole signed range"),
        pytest.param(12, True, 1000, -600, 65535, {}, id="signed first written as US"),
        pytest.param(12, False, 1000, 900, 4095, {"depth": 12, "data_vr": "US"}, id="US data"),
        pytest.param(12, False, 2001, 500, 255, {"depth": 8, "dtype": "u1"}, id="8-bit entries, packed"),
        pytest.param(12, False, 2000, 500, 255, {"depth": 8}, id="8-bit entries in words"),
        pytest.param(12, False, 2000, 500, 255, {"dtype": "u1"}, id="packed, and overstated"),
        pytest.param(12, False, 4096, 0, 4095, {}, id="overstated depth"),
        pytest.param(12, False, 4096, 0, 4095, {"depth": 8}, id="understated depth"),
    ],
)
def test_voi_lut(path, syntax, bits, signed, count, first, white, options):
    pixels, entries = picture(bits, signed), curve(count, white)
    sequence = lut(entries, first, **options)
    if signed and syntax == uid.ImplicitVRLittleEndian:
        sequence = lut(entries, first)  # the same bytes, with no VR to tell the sign
    if syntax == uid.ExplicitVRBigEndian and sequence[0]["LUTData"].VR == "OW":
        data = sequence[0].LUTData
        sequence[0].LUTData = np.frombuffer(data + b"\0" * (len(data) % 2), "u2").byteswap().tobytes()
    check(write_dicom(path, pixels, bits, syntax, VOILUTSequence=sequence), looked_up(pixels, entries, first) / white)


@given(
    signed=st.booleans(),
    modality=ENTRIES,
    voi=ENTRIES,
    below=st.integers(0, 40),
    first=st.integers(-60, 60),
    syntax=st.sampled_from(NATIVE),
)
def test_any_modality_lut_followed_by_any_voi_lut(tmp_path_factory, signed, modality, voi, below, first, syntax):
    pixels = (np.arange(-64, 64) + 64 * (not signed)).astype("i2" if signed else "u2").reshape(8, 16)
    first, voi_first = first if signed else abs(first), max(modality[0] - below, 0)
    stored = {"dtype": ">u2" if syntax == uid.ExplicitVRBigEndian else "<u2"}
    tags = {"ModalityLUTSequence": lut(modality, first, **stored), "VOILUTSequence": lut(voi, voi_first, **stored)}
    path = write_dicom(tmp_path_factory.getbasetemp() / "tables", pixels, 12, syntax, **tags)
    check(path, looked_up(looked_up(pixels, modality, first), voi, voi_first) / 65535)


def test_voi_lut_that_stops_short_of_white_is_not_stretched(path):
    entries = curve(4096, 30000)
    check(write_dicom(path, picture(), VOILUTSequence=lut(entries)), looked_up(picture(), entries, 0) / 65535)


def test_voi_lut_takes_its_sign_from_the_rescale(path):
    entries = curve(2000, 65535)
    write_dicom(path, picture(), 12, NATIVE[0], RescaleIntercept=-2000, VOILUTSequence=lut(entries, -1000))
    check(path, looked_up(picture() - 2000.0, entries, -1000) / 65535)


@pytest.mark.parametrize(("signed", "first"), [(False, 700), (True, -1200)])
def test_modality_lut_comes_before_the_window_and_replaces_the_rescale(path, signed, first):
    pixels, entries = picture(12, signed), curve(2000, 50000)[::-1]
    values = looked_up(pixels, entries, first)
    tags = {"ModalityLUTSequence": lut(entries, first), "RescaleSlope": 5}
    check(write_dicom(path, pixels, **tags), full_range(values))
    check(write_dicom(path, pixels, WindowCenter=30000, WindowWidth=25000, **tags), windowed(values, 30000, 25000))
    voi = curve(9000, 65535)
    check(write_dicom(path, pixels, VOILUTSequence=lut(voi, 35000), **tags), looked_up(values, voi, 35000) / 65535)
    check(write_dicom(path, pixels, SOPClassUID=uid.XRayAngiographicImageStorage, **tags), full_range(pixels))


def test_enhanced_object_keeps_its_window_in_functional_groups(path):
    shared = item(
        PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=-5)],
        PixelMeasuresSequence=[item(PixelSpacing=[0.1, 0.2])],
    )
    frame = item(FrameVOILUTSequence=[item(WindowCenter=3000, WindowWidth=2000)])
    write_dicom(path, picture(), SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=[frame])
    check(path, windowed(picture() * 2.0 - 5, 3000, 2000))
    assert read_radiograph(path).spacing == (0.1, 0.2)


@pytest.mark.parametrize("options", [{}, {"equalize": True}, {"dynamic_window": True}])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("signed", "border", "tags"),
    [
        (False, [4095], {"PixelPaddingValue": ("US", 4095)}),
        (False, [0], {"PixelPaddingValue": ("US", 0), "WindowCenter": 500, "WindowWidth": 9000}),
        (False, [4000, 4050, 4095], {"PixelPaddingValue": ("US", 4095), "PixelPaddingRangeLimit": ("US", 4000)}),
        (True, [-2000], {"PixelPaddingValue": ("SS", -2000), "RescaleIntercept": 100}),
        (True, [-2000], {"PixelPaddingValue": ("US", 63536)}),
    ],
)
def test_padding_is_black_and_changes_nothing_else(path, options, photometric, signed, border, tags):
    inner = picture(12, signed)
    padded = np.hstack([np.resize(border, (len(inner), 30)).astype(inner.dtype), inner])
    expected = read_radiograph(
        write_dicom(path, inner, PhotometricInterpretation=photometric, **tags), **options
    ).pixels
    write_dicom(path, padded, PhotometricInterpretation=photometric, **tags)
    check(path, np.pad(expected, ((0, 0), (30, 0))), **options)


@pytest.mark.parametrize("padding", [None, ("US", 7)])
def test_blank_image_is_black(path, padding):
    write_dicom(path, np.full((8, 8), 7, np.uint16), PixelPaddingValue=padding)
    check(path, np.zeros((4, 4)), size=4, equalize=True, dynamic_window=True)


def test_numbers_as_exporters_write_them(path):
    write_dicom(path, picture(), RescaleSlope=0, WindowCenter="1500.5", WindowWidth="+2.0E3")
    path.write_bytes(path.read_bytes().replace(b"1500.5", b"1500,5"))
    check(path, windowed(picture().astype(float), 1500.5, 2000))


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"RescaleSlope": ("LO", "one")}, "RescaleSlope"),
        ({"WindowCenter": 5, "WindowWidth": 9, "VOILUTFunction": "CUBIC"}, "VOILUTFunction"),
        ({"VOILUTSequence": [item(LUTDescriptor=("US", [4096, 0, 16]), LUTData=("OW", bytes(5000)))]}, "LUT data"),
    ],
)
def test_senseless_transform_is_refused(path, tags, cause):
    with pytest.raises(InputError, match=cause):
        read_radiograph(write_dicom(path, picture(), **tags))
