"""From a DICOM file's pixel data, in any transfer syntax, to grey samples (PS3.5 section 8, PS3.3 C.7.6.3)."""

import struct
from dataclasses import dataclass, replace
from itertools import pairwise

import imagecodecs
import numpy as np
from pydicom import uid

from monai_reshape.errors import InputError
from monai_reshape.radiographs import jpeg, jpeg2000
from monai_reshape.radiographs.container import DicomFile
from monai_reshape.radiographs.elements import Elements
from monai_reshape.radiographs.stored import Samples, as_codes, damaged, decoding, to_grey, truncated

ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"
GREY = ("MONOCHROME1", "MONOCHROME2")
PALETTE = "PALETTE COLOR"
LUMA_FIRST = ("YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422")
COLOUR = ("RGB", "YBR_ICT", "YBR_RCT", *LUMA_FIRST)


@dataclass(frozen=True)
class Layout:
    """What the header says about the pixel data. `shift` is the position of the lowest stored bit."""

    shape: tuple[int, int]
    channels: int
    photometric: str
    planar: bool
    allocated: int
    bits: int
    shift: int
    signed: bool

    @classmethod
    def of(cls, header: Elements) -> "Layout":
        """Read and check the Image Pixel module."""
        allocated, channels = header.word("BitsAllocated"), header.word("SamplesPerPixel", 1)
        if allocated not in (8, 16):
            raise InputError(f"BitsAllocated is {allocated}, and only 8 and 16 are read; export it at 8 to 16 bits")
        photometric = header.code("PhotometricInterpretation")
        if photometric not in {1: (*GREY, PALETTE), 3: COLOUR}.get(channels, ()):
            raise InputError(
                "PhotometricInterpretation is missing, unsupported or at odds with SamplesPerPixel; "
                "export it as MONOCHROME1, MONOCHROME2 or RGB"
            )
        bits = min(header.word("BitsStored") or allocated, allocated)
        top = header.word("HighBit") + 1
        return cls(
            shape=(header.word("Rows"), header.word("Columns")),
            channels=channels,
            photometric=photometric,
            planar=header.word("PlanarConfiguration") == 1,
            allocated=allocated,
            bits=bits,
            shift=top - bits if bits < top <= allocated else 0,
            signed=header.word("PixelRepresentation") == 1 and channels == 1,
        )

    @property
    def pixel_count(self) -> int:
        """Rows times columns."""
        return self.shape[0] * self.shape[1]


def read_samples(file: DicomFile, layout: Layout, cover: tuple[int, int] | None) -> Samples:
    """Decode the frame. With `cover`, JPEG 2000 may stop at a level of at least that many rows and columns."""
    if not file.encapsulated:
        return _cell_samples(_native_cells(file, layout), layout)
    frame = file.encapsulated_frame()
    if file.syntax == ENCAPSULATED_UNCOMPRESSED:
        with decoding("pixel data"):
            return _cell_samples(_arranged(np.frombuffer(frame, f"<u{layout.allocated // 8}"), layout), layout)
    # The bytes name the codec, since the transfer syntax may be missing or wrong.
    start = bytes(frame[:8])
    if start.startswith(jpeg.START):
        return _codestream_samples(jpeg.Jpeg(frame), layout, None)
    if start.startswith((jpeg2000.START, jpeg2000.BOXED_START)):
        return _codestream_samples(jpeg2000.Jpeg2000(frame), layout, cover)
    if start == struct.pack("<LL", layout.channels * layout.allocated // 8, 64):
        return _cell_samples(_run_length_cells(frame, layout), layout)
    if file.syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes):
        raise damaged("codestream")
    raise InputError("its pixel data is damaged or in an unsupported transfer syntax; export it uncompressed")


def _native_cells(file: DicomFile, layout: Layout) -> np.ndarray:
    width, order = layout.allocated // 8, file.header.order
    size = layout.pixel_count * width
    # 4:2:2 holds Y Y Cb Cr for each two pixels, unless it was decompressed and kept its label.
    halved = layout.photometric.endswith("422") and file.pixel_element.length < 3 * size
    frame = file.native_frame(size * (2 if halved else layout.channels), min(layout.shape))
    with decoding("pixel data"):
        if width == 1 and order == ">" and file.pixel_element.vr == b"OW":
            frame = np.frombuffer(frame, np.uint16).byteswap().data
        cells = np.frombuffer(frame, f"{order}u{width}")
        if halved:
            return cells.reshape(-1, 4)[:, :2].reshape(layout.shape)
        return _arranged(cells, layout)


