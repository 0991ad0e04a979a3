"""Every way of wrapping the same pixels gives the same picture."""

import io

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from monai_reshape.radiographs import read_header, read_radiograph
from tests.radiographs.making import (
    LOSSLESS,
    PATIENT_ID,
    full_range,
    item,
    lut,
    patterns,
    picture,
    write_compressed,
    write_dicom,
)

NATIVE = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
DEPTHS = [(8, False), (8, True), (10, False), (12, True), (15, False), (16, False), (16, True)]


def exact_window(bits, signed=False):
    """A window under which a level is the pixel's share of its depth, so that a wrong scale or offset shows."""
    return {"WindowCenter": 0 if signed else 2 ** (bits - 1), "WindowWidth": 2**bits}


def check(path, pixels, bits, tolerance=1e-6):
    expected = (pixels.astype(float) + (2 ** (bits - 1) if pixels.dtype.kind == "i" else 0)) / (2**bits - 1)
    assert_allclose(read_radiograph(path).pixels, expected, atol=tolerance)


@pytest.mark.parametrize(("bits", "signed"), DEPTHS)
@pytest.mark.parametrize("syntax", [*NATIVE, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless])
def test_native_deflated_and_run_length(path, syntax, bits, signed):
    pixels = picture(bits, signed, (33, 41))
    write_dicom(path, pixels, bits, NATIVE[1] if syntax.is_compressed else syntax, **exact_window(bits, signed))
    if syntax.is_compressed:
        dataset = pydicom.dcmread(path)
        dataset.compress(syntax, encoding_plugin="pydicom")
        dataset.save_as(path)
    check(path, pixels, bits)


@pytest.mark.parametrize(("bits", "signed"), DEPTHS)
@pytest.mark.parametrize("codec", LOSSLESS)
def test_lossless_codecs_in_fragments(path, codec, bits, signed):
    pixels = picture(bits, signed, (33, 41))
    check(write_compressed(path, pixels, codec, bits, fragments=3, **exact_window(bits, signed)), pixels, bits)


@pytest.mark.parametrize("bits", [8, 12])
def test_lossy_jpeg(path, bits):
    check(write_compressed(path, picture(bits), "jpeg", bits, **exact_window(bits)), picture(bits), bits, 0.012)


@pytest.mark.parametrize("bits", [8, 16])
def test_lossy_htj2k_does_not_wrap_around_at_white(path, bits):
    pixels = np.zeros_like(picture(bits))
    pixels[10:30, 10:30] = 2**bits - 1
    stream = imagecodecs.htj2k_encode(pixels, 0.01, reversible=False)
    check(write_dicom(path, pixels, bits, uid.HTJ2K, stream, **exact_window(bits)), pixels, bits, 0.05)


@pytest.mark.parametrize("codec", LOSSLESS)
@pytest.mark.parametrize(
    ("used", "stated", "depth"), [(12, 12, 16), (12, 16, 12), (8, 12, 8), (14, 12, 14), (16, 12, 16)]
)
def test_codestream_depth_differs_from_bits_stored(path, codec, used, stated, depth):
    pixels = picture(used, shape=(80, 112))
    tags = {"BitsAllocated": 16, "BitsStored": stated, "HighBit": stated - 1, **exact_window(used)}
    check(write_compressed(path, pixels, codec, depth=depth, **tags), pixels, used)


@pytest.mark.parametrize("codec", LOSSLESS)
@pytest.mark.parametrize("junk", ["noise", "overlay", "sign"])
def test_junk_bits_inside_a_codestream(path, codec, junk):
    pixels = picture(12, signed=junk == "sign")
    cells = patterns(pixels, 12)
    if junk == "noise":
        cells |= np.random.default_rng(0).integers(0, 16, cells.shape, np.uint16) << 12
    elif junk == "overlay":
        cells[5:9] |= 1 << 12
    tags = {"PixelRepresentation": int(junk == "sign"), **exact_window(12, junk == "sign")}
    check(write_compressed(path, cells, codec, depth=16, **tags), pixels, 12)


