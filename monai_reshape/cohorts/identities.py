"""Which cases are one patient's: within a cohort, and between a run and any later cohort.

Two ids are the same if `tables.identity` says so, and two images or rows if their fingerprints are equal.
"""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.sparse import coo_array, csgraph

from monai_reshape.cohorts.cohort import Cohort
from monai_reshape.deployment.decisions import first_names
from monai_reshape.tables import identity

CROWD = 16  # more images than this under one header's id, if they are most of a cohort, are not one patient's
SCRYPT_WORK, SCRYPT_COSTS = 500_000, (8, 256)  # the ids of a cohort take about a second in all
Kind = Literal["table", "header", "row", "file", "fingerprint", "named fingerprint"]


def join_patients(patients: pd.Series, links: pd.Series) -> pd.Series:
    """Give all patients who share a value of `links`, directly or through others, the first of their ids."""
    (own, names), shared = pd.factorize(patients), pd.factorize(links)[0]
    linked, nodes = shared >= 0, len(names) + len(links)
    graph = coo_array((np.ones(linked.sum()), (own[linked], len(names) + shared[linked])), shape=(nodes, nodes))
    return patients.groupby(csgraph.connected_components(graph)[1][own]).transform("min")


def header_ids(cohort: Cohort) -> pd.Series:
    """Return the identity in each image's PatientID, or NaN. Compare them, and store them nowhere."""
    if cohort.noun == "row":
        return pd.Series(np.nan, cohort.images.index, dtype=object)
    ids = cohort.headers.map(lambda header: identity(header.patient_id or "")).astype(object)
    is_placeholder = ids.map(ids.value_counts()) > max(CROWD, len(ids) / 2)
    return ids.mask((ids == "") | is_placeholder)


def add_patients(cohort: Cohort, exams: pd.Series | None = None) -> None:
    """Add ``patient`` from the headers. An image without an id stands alone or, given `exams`, with its exam."""
    ids = header_ids(cohort)
    cohort.patients_known = not (unknown := int(ids.isna().sum()))
    if unknown:
        cohort.note(
            f"{unknown:,} of {len(ids):,} images have no patient id in a table or a header, so each exam or image "
            "is split on its own. If a patient has several, give a patient column, or the results mislead."
        )
        ids = ids if exams is None else ids.fillna(("exam " + exams).mask(exams == ""))
    numbers = first_names(cohort.images["image"], ids).rank(method="dense").astype(int)
    cohort.images["patient"] = numbers.map("patient-{:06d}".format)


def row_ids(names: pd.Series) -> pd.Series:
    """Return the identity of each row of a table of numbers, or NaN if it is known by its number alone."""
    return names.map(identity).mask(names.str.fullmatch(r"row \d+( of .*)?"))


class SeenIds(BaseModel):
    """Ids of one kind that shaped a run. Those that could identify a person are kept as salted scrypt digests."""

    kind: Kind
    values: list[str]
    salt: str | None = None
    cost: int = 0

    @classmethod
    def of(cls, kind: Kind, ids: Iterable[object], salt: str | None = None) -> Self:
        """Keep `ids`: as digests, given a `salt`."""
        distinct = sorted({value for value in ids if isinstance(value, str) and value})
        cost = 2 ** int(np.log2(np.clip(SCRYPT_WORK / max(len(distinct), 1), *SCRYPT_COSTS))) if salt else 0
        seen = cls(kind=kind, values=[], salt=salt, cost=cost)
        seen.values = sorted(seen._digests(distinct))
        return seen

    def contains(self, ids: pd.Series) -> np.ndarray:
        """Return which of `ids` are among these."""
        distinct, known = ids.dropna().unique().tolist(), set(self.values)
        matches = [value for value, digest in zip(distinct, self._digests(distinct), strict=True) if digest in known]
        return ids.isin(matches).to_numpy()

    def _digests(self, ids: Sequence[str]) -> list[str]:
        if self.salt is None:
            return list(ids)
        salt = self.salt.encode()

        def digests(part: np.ndarray) -> list[str]:
            texts = (value.encode(errors="backslashreplace") for value in part)
            return [hashlib.scrypt(text, salt=salt, n=self.cost, r=8, p=1, dklen=8).hex() for text in texts]

        with ThreadPoolExecutor() as pool:
            return [each for part in pool.map(digests, np.array_split(np.array(ids, object), 16)) for each in part]


def ids_to_store(cohort: Cohort) -> list[SeenIds]:
    """Return the ids of the patients outside the test split, as far as the run's ``splits.csv`` does not show them."""
    used, headers = ~cohort.within("test"), header_ids(cohort)
    # The same for all ranks and repeats of a run, and unlike that of any other data.
    salt = hashlib.sha256("".join(cohort.inputs.fingerprints).encode()).hexdigest()[:32]
    stored = [SeenIds.of("header", headers[used], salt)] if headers.notna().any() else []
    if "table_id" not in cohort.private:
        return stored
    ids = cohort.private["table_id"][used]
    if not cohort.named_patients:
        return [*stored, SeenIds.of("table", ids, salt)]
    # Patients who were joined go by one of their ids.
    joined = ids.groupby(cohort.images["patient"][used]).transform("nunique") > 1
    return [*stored, SeenIds.of("table", ids[joined])]


def find_seen(cohort: Cohort, seen: Sequence[SeenIds], other_patients: bool) -> tuple[np.ndarray, bool]:
    """Return the mask of the images whose patients are among `seen`, and whether their ids could be compared.

    With `other_patients`, equal ids are a coincidence, and only an identical image or row counts.
    """
    own = {"table": cohort.private.get("table_id"), "header": header_ids(cohort)}
    own = {kind: ids for kind, ids in own.items() if ids is not None and ids.notna().any()}
    kinds = {each.kind for each in seen} & {"table", "header"}
    names, fingerprints = cohort.images["image"], pd.Series(cohort.inputs.fingerprints, dtype=object)
    cases = {"fingerprint": lambda: fingerprints, "named fingerprint": lambda: names + fingerprints}
    cases["file"] = lambda: pd.Series(map(str, cohort.files), dtype=object)
    cases |= {} if other_patients else {"row": lambda: row_ids(names)}
    found = np.zeros(len(names), bool)
    for each in seen:
        if each.kind in cases:
            found |= each.contains(cases[each.kind]())
        elif not other_patients:
            # A table's id may be the header's. Where both sides have both, each is compared with its like alone.
            for kind in [each.kind] if len(kinds) == len(own) == 2 else own:
                found |= each.contains(own[kind])
    patients = cohort.images["patient"]
    return patients.isin(patients[found]).to_numpy(), bool(kinds & own.keys())
