"""Who was studied: the flow of included and excluded cases, and counts and characteristics by split."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape.errors import count
from monai_reshape.reports.cases import by_split, census
from monai_reshape.reports.formatting import UNDEFINED, Table, percent
from monai_reshape.reports.subgroups import AGE, NOT_RECORDED, SEX, VIEW, quantities, split_levels
from monai_reshape.tables.cells import fold


def flow_counts(splits: pd.DataFrame, flow: Mapping[str, Any]) -> dict[str, Any]:
    """Return how many cases were `listed`, `excluded` for each reason, `included`, and in each of the `splits`."""
    excluded = {str(reason): int(number) for reason, number in flow.get("excluded", {}).items() if number}
    return {
        "listed": len(splits) + sum(excluded.values()),
        "excluded": excluded,
        "included": len(splits),
        "splits": {name: len(rows) for name, rows in by_split(splits).items()},
    }


def flow_table(counts: Mapping[str, Any], unit: str) -> Table:
    """Tabulate `flow_counts`."""
    steps = [
        ("Listed", counts["listed"]),
        *((f"Excluded: {reason}", number) for reason, number in counts["excluded"].items()),
        ("Included", counts["included"]),
        *((f"Split: {name}", number) for name, number in counts["splits"].items()),
    ]
    return Table("Flow of cases", "", ["Step", f"{unit.capitalize()}s"], [[name, count(n)] for name, n in steps])


def counts_table(splits: pd.DataFrame, unit: str, patients_known: bool) -> Table:
    """Tabulate one finding's labelled cases by split."""
    header = {"images": f"{unit.capitalize()}s"}
    header |= {f"{side}_images": f"{side.capitalize()} {unit}s" for side in ("positive", "negative")}
    if patients_known:
        header |= {"patients": "Patients", "positive_patients": f"Patients with a positive {unit}"}
    found = {name: census(rows) for name, rows in by_split(splits.filter(["patient", "split", "label"])).items()}
    rows = [
        [name, *(count(own[key]) if key in own else UNDEFINED for key in header)]
        for name, own in found.items()
        if own["images"]
    ]
    masked = len(splits) - sum(own["images"] for own in found.values())
    remark = f"Left out of every figure for an uncertain or missing label: {count(masked, unit)}." if masked else ""
    return Table("Labels by split", remark, ["Split", *header.values()], rows)


def characteristics_table(splits: pd.DataFrame, unit: str, patients_known: bool) -> Table:
    """Tabulate sex, age and view by split, from every column that has one of their usual headers."""
    splits = splits.reset_index(drop=True)
    parts = {name: splits.index.isin(rows.index) for name, rows in by_split(splits).items()}
    if len(parts) > 1:
        parts["all"] = np.ones(len(splits), dtype=bool)
    people = parts
    rows = [[f"{unit.capitalize()}s", *(count(int(members.sum())) for members in parts.values())]]
    if patients_known := patients_known and "patient" in splits:
        people = {name: members & ~splits["patient"].where(members).duplicated() for name, members in parts.items()}
        rows.append(["Patients", *(count(int(members.sum())) for members in people.values())])
    for pattern in (SEX, AGE, VIEW):
        for column in (column for column in splits if re.fullmatch(pattern, fold(str(column)))):
            values, counted = splits[column], parts
            if patients_known and pattern != VIEW:
                recorded = values.mask(split_levels(values).get(NOT_RECORDED, np.zeros(len(values), dtype=bool)))
                values, counted = recorded.groupby(splits["patient"]).transform("first"), people
            rows += _describe(str(column)[:1].upper() + str(column)[1:], values, counted, pattern == AGE)
    remark = f"Sex and age count each patient once, by the first {unit} that records them; views count {unit}s."
    return Table(
        "Characteristics by split", remark if patients_known and len(rows) > 2 else "", ["Characteristic", *parts], rows
    )


def _describe(name: str, values: pd.Series, parts: Mapping[str, np.ndarray], numeric: bool) -> Iterator[list[str]]:
    levels, numbers = split_levels(values), quantities(values)
    if list(levels) == [NOT_RECORDED]:
        return
    known = np.isfinite(numbers)
    if numeric and known.sum() > (len(values) - np.sum(levels.get(NOT_RECORDED, 0))) / 2:
        yield [f"{name}, median (quartiles)", *(_median(numbers[members & known]) for members in parts.values())]
        levels = {} if known.all() else {NOT_RECORDED: ~known}
    for level, within in levels.items():
        shares = [(int((within & members).sum()), int(members.sum())) for members in parts.values()]
        yield [f"{name}: {level}", *(f"{count(some)} ({percent(some / total)})" for some, total in shares)]


def _median(numbers: np.ndarray) -> str:
    if not len(numbers):
        return UNDEFINED
    return "{:g} ({:g} to {:g})".format(*np.quantile(numbers, [0.5, 0.25, 0.75]).round(1))