def _arranged(cells: np.ndarray, layout: Layout) -> np.ndarray:
    cells = cells[: layout.pixel_count * layout.channels]
    if layout.planar:
        return cells.reshape(layout.channels, *layout.shape).transpose(1, 2, 0)
    return cells.reshape(*layout.shape, layout.channels)


def _run_length_cells(frame: memoryview, layout: Layout) -> np.ndarray:
    """PS3.5 annex G: a PackBits segment for each byte of each channel, the most significant first."""
    width = layout.allocated // 8
    planes: list[np.ndarray] = []
    with decoding("RLE data"):
        starts = struct.unpack_from(f"<{layout.channels * width}L", frame, 4)
        for start, end in pairwise((*starts, len(frame))):
            plane = imagecodecs.packbits_decode(bytes(frame[start:end]), out=layout.pixel_count + 128)
            if len(plane) < layout.pixel_count:
                raise truncated("RLE data")
            planes.append(np.frombuffer(plane, np.uint8, layout.pixel_count))
    if width == 2:
        planes = [high.astype(np.uint16) << 8 | low for high, low in zip(planes[::2], planes[1::2], strict=True)]
    return np.stack(planes, axis=-1).reshape(*layout.shape, layout.channels)


def _cell_samples(cells: np.ndarray, layout: Layout) -> Samples:
    if layout.photometric == "RGB" and layout.bits < layout.allocated:
        cells = cells >> layout.shift & (1 << layout.bits) - 1  # junk must go before the channels are mixed
        layout = replace(layout, shift=0)
    grey = cells[..., 0] if cells.ndim == 3 and layout.photometric in LUMA_FIRST else to_grey(cells)
    return Samples(as_codes(grey), layout.bits, layout.shift, layout.signed)


def _codestream_samples(
    stream: jpeg.Jpeg | jpeg2000.Jpeg2000, layout: Layout, cover: tuple[int, int] | None
) -> Samples:
    if stream.shape != layout.shape or stream.components not in (1, 3):
        raise damaged("codestream, whose size is not that in the header,")
    luma_first, level = layout.photometric in LUMA_FIRST, 0
    # A reduced level averages the samples, which is sound only if the codestream holds their true values.
    holds_values = stream.signed == layout.signed and stream.bits <= layout.bits
    if isinstance(stream, jpeg2000.Jpeg2000) and cover and holds_values:
        level = stream.coarsest_level(cover)
        codes = as_codes(stream.decode(luma_first, level))
    else:
        codes = as_codes(stream.decode(luma_first))
    if _holds_cells(codes, stream.bits, layout):
        return Samples(codes, layout.bits, layout.shift, layout.signed)
    # An unsigned stream that stops short of the high bit has no sign bit.
    signed = layout.signed and (stream.signed or stream.bits >= layout.bits)
    return Samples(codes, stream.bits, signed=signed, step=1 << level)


def _holds_cells(codes: np.ndarray, depth: int, layout: Layout) -> bool:
    """Whether a codestream deeper than BitsStored holds whole cells, junk and all, rather than deeper values.

    Encoders write both. Deeper values give themselves away: their high bits change by a carry from the low bits,
    between neighbours that are close in value, whereas a change in junk is a leap.
    """
    top = layout.bits + layout.shift
    if depth <= layout.bits or depth < top or (depth != layout.allocated and not layout.signed):
        return False
    rows = np.flatnonzero(codes.max(axis=1) >> top)
    lines = codes[rows[:: len(rows) // 64 + 1]].astype(np.int32)
    columns = np.flatnonzero(lines.max(axis=0, initial=0) >> top)
    changes = carries = 0
    for sample in (lines, codes[:, columns[:: len(columns) // 64 + 1]].T.astype(np.int32)):
        changed = np.diff(sample >> top) != 0
        changes += int(changed.sum())
        carries += int((np.abs(np.diff(sample)[changed]) < 1 << top - 1).sum())
    return 4 * carries <= changes
