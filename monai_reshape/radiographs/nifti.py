"""Two-dimensional NIfTI files, turned to rows and columns."""

import gzip
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from monai_reshape.errors import InputError
from monai_reshape.radiographs.options import ReadOptions
from monai_reshape.radiographs.stored import StoredImage, check_pixel_count, decoding, from_array

MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
# In the world of a NIfTI affine (right, anterior, superior), a viewer's columns and rows run against the axes.
VIEWING_DIRECTION = -1


def read_nifti(path: Path, options: ReadOptions, compressed: bool) -> StoredImage:
    """Decode a NIfTI-1 or NIfTI-2 file that has two axes longer than 1."""
    with decoding("NIfTI data"), gzip.open(path) if compressed else path.open("rb") as file:
        kind = nibabel.Nifti2Image if file.read(8)[4:7] == b"n+2" else nibabel.Nifti1Image
        file.seek(0)
        image = kind.from_stream(file)
        axes = [axis for axis, length in enumerate(image.shape) if length > 1]
        if len(axes) != 2 or axes[1] > 2:
            sides = " x ".join(map(str, image.shape))
            raise InputError(f"a multi-frame file or volume ({sides}); save one slice as a 2D image")
        check_pixel_count(image.shape[axes[1]], image.shape[axes[0]], options.max_pixels)
        pixels = np.asarray(image.dataobj).squeeze()
        file.read(1)  # gzip checks its sum on reaching the end
        if pixels.dtype.names:
            pixels = structured_to_unstructured(pixels)
        if pixels.dtype.kind not in "iuf":
            raise InputError("its pixels are complex numbers; save their magnitude")
        unit = MILLIMETRES.get(image.header.get_xyzt_units()[0], 1.0)
        spacing = [float(image.header.get_zooms()[axis]) * unit for axis in axes]
        directions = _stated_directions(image, axes)
    if directions is not None:
        world_axes = np.abs(directions).argmax(axis=0)
        pixels = np.flip(pixels, tuple(np.flatnonzero(np.sign(directions[world_axes, [0, 1]]) != VIEWING_DIRECTION)))
        if world_axes[0] > world_axes[1]:
            pixels, spacing = pixels.swapaxes(0, 1), spacing[::-1]
    known = all(0 < distance < np.inf for distance in spacing) and spacing != [1, 1]  # 1 is NIfTI's "not set"
    return replace(from_array(pixels.swapaxes(0, 1)), spacing=(spacing[1], spacing[0]) if known else None)


def _stated_directions(image: nibabel.Nifti1Image, axes: list[int]) -> np.ndarray | None:
    """The world direction of each image axis. An affine that only scales is a placeholder, and says nothing."""
    directions = image.affine[:3, axes]
    placeholder = np.array_equal(np.sign(directions), np.eye(3)[:, axes])
    return None if placeholder or not (image.header["sform_code"] or image.header["qform_code"]) else directions