def test_signed_pixels_in_an_unsigned_jpeg_2000_stream(path):
    pixels = picture(13, signed=True)
    write_compressed(path, patterns(pixels, 13), "jpeg-2000", 13, PixelRepresentation=1, **exact_window(13, True))
    check(path, pixels, 13)


@pytest.mark.parametrize("codec", ["jpeg-lossless", "jpeg-2000"])
def test_stream_that_stops_short_of_the_sign_bit_is_not_negative(path, codec):
    write_compressed(path, picture(), codec, 16, depth=12, PixelRepresentation=1, **exact_window(12))
    check(path, picture(), 12)


def test_fragments_with_a_stated_total_length(path):
    data = write_compressed(path, picture(), "jpeg-ls", **exact_window(12)).read_bytes()[:-8]
    header, fragments = data.split(b"OB\0\0\xff\xff\xff\xff")
    path.write_bytes(header + b"OB\0\0" + len(fragments).to_bytes(4, "little") + fragments)
    check(path, picture(), 12)


def test_htj2k_file_is_left_as_it_was(path):
    pixels = picture()
    pixels[-1] = 2048  # the row that makes the reader doubt the fast decoder
    before = write_compressed(path, pixels, "htj2k", **exact_window(12)).read_bytes()
    check(path, pixels, 12)
    assert path.read_bytes() == before


def test_private_sequence_of_unknown_vr_is_implicit_inside(path):
    data = write_dicom(path, picture(), **exact_window(12)).read_bytes()
    # The inner element's length reads as the VR "AA".
    sequence = b"\x09\0\1\x10UN\0\0\xff\xff\xff\xff" + b"\xfe\xff\0\xe0\xff\xff\xff\xff"
    sequence += b"\x09\0\2\x10AA\0\0" + bytes(0x4141) + b"\xfe\xff\x0d\xe0\0\0\0\0\xfe\xff\xdd\xe0\0\0\0\0"
    start = data.index(b"\x10\0\x10\0PN")
    path.write_bytes(data[:start] + sequence + data[start:])
    check(path, picture(), 12)


def test_boxed_jpeg_2000_under_a_wrong_syntax(path):
    stream = imagecodecs.jpeg2k_encode(picture(), codecformat="jp2", bitspersample=12, reversible=True)
    check(write_dicom(path, picture(), 12, uid.JPEGLosslessSV1, stream, **exact_window(12)), picture(), 12)


def test_big_endian_bytes_in_words(path):
    pixels = picture(8)
    swapped = ("OW", pixels.view("u2").byteswap().tobytes())
    check(write_dicom(path, pixels, 8, uid.ExplicitVRBigEndian, PixelData=swapped, **exact_window(8)), pixels, 8)


@pytest.mark.parametrize("name", ["IM0001", "1.2.840.1234", "scan.png", "scan.txt", "Röntgen 1.DCM"])
@pytest.mark.parametrize("syntax", NATIVE)
def test_any_name_without_preamble_or_meta(tmp_path, name, syntax):
    path = write_dicom(tmp_path / name, picture(), 12, syntax, bare=True, **exact_window(12))
    assert b"DICM" not in path.read_bytes()
    check(path, picture(), 12)
    assert read_header(path).patient_id == PATIENT_ID


@pytest.mark.parametrize("start", [128, 132])
def test_meta_without_preamble(path, start):
    path.write_bytes(write_compressed(path, picture(), "jpeg-ls", **exact_window(12)).read_bytes()[start:])
    check(path, picture(), 12)


def test_compressed_without_meta(path):
    check(write_compressed(path, picture(), "jpeg-2000", bare=True, **exact_window(12)), picture(), 12)


def test_implicit_data_labelled_explicit(path):
    body = write_dicom(path, picture(), 12, NATIVE[0], bare=True, **exact_window(12)).read_bytes()
    labelled = write_dicom(path, picture()).read_bytes()
    path.write_bytes(labelled[: labelled.index(b"\x08\0\x05\0CS")] + body)
    check(path, picture(), 12)


def test_deflated_file_with_a_long_header(path):
    tags = {"ICCProfile": bytes(300_000), **exact_window(12)}
    check(write_dicom(path, picture(), 12, uid.DeflatedExplicitVRLittleEndian, **tags), picture(), 12)


