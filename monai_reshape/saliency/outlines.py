"""Which lesions belong to which of a network's maps, and where they lie in its inputs."""

from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape import ranks
from monai_reshape.cohorts import Cohort
from monai_reshape.data.decoding import for_each_file
from monai_reshape.errors import InputError, count, listing
from monai_reshape.saliency.lesions import Lesions, Outlines
from monai_reshape.transforms import Geometry

NO_ROWS = np.empty(0, int)
MASK_SIDE, FULL = 256, 255  # the most pixels along a kept mask, and its level where a lesion covers a whole pixel


def reduced_shape(shape: tuple[int, ...], side: int) -> tuple[int, int]:
    """Return the last two of `shape`, shrunk in proportion until the longer is no more than `side`."""
    rows, columns = (max(round(length * min(side / max(shape[-2:]), 1)), 1) for length in shape[-2:])
    return rows, columns


class CohortOutlines:
    """The outlined lesions of a cohort. Building it reads and checks them all; every rank must do that.

    Args:
        cohort: the images, with their cache.
        path: the table of lesions, or the folder of masks.
        lesion_target: the kinds of lesion that the first map should find, if the task names them otherwise.

    Attributes:
        rows: for each outlined map, {image: its rows among the `lesions`}.
        masks: for each outlined map, {image: its visible lesions in the network's input, from 0 to `FULL`}.
        shape: of those masks.
    """

    def __init__(self, cohort: Cohort, path: Path, lesion_target: list[str] | None = None) -> None:
        self.lesions = Lesions(path, cohort.images["image"].tolist(), cohort.folder)
        self.rows = self._select(cohort, lesion_target)
        self.shape = reduced_shape(cohort.inputs.shape, MASK_SIDE)
        self.masks: dict[int, dict[int, np.ndarray]] = {number: {} for number in self.rows}
        ranks.on_first_rank(lambda: self._read_masks(cohort))
        self.masks = ranks.gather(self.masks)[0]

    def in_file(self, index: int, number: int, shape: tuple[int, int]) -> tuple[Outlines, Outlines, int]:
        """Return an image's visible lesions for one map, its occult ones, and the number of those.

        Args:
            index: of the image.
            number: of the map.
            shape: of the image's file.
        """
        rows = self.rows[number].get(index, NO_ROWS)
        occult = self.lesions.occult[rows]
        return self.lesions.outlines(rows[~occult], shape), self.lesions.outlines(rows[occult], shape), occult.sum()

    def check_training(self, cohort: Cohort) -> None:
        """Refuse to learn from a `cohort` without a training outline, and note the maps that have none."""
        training, specs = cohort.within("train"), cohort.task.maps
        bare = [spec.name for number, spec in enumerate(specs) if not training[list(self.masks.get(number, ()))].any()]
        if len(bare) == len(specs):
            raise InputError("--train_on_lesions has nothing to learn from: no training image has a visible outline")
        if bare:
            cohort.note(f"No training image has an outline of {listing(bare)}, so labels alone teach those maps.")

    def _select(self, cohort: Cohort, lesion_target: list[str] | None) -> dict[int, dict[int, np.ndarray]]:
        lesions, places, specs = self.lesions, self.lesions.places, cohort.task.maps
        if len(cohort.task.names) > 1 and (lesion_target or not lesions.has_kinds):
            raise InputError(
                "with --findings, --lesions needs a column that names each finding, and no --lesion_target"
            )
        taken, named = np.zeros(len(places), bool), np.zeros(len(places), bool)
        shown, selected = cohort.task.shown(cohort.images), {}
        for number, spec in enumerate(specs[: shown.shape[1]]):
            kinds = spec.lesions if number else lesion_target or spec.lesions
            if (own := lesions.of_finding(kinds, cohort.note)) is None:
                continue
            chosen = own & (places >= 0) & (shown[places, number] == 1) & ~(taken & (spec.role != "target"))
            taken, named = taken | chosen, named | (own & (spec.role == "target"))
            if chosen.any() or spec.role != "target":
                rows = np.flatnonzero(chosen)
                selected[number] = {int(at): rows[n] for at, n in pd.Series(rows).groupby(places[rows]).indices.items()}
        if not named.any():
            raise lesions.unknown_finding(lesion_target or specs[0].lesions)
        if not any(specs[number].role == "target" for number in selected):
            raise InputError(f"no lesion of --lesions lies on an image with {specs[0].name}; check both")
        if stray := int((named & (places >= 0) & ~taken).sum()):
            cohort.note(f"Not counted, since their images are labelled as without it: {count(stray, 'lesion')}.")
        return selected

    def _read_masks(self, cohort: Cohort) -> None:
        files = cohort.files
        outlined = {files[at]: at for rows in self.rows.values() for at in rows}

        def read(file: Path) -> dict[int, np.ndarray]:
            onto_input, index = Geometry.from_original(cohort.inputs.read_again(file)), outlined[file]
            shrunk = Geometry.resizing(onto_input.target_shape, self.shape).matrix @ onto_input.matrix
            onto_mask = Geometry(shrunk, onto_input.source_shape, self.shape)
            return {
                number: onto_mask.saliency(self.in_file(index, number, onto_mask.source_shape)[0].mask)
                for number, rows in self.rows.items()
                if index in rows
            }

        for index, found in zip(outlined.values(), for_each_file(list(outlined), read, "Lesions"), strict=True):
            for number, shares in found.items():
                if (mask := np.rint(shares * FULL).astype(np.uint8)).any():  # or it is occult, or was cropped off
                    self.masks[number][index] = mask
