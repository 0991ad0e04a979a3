"""``inference.yaml``'s saliency: a NIfTI file for each map and an overlay, in the geometry of the image's file."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from PIL import Image

from monai_reshape.files import atomic_path
from monai_reshape.radiographs import read_radiograph
from monai_reshape.radiographs.nifti import VIEWING_DIRECTION
from monai_reshape.reports.overlays import draw_overlay
from monai_reshape.workflows.options.trained_run import MarkingOptions
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.saliency.maps import MapInferer, check_saliency

TOP_LEVEL = np.iinfo(np.uint16).max
MAP_SUFFIXES = (".nii.gz", ".benign.nii.gz")
FAST_COMPRESSION = 1
DRAWN_FROM = 0.5  # every map has peaks, and a cross on a faint one would alarm


class MapWriter(MapInferer):
    """Writes each image's maps as it is scored: if ``--saliency`` says so, or else if the run's network localises."""

    def __init__(self, options: MarkingOptions, run: RunFolder, images: pd.DataFrame, network: object) -> None:
        assert options.dataset_dir and options.output_dir
        active = getattr(network, "localizes", False) if options.saliency is None else options.saliency
        self.names, self.folder = images["image"].tolist(), options.output_dir
        super().__init__(run.question, [options.dataset_dir / name for name in self.names], run.preprocessing(), active)
        if active:
            check_saliency(network, run.config["image_size"])

    def use(self, index: int, log_odds: np.ndarray) -> None:
        maps, name = self.place(index, log_odds), self.names[index]
        self.keep_marks(index, maps)
        original = read_radiograph(self.files[index])
        planes = [maps.probabilities(finding) for finding in range(len(log_odds))]
        for plane, suffix in zip(planes, MAP_SUFFIXES, strict=False):
            write_nifti(self.folder / "saliency" / f"{name}{suffix}", plane, original.spacing)
        points, scores = maps.marks(0)
        picture = draw_overlay(original.pixels, planes, marks=points[scores >= DRAWN_FROM])
        with atomic_path(self.folder / "overlays" / f"{name}.png") as partial:
            Image.fromarray(picture).save(partial, "PNG", compress_level=FAST_COMPRESSION)


def write_nifti(path: Path, probabilities: np.ndarray, spacing: tuple[float, float] | None) -> None:
    """Write a (rows, columns) map in 16 bits, with the axes that ITK gives a radiograph: x along a row, y down."""
    down, across = VIEWING_DIRECTION * np.array(spacing or (1, 1))
    image = nibabel.Nifti1Image(np.rint(probabilities.T * TOP_LEVEL).astype(np.uint16), np.diag([across, down, 1, 1]))
    image.header.set_slope_inter(1 / TOP_LEVEL, 0)
    image.header.set_xyzt_units("mm" if spacing else None)
    with atomic_path(path) as partial:
        partial.write_bytes(gzip.compress(image.to_bytes(), FAST_COMPRESSION, mtime=0))
