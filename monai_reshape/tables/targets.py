"""Where a table states the target, and each row's verdict on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, did_you_mean, listing
from monai_reshape.tables.cells import as_binary, fold, is_missing
from monai_reshape.tables.columns import columns_named, find_column, map_distinct, refuse_cells, rows_of, source_of
from monai_reshape.tables.image_names import IMAGE_COLUMNS
from monai_reshape.tables.label_values import LabelValues, Verdict, findings, is_uncertain
from monai_reshape.tables.patients import is_identifying, patient_id_columns
from monai_reshape.tables.sources import Source

LABEL_COLUMNS = (
    *("label", "labels", "class", "classes", "class_name", "class_label", "label_name", "category", "target"),
    *("finding", "findings", "finding_label", "finding_labels", "diagnosis", "pathology", "disease", "condition"),
    *("ground_truth", "truth", "gt", "outcome", "y_true"),
)
POLICIES = {"negative": Verdict.NEGATIVE, "positive": Verdict.POSITIVE, "drop": Verdict.DROPPED}


@dataclass
class TargetColumns:
    """Where one table states the targets: 0/1 columns named after them, and label columns with their values."""

    binary: dict[str, str] = field(default_factory=dict)
    valued: dict[str, list[str]] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return [*self.binary.values(), *self.valued]


def locate_targets(sources: Sequence[Source], targets: Sequence[str], given: str | None) -> list[TargetColumns]:
    """Find each target in each table. A value may be absent from one table, but not from all."""
    located = [TargetColumns() for _ in sources]
    candidates = [_label_columns(source, given) for source in sources]
    for target in targets:
        named = [_column_named(source.frame, target, given) for source in sources]
        holding = [[column for column, values in found.items() if values.holds(target)] for found in candidates]
        if not any(named) and not any(holding):
            raise InputError(_no_such_target(sources[0].frame, target, candidates))
        elsewhere = {fold(column) for columns in holding for column in columns}
        for source, place, name, columns, found in zip(sources, located, named, holding, candidates, strict=True):
            if name:
                place.binary[target] = name
                continue
            columns = columns or [column for column in found if fold(column) in elsewhere]
            if not columns:
                raise InputError(_no_such_target(source.frame, target, [found]))
            if len(columns) > 1 and len({_positives(source.frame[c], found[c], target) for c in columns}) > 1:
                raise InputError(
                    f"{source_of(source.frame)}: {target!r} is a value of {listing(columns, ' and ')}, "
                    "which disagree; choose one with label_column"
                )
            place.valued.setdefault(columns[0], []).append(target)
    return located


def read_verdicts(
    source: Source, place: TargetColumns, policies: Mapping[str, str | None], notes: list[str]
) -> np.ndarray:
    """Return each row's `Verdict`: negative, positive or dropped. `policies` holds the options empty and uncertain."""
    frame, layout = source.frame, source.layout
    if not place.columns:
        return np.full(len(frame), Verdict.NEGATIVE, np.int8)
    by_column = {column: _binary_verdicts(frame, column) for column in place.binary.values()}
    for column, targets in place.valued.items():
        _refuse_vectors(frame, column)
        values = _values(frame[column])
        verdicts = values.verdicts(targets, known_classes=bool(layout.name))
        negative = sorted({cell for cell in values.spelling.values() if verdicts.get(cell) == Verdict.NEGATIVE})
        notes.append(f"in {column!r}, positive: {listing(targets)}; negative: {_all_of(negative) or 'nothing'}")
        by_column[column] = map_distinct(frame[column], verdicts.__getitem__, np.int8)
    positive = np.maximum.reduce(list(by_column.values())) == Verdict.POSITIVE

    for column, found in by_column.items():
        for option, verdict in (("uncertain", Verdict.UNCERTAIN), ("empty", Verdict.EMPTY)):
            open_rows = (found == verdict) & ~positive
            if not open_rows.any():
                continue
            policy, count, why = policies[option], int(open_rows.sum()), ""
            what = f"{count} {option} label{'s' * (count > 1)} in {column!r}"
            if option == "uncertain":
                what += f" ({listing([repr(text[:40]) for text in frame[column][open_rows].unique()])})"
            elif policy is None and layout.empty_means:
                policy, why = "negative", f", since in {layout.name} {layout.empty_means} (empty changes this)"
            if policy is None:
                add = ", add to target what belongs to it" if option == "uncertain" and column in place.valued else ""
                raise InputError(
                    f"{rows_of(frame, open_rows)}: {what}; correct the table{add}, "
                    f"or set {option} to negative, positive or drop"
                )
            found[open_rows] = POLICIES[policy]
            notes.append(f"{source.title}: {what} {'dropped' if policy == 'drop' else f'taken as {policy}'}{why}")
    return np.maximum.reduce(list(by_column.values()))


