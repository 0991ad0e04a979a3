"""Which images belong together: by patient, and for mammograms by exam and breast."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csgraph

from monai_reshape.data.decoding import for_each_file
from monai_reshape.errors import InputError, listing
from monai_reshape.radiographs import Header, read_header
from monai_reshape.tables import find_column
from monai_reshape.tables.cells import fold
from monai_reshape.tables.columns import is_off
from monai_reshape.tables.patients import is_placeholder
from monai_reshape.workflows.options.shared import BreastColumns

SIDE_COLUMNS = ("laterality", "image_laterality", "side", "left or right breast")
VIEW_COLUMNS = ("view", "view_position", "image view")
EXAM_COLUMNS = ("exam", "exam_id", "study_id", "study_instance_uid")
ACCESSION_COLUMNS = ("accession", "accession_number", "accession_no")
MAX_VIEWS = 16  # screening sets have up to 8 images of a breast
SIDES = {"l": "L", "left": "L", "r": "R", "right": "R", "": ""}


def join_patients(patients: pd.Series, links: pd.Series) -> pd.Series:
    """Give all patients who share a value of `links`, directly or through others, the first of their ids."""
    (own, names), shared = pd.factorize(patients), pd.factorize(links)[0]
    linked, nodes = shared >= 0, len(names) + len(links)
    graph = coo_array((np.ones(linked.sum()), (own[linked], len(names) + shared[linked])), shape=(nodes, nodes))
    return patients.groupby(csgraph.connected_components(graph)[1][own]).transform("min")


class Identities:
    """Adds the grouping columns to `images`, from its own columns or else the files' headers.

    A header's id, or even its hash, would identify a patient, so groups are numbered in order of their first image.

    Args:
        folder: where the images are.
        images: one row each, with ``image``. It is changed in place.
        note: takes what the user must know.
    """

    def __init__(self, folder: Path, images: pd.DataFrame, note: Callable[[str], None]) -> None:
        self.folder, self.images, self.note = folder, images, note

    @cached_property
    def headers(self) -> pd.Series:
        # In threads, since on a cold or networked disk nearly all the time is spent waiting.
        headers = for_each_file([self.folder / name for name in self.images["image"]], _header, "Headers")
        return pd.Series(list(headers), index=self.images.index, dtype=object)

    @property
    def header_ids(self) -> pd.Series:
        """Each image's PatientID, if it has one. Compare them, and store them nowhere."""
        ids = self.headers.map(lambda header: header.patient_id or "")
        return ids.mask((ids == "") | ids.map(is_placeholder))

    def add_patients(self, guessed: bool = False, exam_column: str | None = None) -> None:
        """Add ``patient``, unless the table gave it. Those `guessed` from folders are joined where headers say so."""
        if "patient" in self.images:
            if guessed and self.header_ids.nunique() > 1:
                self.images["patient"] = join_patients(self.images["patient"], self.header_ids)
            return
        ids = self.header_ids
        if unknown := int(ids.isna().sum()):
            self.note(
                f"{unknown:,} of {len(ids):,} images have no patient id in a table or a header, so each exam or image "
                "counts as a patient. If a patient has several, give a patient column, or the results mislead."
            )
            studies = self._studies(exam_column)
            ids = ids.fillna(("exam " + studies).mask(studies == ""))
        self.images["patient"] = self._first_images(ids).rank(method="dense").astype(int).map("patient-{:06d}".format)

    def add_breasts(self, options: BreastColumns) -> None:
        """Add ``laterality``, ``view``, ``exam`` and ``breast``."""
        images, sides = self.images, self._sides(options.laterality_column)
        views, stated = self._tag("ViewPosition"), self._column(VIEW_COLUMNS, options.view_column, "view_column")
        views = views if stated is None else stated.mask(stated == "", views)
        exams = self._first_images(images["patient"] + "\0" + self._studies(options.exam_column))
        images["laterality"], images["view"] = sides, views.str.upper()
        images["exam"] = (
            images["patient"] + "/" + exams.groupby(images["patient"]).rank(method="dense").astype(int).astype(str)
        )
        unknown = sides == ""
        alone = "image-" + (images[unknown].groupby("exam").cumcount() + 1).astype(str)
        images["breast"] = images["exam"] + "/" + sides.mask(unknown, alone)
        if (sizes := images.groupby("breast")["image"].transform("size")).max() > MAX_VIEWS:
            raise InputError(
                f"{sizes.max():,} images, such as {images.at[sizes.idxmax(), 'image']}, would count as views of one "
                "breast; their ids are probably placeholders, so give a table with patient and exam columns"
            )
        studies = self.headers.map(lambda header: header.study_id)
        if not options.exam_column and (joined := int((studies.groupby(images["breast"]).nunique() > 1).sum())):
            self.note(
                f"No two images share a study in their headers, so {joined:,} breasts are averaged across studies. "
                "If those are separate exams, give a table with an exam column."
            )
        if unknown.any():
            self.note(
                f"{unknown.sum():,} of {len(images):,} images have no laterality in a table or a header, so each "
                "counts as a breast. If a breast has several views, give a table with a laterality column."
            )

    def _sides(self, given: str | None) -> pd.Series:
        tagged = self._tag("ImageLaterality", "Laterality").map(lambda side: SIDES.get(fold(side), ""))
        if (column := self._column(SIDE_COLUMNS, given, "laterality_column")) is None:
            return tagged
        stated = column.map(fold).map(SIDES)
        if wrong := sorted(set(column[stated.isna()])):
            raise InputError(f"the column {column.name!r} must hold L or R (or left, right), but has {listing(wrong)}")
        disputed = self.images.loc[(stated != tagged) & (stated != "") & (tagged != ""), "image"].tolist()
        if disputed and not given:
            raise InputError(
                f"the column {column.name!r} and the headers disagree on the side of {listing(disputed)}; "
                f"choose with --laterality_column {column.name!r} or --laterality_column none"
            )
        return stated.mask(stated == "", tagged)

    def _studies(self, given: str | None) -> pd.Series:
        """Text that differs between a patient's exams, or is empty."""
        tagged = self.headers.map(lambda header: header.study_id or "")
        if not tagged[tagged != ""].duplicated().any():  # some anonymisers give every image a study of its own
            tagged = pd.Series("", index=tagged.index)
        stated = self._column(EXAM_COLUMNS, given, "exam_column")
        stated = self._column(ACCESSION_COLUMNS, given, "exam_column") if stated is None else stated
        if stated is None:
            return tagged
        # A column that was only recognised by its name may tell exams apart, but never join those of the headers.
        return stated.mask(stated == "", tagged) if given else stated + tagged

    def _column(self, names: tuple[str, ...], given: str | None, option: str) -> pd.Series | None:
        column = None if is_off(given) else find_column(self.images, names, given, f"--{option}", required=False)
        return self.images[column] if column else None

    def _tag(self, *tags: str) -> pd.Series:
        """The first of `tags` that each header has."""
        return self.headers.map(lambda header: next((header.tags[tag] for tag in tags if tag in header.tags), ""))

    def _first_images(self, ids: pd.Series) -> pd.Series:
        names = self.images["image"]
        return names.groupby(ids).transform("min").fillna(names)


def _header(file: Path) -> Header:
    try:
        return read_header(file)
    except InputError:
        return Header()  # reading the pixels reports it, together with every other bad file
