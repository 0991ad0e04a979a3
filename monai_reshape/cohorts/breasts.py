"""Which mammograms are views of one breast in one exam."""

import re

import pandas as pd

from monai_reshape.cohorts.cohort import Cohort
from monai_reshape.deployment.decisions import first_names
from monai_reshape.errors import InputError, listing
from monai_reshape.options import Options
from monai_reshape.tables import find_column, identity
from monai_reshape.tables.cells import fold, is_missing, words
from monai_reshape.tables.columns import is_off

SIDE_COLUMNS = ("laterality", "image_laterality", "side", "left or right breast")
VIEW_COLUMNS = ("view", "view_position", "image view")
EXAM_COLUMNS = ("exam", "exam_id", "study_id", "study_instance_uid")
ACCESSION_COLUMNS = ("accession", "accession_number", "accession_no")
# A column with such a word in its header, or with dates in its cells, cannot differ within an exam.
OCCASION = re.compile(r".*(date|datum|fecha|year|visit|timepoint|episode|encounter).*|age|round|exam|study|session")
DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}|[^\W\d]{3,9}\.? \d\d?,? \d{4}")
TIME_OF_DAY = re.compile(r"[T ]+\d\d?:\d\d.*")
MAX_VIEWS = 16  # screening sets have up to 8 images of a breast
SIDES = {"l": "L", "left": "L", "r": "R", "right": "R", "": ""}


def studies_of(cohort: Cohort, given: str | None) -> pd.Series:
    """Return the id of each image's exam, from the column `given`, a usual one or the headers; or ""."""
    tagged = cohort.headers.map(lambda header: header.study_id or "").astype(object)
    if not tagged[tagged != ""].duplicated().any():  # some anonymisers give every image a study of its own
        tagged = pd.Series("", tagged.index, dtype=object)
    stated = _column(cohort, EXAM_COLUMNS, given, "exam_column")
    stated = _column(cohort, ACCESSION_COLUMNS, given, "exam_column") if stated is None else stated
    if stated is None:
        return tagged
    stated = stated.map(identity).astype(object)
    # A column that was only recognised by its name may tell exams apart, but never join those of the headers.
    return stated.mask(stated == "", tagged) if given else stated + tagged


def add_breasts(cohort: Cohort, options: Options) -> None:
    """Add ``laterality``, ``view``, ``exam`` and ``breast``, from the table's columns or else the headers."""
    images, sides = cohort.images, _sides(cohort, options.laterality_column)
    views, stated = _tag(cohort, "ViewPosition"), _column(cohort, VIEW_COLUMNS, options.view_column, "view_column")
    views = (views if stated is None else stated.mask(stated == "", views)).str.upper()
    visits = studies_of(cohort, options.exam_column)
    visits += "" if options.exam_column else _occasions(cohort).astype(object)
    exams = first_names(images["image"], images["patient"].astype(object) + "\0" + visits)
    images["laterality"], images["view"] = sides, views
    numbers = exams.groupby(images["patient"]).rank(method="dense").astype(int).astype(str)
    images["exam"] = images["patient"] + "/" + numbers
    unknown = sides == ""
    alone = "image-" + (images[unknown].groupby("exam").cumcount() + 1).astype(str)
    images["breast"] = images["exam"] + "/" + sides.mask(unknown, alone)
    if (sizes := images.groupby("breast")["image"].transform("size")).max() > MAX_VIEWS:
        raise InputError(
            f"{sizes.max():,} images, such as {images.at[sizes.idxmax(), 'image']}, would count as views of one "
            "breast; their ids are probably placeholders, so give a table with patient and exam columns"
        )
    # Two images of unknown view are the usual pair.
    repeated = images.groupby(["breast", "view"])["image"].transform("size") > 1 + (views == "")
    if not options.exam_column and (unclear := images.loc[repeated & (visits == ""), "image"].tolist()):
        raise InputError(
            f"nothing says whether these repeated views of a breast are of one exam or of several: {listing(unclear)}; "
            "name the column of exams or dates with --exam_column, or give --exam_column none if each patient has one"
        )
    studies = cohort.headers.map(lambda header: header.study_id)
    if not options.exam_column and (joined := int((studies.groupby(images["breast"]).nunique() > 1).sum())):
        cohort.note(
            f"No two images share a study in their headers, so {joined:,} breasts are averaged across studies. "
            "If those are separate exams, give a table with an exam column."
        )
    if unknown.any():
        cohort.note(
            f"{unknown.sum():,} of {len(images):,} images have no laterality in a table or a header, so each "
            "counts as a breast. If a breast has several views, give a table with a laterality column."
        )


def _occasions(cohort: Cohort) -> pd.Series:
    """Text that differs between images of different days, ages or visits; empty if nothing tells."""
    found = cohort.headers.map(lambda header: header.study_date or "").astype(object)
    for name, cells in cohort.images.select_dtypes(exclude=["number", "bool"]).items():
        days = {cell: TIME_OF_DAY.sub("", cell) for cell in set(cells) if not is_missing(cell) and identity(cell)}
        is_named = any(map(OCCASION.fullmatch, words(str(name))))
        if name not in ("image", "patient") and days and (is_named or all(map(DATE.fullmatch, days.values()))):
            found += cells.map({cell: f"\0{_day(day)}" for cell, day in days.items()}).astype(object).fillna("")
    return found


def _day(text: str) -> object:
    """One value for the spellings of a day. Taking its month for its day could only join two exams by chance."""
    day = pd.to_datetime(text, format="mixed", errors="coerce") if DATE.fullmatch(text) else None
    return identity(text) if day is None or pd.isna(day) else day.date()


def _sides(cohort: Cohort, given: str | None) -> pd.Series:
    tagged = _tag(cohort, "ImageLaterality", "Laterality").map(lambda side: SIDES.get(fold(side), ""))
    if (column := _column(cohort, SIDE_COLUMNS, given, "laterality_column")) is None:
        return tagged
    stated = column.map(fold).map(SIDES)
    if wrong := sorted(set(column[stated.isna()])):
        raise InputError(f"the column {column.name!r} must hold L or R (or left, right), but has {listing(wrong)}")
    disputed = cohort.images.loc[(stated != tagged) & (stated != "") & (tagged != ""), "image"].tolist()
    if disputed and not given:
        raise InputError(
            f"the column {column.name!r} and the headers disagree on the side of {listing(disputed)}; "
            f"choose with --laterality_column {column.name!r} or --laterality_column none"
        )
    return stated.mask(stated == "", tagged)


def _column(cohort: Cohort, names: tuple[str, ...], given: str | None, option: str) -> pd.Series | None:
    column = None if is_off(given) else find_column(cohort.images, names, given, f"--{option}", required=False)
    return cohort.images[column] if column else None


def _tag(cohort: Cohort, *tags: str) -> pd.Series:
    """The first of `tags` that each header has."""
    return cohort.headers.map(lambda header: next((header.tags[tag] for tag in tags if tag in header.tags), ""))