def _values(column: pd.Series) -> LabelValues:
    return LabelValues(column.value_counts().to_dict())


def _label_columns(source: Source, given: str | None) -> dict[str, LabelValues]:
    """Return the columns that may hold labels: those with a usual name, or else the only one with no other role."""
    frame = source.frame
    if given is not None:
        names = [given]
    elif not (names := columns_named(frame, source.layout.labels or LABEL_COLUMNS)):
        taken = [*columns_named(frame, [*IMAGE_COLUMNS, "split"]), *patient_id_columns(frame)]
        left = [column for column in frame.columns if column not in taken and not is_identifying(column)]
        names = left if len(left) == 1 else []
    columns = [str(find_column(frame, [], name, "label_column")) for name in names]
    return {column: _values(frame[column]) for column in columns}


def _is_binary(column: pd.Series) -> bool:
    """Say whether most of the stated cells are 1 or 0; the others then count as mistakes."""
    counts = {
        cell: rows for cell, rows in column.value_counts().items() if not (is_missing(cell) or is_uncertain(cell))
    }
    return 2 * sum(rows for cell, rows in counts.items() if as_binary(cell) is not None) >= sum(counts.values())


def _column_named(frame: pd.DataFrame, target: str, label_column: str | None) -> str | None:
    if label_column is not None and fold(label_column) != fold(target):
        return None
    column = find_column(frame, [target], required=False)
    return column if column and _is_binary(frame[column]) else None


def _positives(column: pd.Series, values: LabelValues, target: str) -> bytes:
    verdicts = values.verdicts([target], known_classes=True)
    return map_distinct(column, lambda cell: verdicts[cell] == Verdict.POSITIVE, bool).tobytes()


def _binary_verdicts(frame: pd.DataFrame, column: str) -> np.ndarray:
    def verdict(cell: str) -> int:
        if is_missing(cell) or is_uncertain(cell):
            return Verdict.EMPTY if is_missing(cell) else Verdict.UNCERTAIN
        return {True: Verdict.POSITIVE, False: Verdict.NEGATIVE, None: -1}[as_binary(cell)]

    verdicts = map_distinct(frame[column], verdict, np.int8)
    refuse_cells(frame, column, verdicts < 0, "1, 0 or -1 for uncertain (or yes or no)")
    return verdicts


def _refuse_vectors(frame: pd.DataFrame, column: str) -> None:
    """Refuse a one-hot vector: read as a list of classes, every row would hold both 0 and 1."""

    def is_vector(cell: str) -> bool:
        parts = " ".join(findings(cell)).split()
        return len(parts) > 1 and all(as_binary(part) is not None for part in parts)

    vectors = map_distinct(frame[column], is_vector, bool)
    refuse_cells(frame, column, vectors, "one label (give each class of a vector a column of its own)")


def _no_such_target(frame: pd.DataFrame, target: str, candidates: Sequence[Mapping[str, LabelValues]]) -> str:
    values: dict[str, set[str]] = {}
    for found in candidates:
        for column, held in found.items():
            values.setdefault(column, set()).update(held.spelling.values())
    for column in columns_named(frame, [target]):
        values.setdefault(column, set(_values(frame[column]).spelling.values()))
    others = {column: frame[column].unique() for column in frame.columns if column not in values}
    stated = {c: [cell for cell in cells if cell and not is_uncertain(cell)] for c, cells in others.items()}
    binary = [c for c, cells in stated.items() if cells and all(as_binary(cell) is not None for cell in cells)]
    holding = [c for c, cells in others.items() if len(cells) < 1000 and _values(frame[c]).holds(target)]
    offers = [f"the values of {column!r} are {_all_of(sorted(held)) or 'all empty'}" for column, held in values.items()]
    if binary:
        offers.append(f"the 0/1 columns are {_all_of(binary)}")
    if holding:
        offers.append(f"label_column can name a column that has this value: {listing(holding)}")
    elif not values:
        offers.append(f"label_column can name one of {listing(list(frame.columns))}")
    hint = did_you_mean(target, [*binary, *(value for held in values.values() for value in held)])
    return f"{source_of(frame)} has no 0/1 column and no label {target!r}: {'; '.join(offers)}{hint}"


def _all_of(names: Sequence[str]) -> str:
    """List the choices in full, unless they are too many to be classes."""
    return ", ".join(names) if len(names) <= 30 else listing(names)
