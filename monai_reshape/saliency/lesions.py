"""``--lesions``: boxes, circles or mask files, in the pixels of the images' files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, count, did_you_mean, listing
from monai_reshape.radiographs import read_radiograph
from monai_reshape.radiographs.formats import identify
from monai_reshape.reports.detection import regions_of
from monai_reshape.reports.detection_tables import FINDING, Positions, case_numbers, image_names, positions_in
from monai_reshape.stats import detection
from monai_reshape.tables import find_column, list_files, parse_binary, read_table
from monai_reshape.tables.columns import columns_named, map_distinct, rows_of, source_of
from monai_reshape.tables.label_values import findings, label_key

MASK = ("mask", "mask_file", "mask_path", "segmentation")
KIND = (*FINDING, "finding_birads", "finding_categories", "severity", "pathology", "label")
EVERY_ROW = "all"


@dataclass(frozen=True)
class Outlines:
    """The lesions of one image.

    Attributes:
        regions: what a mark must hit; None if there is no lesion.
        mask: true on their pixels.
    """

    regions: detection.Boxes | detection.Spheres | detection.Masks | None
    mask: np.ndarray


class Lesions:
    """The rows of a lesion table, or the files of a folder of masks, each placed among `images`.

    Args:
        path: the table or the folder.
        images: the cohort's image names.
        dataset_dir: where a mask is looked for, if it is not found from the table's folder.
    """

    def __init__(self, path: Path, images: Sequence[str], dataset_dir: Path) -> None:
        if path.is_dir():
            table = pd.DataFrame({"image": (names := list_files(path)), "mask": names})
            table.attrs = {"source": str(path), "unit": "file"}
            table.index = pd.Index(names)
        else:
            table = read_table(path)
        self.folders = (path if path.is_dir() else path.parent, dataset_dir)
        self.mask_column = find_column(table, MASK, required=False)
        if self.mask_column:
            table = table[table[self.mask_column] != ""]
            self.rows = Positions(table, image_names(table), np.empty((len(table), 0)), None)
        else:
            self.rows = positions_in(table)
        if self.rows.table.empty:
            raise InputError(f"{path} holds no lesion; give one that does, or leave out --lesions")
        self.places = case_numbers(self.rows, images)
        if not (self.places >= 0).any():
            raise InputError(
                f"{path} has no lesion on any of these images: it names {listing(list(self.rows.images[:3]))}, "
                f"and the images are called like {listing(images[:3])}"
            )
        self.rule = "it lies on the lesion's mask"
        if not self.mask_column:
            if self.rows.points.shape[1] != 2:
                raise InputError(f"{path} has a third coordinate, but radiographs have two; remove that column")
            self.rule = regions_of(self.rows, self.places)[1]
        occult = find_column(self.rows.table, ("occult",), required=False)
        self.occult = np.zeros(len(self.places), bool)
        if occult:
            self.occult = parse_binary(self.rows.table.replace({occult: {"": "0"}}), occult)

    @property
    def has_kinds(self) -> bool:
        """Whether the table says what each lesion is."""
        return bool(columns_named(self.rows.table, KIND))

    def of_finding(self, names: Sequence[str], note: Callable[[str], None]) -> np.ndarray | None:
        """Return the mask of the rows that are one of `names`. None if the table has only other kinds."""
        table, wanted = self.rows.table, set(map(label_key, names))
        columns = columns_named(table, KIND)
        if not columns or wanted == {EVERY_ROW}:
            return np.ones(len(table), bool)
        for column in columns:
            if present := wanted & {key for cell in set(table[column]) for key in _keys(cell)}:
                if absent := [name for name in names if label_key(name) not in present]:
                    note(f"The lesion table has no {listing(absent)} in its column {column!r}.")
                return map_distinct(table[column], lambda cell: bool(_keys(cell) & wanted), bool)
        return None

    def unknown_finding(self, names: Sequence[str]) -> InputError:
        """Return the error for a finding that no row has."""
        table = self.rows.table
        kinds = sorted({kind for cell in set(table[columns_named(table, KIND)].stack()) for kind in findings(cell)})
        return InputError(
            f"{source_of(table)} has no lesion called {' or '.join(names)}, only {listing(kinds)}; name those that "
            f"count with --lesion_target, or give --lesion_target {EVERY_ROW}{did_you_mean(names[0], kinds)}"
        )

    def outlines(self, rows: np.ndarray, shape: tuple[int, int]) -> Outlines:
        """Return the lesions in these rows, which are numbered from 0, for an image of `shape`."""
        chosen, mask = self.rows[rows], np.zeros(shape, bool)
        if self.mask_column:
            mask = reduce(
                np.logical_or, (self._read_mask(name, shape) for name in chosen.table[self.mask_column]), mask
            )
            return Outlines(detection.Masks([0], [mask]) if mask.any() else None, mask)
        if (outside := np.sum((chosen.points < 0) | (chosen.points > shape[::-1]), axis=1) > 0).any():
            raise InputError(
                f"{rows_of(chosen.table, outside)}: the lesion lies outside its image, which is {shape[1]} wide and "
                f"{shape[0]} high; give positions in the pixels of the files in --dataset_dir"
            )
        # A table with a row for each of a lesion's findings repeats its outline.
        extents = np.asarray(chosen.radii() if chosen.boxes is None else chosen.boxes)
        chosen = chosen[~pd.DataFrame(np.column_stack([chosen.points, extents])).duplicated().to_numpy()]
        regions = regions_of(chosen, np.zeros(len(chosen.points), int))[0]
        down, across = (centres + 0.5 for centres in np.ogrid[: shape[0], : shape[1]])
        if isinstance(regions, detection.Boxes):
            for (left, top), (right, bottom) in zip(regions.low, regions.high, strict=True):
                mask |= ((left <= across) & (across < right)) & ((top <= down) & (down < bottom))
        else:
            for (x, y), radius in zip(regions.centres, regions.radii, strict=True):
                mask |= (across - x) ** 2 < radius**2 - (down - y) ** 2
        columns, lines = np.minimum(chosen.points.astype(int), np.array(shape[::-1]) - 1).T
        mask[lines, columns] = True  # a lesion smaller than a pixel still has one
        return Outlines(regions if len(rows) else None, mask)

    def _read_mask(self, name: str, shape: tuple[int, int]) -> np.ndarray:
        files = [folder / name.replace("\\", "/") for folder in self.folders]
        file = next((file for file in files if file.exists()), files[0])
        pixels = read_radiograph(file).pixels
        if pixels.shape != shape:
            raise InputError(
                f"{file} has {count(pixels.shape[0], 'row')} and {count(pixels.shape[1], 'column')}, but its image has "
                f"{shape[0]} and {shape[1]}; save the mask at the size of the image's file"
            )
        return pixels > (0.5 if identify(file) == "JPEG" else 0)  # JPEG blurs the edge into the background


def _keys(cell: str) -> set[str]:
    return {label_key(text) for text in (cell, *findings(cell))}
