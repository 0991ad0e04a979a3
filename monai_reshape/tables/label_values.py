"""What one value of a label column says about the target."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from enum import IntEnum

from monai_reshape.tables.cells import as_binary, as_number, fold, is_missing, words


class Verdict(IntEnum):
    """What a row says. Of several findings or targets the highest counts."""

    NEGATIVE = 0
    DROPPED = 1
    EMPTY = 2
    UNCERTAIN = 3
    POSITIVE = 4


_UNCERTAIN = frozenset(
    "? ?? -1 uncertain unknown unsure unclear indeterminate equivocal inconclusive maybe possible tbd todo pending "  # noqa: SIM905
    "unlabeled unlabelled unread notread missing".split()
)
_NEGATIONS = frozenset({"no", "not", "non", "without", "negative", "neg", "absent", "none", "free"})
_QUALIFIERS = frozenset(
    "possible possibly probable probably likely suspected suspect maybe uncertain questionable query rule exclude "  # noqa: SIM905
    "excluded left right bilateral small large mild moderate severe minimal and or with l r a b c".split()
)
_OPPOSITE_PREFIXES = ("a", "ab", "an", "in", "un", "no", "non", "not")


def label_key(text: str) -> str:
    """Return one spelling for equal labels.

    >>> label_key("Yes") == label_key("1.0"), label_key("Pleural_Effusion") == label_key("pleural effusion")
    (True, True)
    """
    number = as_number(text)
    if number is not None:
        return f"{number + 0.0:.15g}"
    binary = as_binary(text) if len(text) > 1 else None  # alone, N may be "normal" and F "fatty"
    return fold(text).rstrip(".") if binary is None else str(int(binary))


def findings(cell: str) -> list[str]:
    """Split a cell such as ``Effusion|Mass`` or ``['Mass', 'Asymmetry']`` into its findings."""
    if as_number(cell) is not None:
        return [cell]
    inner = cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "{}") else cell
    return [finding for part in re.split(r"[|;,\r\n]", inner) if (finding := part.strip(" \t'\""))]


def is_uncertain(text: str) -> bool:
    """Say whether a label is -1 or a word such as "unknown"."""
    return label_key(text) in _UNCERTAIN


class LabelValues:
    """The distinct cells of a label column, with the number of rows that hold each."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._cells = list(counts)
        stated = [cell for cell in counts if not is_missing(cell) and not is_uncertain(cell)]
        self._yes_no = {True, False} <= {as_binary(cell) for cell in stated} and all(
            as_binary(cell) is not None or len(cell) > 1 for cell in stated
        )
        self.spelling: dict[str, str] = {}
        self._rows: dict[str, int] = {}
        for cell in counts:
            for finding in [] if is_missing(cell) else findings(cell):
                key = self.key(finding)
                self.spelling.setdefault(key, finding)
                self._rows[key] = self._rows.get(key, 0) + counts[cell]

    def key(self, text: str) -> str:
        """Return `label_key`, but with Y, N, T and F as 1 and 0 in a column of yes and no."""
        binary = as_binary(text)
        return str(int(binary)) if self._yes_no and binary is not None else label_key(text)

    def holds(self, target: str) -> bool:
        """Say whether some cell is `target`, or lists it."""
        key = self.key(target)
        return key in self._rows or any(self.key(cell) == key for cell in self._cells)

    def verdicts(self, targets: Sequence[str], known_classes: bool) -> dict[str, Verdict]:
        """Return each cell's verdict. With `known_classes`, a class that merely contains a target is another class."""
        keys = {self.key(target) for target in targets}
        doubtful = {
            key
            for key, finding in self.spelling.items()
            if is_uncertain(finding)
            or self._is_stray(key, keys)
            or any(self._resembles(finding, target, known_classes) for target in targets)
        }

        def verdict(cell: str) -> Verdict:
            listed = {self.key(finding) for finding in findings(cell)}
            if keys & {self.key(cell), *listed}:
                return Verdict.POSITIVE
            if is_missing(cell):
                return Verdict.EMPTY
            return Verdict.UNCERTAIN if listed & doubtful else Verdict.NEGATIVE

        return {cell: verdict(cell) for cell in self._cells}

    def _is_stray(self, key: str, targets: Collection[str]) -> bool:
        """Say whether `key` is out of place among 0 and 1: a word, a fraction, or a code such as 99. A 2 is a class."""
        if key in ("0", "1") or not {"0", "1"} <= self._rows.keys() or not {"0", "1"} & set(targets):
            return False
        number = as_number(key)
        return number is None or not number.is_integer() or (number > 6 and f"{number - 1:g}" not in self._rows)

    def _resembles(self, finding: str, target: str, known_classes: bool) -> bool:
        """Say whether `finding` may be the target, mistyped or qualified, and not a class of its own."""
        key, wanted = self.key(finding), self.key(target)
        if key == wanted or as_number(finding) is not None:
            return False
        own, sought = words(finding), words(target)
        rows, target_rows = self._rows[key], self._rows.get(wanted, 0)
        if sought and f" {' '.join(sought)} " in f" {' '.join(own)} ":
            extra = set(own) - set(sought)
            if "?" in finding or extra & {"exclude", "excluded"}:
                return True
            if extra & _NEGATIONS or finding.endswith("-") or target.endswith(("+", "-")):
                return False
            return not extra or bool(extra & _QUALIFIERS) or (not known_classes and rows * 4 <= target_rows)
        if (
            _grades(own) != _grades(sought)
            or set(own) & _NEGATIONS != set(sought) & _NEGATIONS
            or any(prefix + key == wanted or prefix + wanted == key for prefix in _OPPOSITE_PREFIXES)
        ):
            return False
        few, many = sorted((rows, target_rows))
        alike = sorted(key) == sorted(wanted) or SequenceMatcher(None, key, wanted).ratio() >= 0.8
        return alike and (few <= 3 or few * 2 <= many)


def _grades(parts: Sequence[str]) -> list[str]:
    """Return the words that tell neighbouring classes apart, as in BI-RADS 4, density C and stage III."""
    return [part for part in parts if len(part) == 1 or part.isdigit() or not part.strip("ivx")]
