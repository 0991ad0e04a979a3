"""DICOM files for the tests, written by pydicom and so independent of the reader."""

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmwrite, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

PATIENT_NAME = "Secretname^Test"
PATIENT_ID = "SECRET-0042"


def encode_htj2k(pixels, bits):
    """The encoder takes its depth from the type, so code the level-shifted values and then state the true depth."""
    if bits == 8 * pixels.itemsize:
        return imagecodecs.htj2k_encode(pixels, reversible=True)
    signed = pixels.dtype.kind == "i"
    shifted = pixels.astype(np.int16) - (0 if signed else 2 ** (bits - 1))
    stream = bytearray(imagecodecs.htj2k_encode(shifted, reversible=True))
    stream[42] = signed << 7 | bits - 1
    return stream


# Transfer syntax, and a function of (pixels, bits).
LOSSLESS = {
    "jpeg-lossless": (
        uid.JPEGLosslessSV1,
        lambda pixels, bits: imagecodecs.jpeg8_encode(patterns(pixels, bits), lossless=True, bitspersample=bits),
    ),
    "jpeg-ls": (uid.JPEGLSLossless, lambda pixels, bits: imagecodecs.jpegls_encode(patterns(pixels, 16))),
    "jpeg-2000": (
        uid.JPEG2000Lossless,
        lambda pixels, bits: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=bits, reversible=True),
    ),
    "htj2k": (uid.HTJ2KLossless, encode_htj2k),
}
CODECS = LOSSLESS | {
    "jpeg": (uid.JPEGExtended12Bit, lambda pixels, bits: imagecodecs.jpeg8_encode(pixels, 98, bitspersample=bits))
}


def patterns(pixels, bits):
    """The low `bits` bits of each pixel, unsigned."""
    return (pixels.astype(np.int64) & (1 << bits) - 1).astype(f"u{pixels.itemsize}")


def picture(bits=12, signed=False, shape=(40, 56)):
    """A smooth, slightly noisy picture with no symmetry, which leaves both ends of its depth unused."""
    y, x = np.meshgrid(*(np.linspace(0, 1, side) for side in shape), indexing="ij")
    shade = 0.1 + 0.4 * x + 0.2 * y**2 + 0.2 * np.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) * 30)
    shade += np.random.default_rng(0).uniform(-0.01, 0.01, shape)
    values = np.rint(shade * 2**bits) - (2 ** (bits - 1) if signed else 0)
    return values.astype(f"{'i' if signed else 'u'}{1 if bits <= 8 else 2}")


def full_range(values):
    values = np.asarray(values, float)
    return (values - values.min()) / np.ptp(values)


def item(**tags):
    """A data set; a tuple (VR, value) forces a VR."""
    dataset = Dataset()
    for keyword, value in tags.items():
        if isinstance(value, tuple):
            dataset.add_new(keyword, *value)
        elif value is not None:
            setattr(dataset, keyword, value)
    return dataset


def lut(entries, first=0, depth=16, descriptor_vr="US", data_vr="OW", dtype="<u2"):
    """A Modality or VOI LUT sequence."""
    first = first % 65536 if descriptor_vr == "US" else first
    data = np.asarray(entries).astype(dtype).tobytes() if data_vr == "OW" else [int(entry) for entry in entries]
    return [item(LUTDescriptor=(descriptor_vr, [len(entries) % 65536, first, depth]), LUTData=(data_vr, data))]


def write_dicom(path, pixels, bits=12, syntax=uid.ExplicitVRLittleEndian, stream=None, fragments=1, bare=False, **tags):
    """Write `pixels`, or the codestream `stream` made from them. A tag given as None is left out."""
    order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
    bits = min(bits, 8 * pixels.itemsize)
    if stream is None:
        data = ("OW" if pixels.itemsize > 1 else "OB", pixels.astype(pixels.dtype.newbyteorder(order)).tobytes())
    else:
        data = ("OB", encapsulate([bytes(stream)], fragments))
    defaults = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.ComputedRadiographyImageStorage,
        "SOPInstanceUID": "1.2.3.4",
        "Modality": "CR",
        "Manufacturer": "Maker",
        "PatientName": PATIENT_NAME,
        "PatientID": PATIENT_ID,
        "SamplesPerPixel": 1 if pixels.ndim == 2 else 3,
        "PhotometricInterpretation": "MONOCHROME2" if pixels.ndim == 2 else "RGB",
        "PlanarConfiguration": None if pixels.ndim == 2 else 0,
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
        "PixelData": data,
    }
    dataset = item(**defaults | tags)
    if bare:
        if stream is not None:
            dataset["PixelData"].is_undefined_length = True
        dcmwrite(path, dataset, implicit_vr=syntax == uid.ImplicitVRLittleEndian, little_endian=order == "<")
    else:
        dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=syntax))
        dcmwrite(path, dataset, enforce_file_format=True)
    return path


def write_compressed(path, pixels, codec, bits=12, depth=None, edit=bytes, **options):
    """Write `pixels` in a codestream of `depth` bits, which `edit` may damage."""
    syntax, encode = CODECS[codec]
    return write_dicom(path, pixels, bits, syntax, edit(encode(pixels, depth or bits)), **options)
