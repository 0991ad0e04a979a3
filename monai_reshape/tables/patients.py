"""Whose image each row is, and which columns would say who that person is."""

import hashlib
import re

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError
from monai_reshape.tables.cells import fold, is_missing, words
from monai_reshape.tables.columns import find_column, map_distinct, rows_of

PSEUDONYMS_NOTE = "the patient column identifies people, so pseudonyms stand in for it"

_ID = r"(?:id|uid|identifier|no\.?|nr\.?|num|number|code|key|#)"
_WHO, _MASKED = "(?:patient|subject|participant|person)", "(?:anon|hash|pseudo|deid|masked|coded)[a-z]*"
_PATIENT_ID = re.compile(
    rf"(?:.*{_WHO}|pat|pt|subj)(?:{_ID}(?:{_MASKED})?|{_MASKED})|id{_WHO}|patients?|subject|participant|pid"
)
_RECORD_NUMBER = re.compile(
    rf"(?:patient)?mrn{_ID}?|hospital(?:no\.?|number)|(?:medicalrecord|nhs|national|passport|ssn){_ID}"
)
_PERSON_NAME = re.compile(r"(?:patient|pt|subject)'?s?(?:full)?name|fullname")
_IDENTIFYING = re.compile(
    r"^(?:patient|pt|subject)?'?s?(?:first|last|given|family|full|middle|maiden|sur|fore)?(?:names?|initials)$"
    r"|birth|^(?:patient)?(?:dob|born|mrn|ssn)$|address|phone|email|postcode|postalcode|^zip(?:code)?$|accession"
    r"|socialsecurity|medicalrecord|insurance(?:no|number|id)|physician|(?:doctor|operator|radiologist)s?name"
)
_PATIENT_FOLDER = re.compile(r"(?:.*/)?((?:patient|subject|sub|pat|p)[-_ ]?\d+)/", re.IGNORECASE)


def is_identifying(column: str) -> bool:
    """Say whether a column with this header would identify a person: names, birth dates, record numbers, addresses."""
    return bool(_IDENTIFYING.search(fold(column)) or _RECORD_NUMBER.fullmatch(fold(column)))


def patient_id_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns whose header says that they hold a patient's id."""
    return [column for column in frame.columns if _PATIENT_ID.fullmatch(fold(column))]


def find_patient_column(frame: pd.DataFrame, given: str | None) -> str | None:
    """Return the column that tells patients apart: an id, or else a record number, or else their name."""
    by_kind = ([c for c in frame.columns if kind.fullmatch(fold(c))] for kind in (_RECORD_NUMBER, _PERSON_NAME))
    usual = patient_id_columns(frame) or next(filter(None, by_kind), [])
    return find_column(frame, usual, given, "patient_column", required=False)


def read_patients(frame: pd.DataFrame, column: str) -> np.ndarray:
    """Return each row's patient, and ``""`` where the cell names nobody."""
    rounded = map_distinct(frame[column], lambda text: bool(re.fullmatch(r"\d[.,]\d+[eE]\+\d+", text)), bool)
    if rounded.any():
        raise InputError(
            f"{rows_of(frame, rounded)}: a spreadsheet has rounded the ids in {column!r} to numbers like 1.2E+11; "
            "export the column again as text"
        )
    return map_distinct(frame[column], lambda text: "" if is_missing(text) or is_placeholder(text) else text)


def is_placeholder(text: str) -> bool:
    """Say whether an id stands for nobody in particular."""
    return text.casefold() in ("unknown", "none", "anon", "anonymous", "anonymized", "anonymised", "?", '"', "ditto")


def patients_from_folders(images: pd.Series) -> np.ndarray | None:
    """Return the folder such as ``patient012`` that each image lies in, if they all lie in one."""
    matches = [_PATIENT_FOLDER.match(image) for image in images]
    return np.array([match[1] for match in matches if match], dtype=object) if all(matches) else None


def unify_spellings(patients: pd.Series, notes: list[str]) -> np.ndarray:
    """Give P-007, p7 and P_007 one spelling: taken for three patients, they could land in three splits."""
    chosen: dict[tuple[str, ...], str] = {}
    spelling = {text: chosen.setdefault(_identity(text), text) for text in sorted(set(patients))}
    if merged := len(spelling) - len(chosen):
        notes.append(f"{merged} patient ids differ from another only in case, punctuation or leading zeros: merged")
    return np.array([spelling[text] for text in patients], dtype=object)


def _identity(text: str) -> tuple[str, ...]:
    parts = words(re.sub(r"^(\d+)[.,]0+$", r"\1", text))
    if not any(part.isdigit() for part in parts):
        return tuple(sorted(parts)) or (text,)  # "Doe, Jane" is "Jane Doe"
    return tuple(part.lstrip("0") for part in parts)


def looks_like_names(patients: pd.Series) -> bool:
    """Say whether any of the ids reads as a person's name: two words of letters, and no digit."""
    name = re.compile(r"\D*[^\W\d_]{2}[\s,^]+[^\W\d_]{2}\D*")
    return any(name.fullmatch(text) for text in set(patients))


def pseudonyms(patients: pd.Series, images: pd.Series) -> np.ndarray:
    """Name each patient after their first image, since a digest of a name or record number is easily reversed."""
    first: dict[str, str] = {}
    for image, patient in sorted(zip(images, patients, strict=True)):
        first.setdefault(patient, image)
    return map_distinct(patients, lambda patient: "p" + hashlib.sha256(ascii(first[patient]).encode()).hexdigest()[:16])