@pytest.mark.parametrize("syntax", NATIVE)
@pytest.mark.parametrize("undefined", [False, True])
def test_nested_items_do_not_pass_for_the_image(path, syntax, undefined):
    icon = item(
        Rows=2, Columns=2, WindowCenter=1, WindowWidth=1, PixelData=("OB", bytes(4)), VOILUTSequence=lut([0, 9])
    )
    dataset = pydicom.dcmread(write_dicom(path, picture(), 12, syntax, IconImageSequence=[icon], **exact_window(12)))
    dataset["IconImageSequence"].is_undefined_length = undefined
    dataset.IconImageSequence[0].is_undefined_length_sequence_item = undefined
    dataset.DataSetTrailingPadding = bytes(10)
    dataset.save_as(path)
    check(path, picture(), 12)


def test_compressed_icon(path):
    dataset = pydicom.dcmread(write_compressed(path, picture(), "jpeg-ls", **exact_window(12)))
    dataset.IconImageSequence = [item(PixelData=("OB", encapsulate([imagecodecs.jpegls_encode(picture(8))])))]
    dataset["IconImageSequence"].is_undefined_length = True
    dataset.IconImageSequence[0].is_undefined_length_sequence_item = True
    dataset.IconImageSequence[0]["PixelData"].is_undefined_length = True
    dataset.save_as(path)
    check(path, picture(), 12)


GREY = picture(8)
NEUTRAL = np.full_like(GREY, 128)
RGB = np.dstack([GREY] * 3)


@pytest.mark.parametrize(
    ("photometric", "planar", "data"),
    [
        ("RGB", 0, RGB),
        ("RGB", 1, np.stack([GREY] * 3)),
        ("YBR_FULL", 0, np.dstack([GREY, NEUTRAL, NEUTRAL])),
        ("YBR_FULL", 1, np.stack([GREY, NEUTRAL, NEUTRAL])),
        ("YBR_FULL_422", 0, np.hstack([GREY.reshape(-1, 2), NEUTRAL.reshape(-1, 2)])),
    ],
)
def test_grey_stored_as_colour(path, photometric, planar, data):
    tags = {
        "PhotometricInterpretation": photometric,
        "PlanarConfiguration": planar,
        "PixelData": ("OB", data.tobytes()),
    }
    write_dicom(path, RGB, WindowCenter=10, WindowWidth=10, **tags)
    assert_allclose(read_radiograph(path).pixels, full_range(GREY), atol=1e-6)


@pytest.mark.parametrize(
    ("codec", "photometric"),
    [("jpeg", "YBR_FULL_422"), ("jpeg", "RGB"), ("jpeg-ls", "RGB"), ("jpeg-2000", "YBR_RCT"), ("htj2k", "YBR_RCT")],
)
def test_compressed_colour_becomes_its_luminance(path, codec, photometric):
    colour = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
    write_compressed(path, colour, codec, 8, PhotometricInterpretation=photometric)
    expected = np.asarray(Image.fromarray(colour).convert("L")) / 255
    assert_allclose(read_radiograph(path, window=(128, 256)).pixels, expected, atol=0.015)


def test_jpeg_that_keeps_rgb(path):
    colour, stream = Image.fromarray(np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])), io.BytesIO()
    colour.save(stream, "JPEG", quality=98, keep_rgb=True)
    write_dicom(path, RGB, 8, uid.JPEGBaseline8Bit, stream.getvalue(), PhotometricInterpretation="YBR_FULL")
    assert_allclose(read_radiograph(path, window=(128, 256)).pixels, np.asarray(colour.convert("L")) / 255, atol=0.015)


def test_palette(path):
    entries = np.random.default_rng(0).permutation(256).astype("<u2") * 257
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = ("US", [256, 0, 16])
        tags[f"{colour}PaletteColorLookupTableData"] = entries.tobytes()
    assert_allclose(read_radiograph(write_dicom(path, GREY, **tags)).pixels, full_range(entries[GREY]), atol=1e-6)
