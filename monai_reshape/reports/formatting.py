"""How numbers are written, in the terminal, in pages and in JSON."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

UNDEFINED = "n/a"

Cell = str | tuple[str, str]  # a page sets the second part, such as an interval, under the first


class Table(NamedTuple):
    """A titled table of text, with the sentence that goes before it."""

    title: str
    remark: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def plain(value: Any) -> Any:
    """Return `value` in the types of strict JSON; what is NaN or infinite becomes None."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _rounded(value: float | None, scale: int, digits: int) -> str:
    """Round, but never to a perfect 0 or 1 that is not one: that gets one more digit, or else an inequality.

    >>> [_rounded(value, 100, 1) for value in (1.0, 0.9996, 0.9999999, 1e-7)]
    ['100.0', '99.96', '>99.99', '<0.01']
    """
    if value is None or math.isnan(value):
        return UNDEFINED
    value = round(value, 12)
    for places in (digits, digits + 1):
        shown = round(value * scale, places) + 0.0
        if not 0 < value < 1 or 0 < shown < scale:
            return f"{shown:.{places}f}"
    return f">{scale - 0.1**places:.{places}f}" if shown else f"<{0.1**places:.{places}f}"


def percent(share: float | None) -> str:
    """Write 0.1234 as 12.3%."""
    text = _rounded(share, 100, 1)
    return text if text == UNDEFINED else f"{text}%"


def target(share: float) -> str:
    """Write a share that someone chose, such as 0.995, as 99.5%."""
    return f"{share * 100:g}%"


def points(difference: float | None) -> str:
    """Write a difference of shares in percentage points, with its sign."""
    return UNDEFINED if difference is None else f"{round(difference * 100, 1) + 0.0:+.1f}"


def number(value: float | None, digits: int = 3) -> str:
    """Write a figure such as an AUC."""
    return _rounded(value, 1, digits)


def area(value: float | None) -> str:
    """Write a raw partial area, which is small."""
    return number(value, 4)


def ratio(value: float | None) -> str:
    """Write a figure that is no share, such as a likelihood ratio or a slope."""
    if value is None:
        return UNDEFINED
    return ">1,000" if value > 1000 else f"{round(value, 2) + 0.0:,.{2 if abs(value) < 10 else 1}f}"


def signed(difference: float | None) -> str:
    """Write a difference of AUCs, with its sign."""
    return UNDEFINED if difference is None else f"{round(difference, 3) + 0.0:+.3f}"


def p_value(p: float | None) -> str:
    """Write a p-value, down to 0.001."""
    return UNDEFINED if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def p_statement(p: float) -> str:
    """Write a p-value for a sentence.

    >>> p_statement(0.25), p_statement(1e-6)
    ('p = 0.250', 'p < 0.001')
    """
    text = p_value(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def exact(threshold: float | None) -> str:
    """Write a threshold with every digit, since a rounded copy could change decisions."""
    return "above every score" if threshold is None else repr(float(threshold))


def bounds(estimate: Mapping[str, Any], write: Callable[[Any], str] = percent) -> str:
    """Write the interval of a `plain` estimate."""
    if estimate["low"] is None or estimate["low"] == estimate["high"]:
        return "no interval"
    if estimate["high"] is None:
        return f"at least {write(estimate['low'])}"
    return f"{write(estimate['low'])} to {write(estimate['high'])}"


def interval(estimate: Mapping[str, Any] | None, write: Callable[[Any], str] = percent) -> str:
    """Write a `plain` estimate with its interval.

    >>> interval({"value": 0.5, "low": 0.25, "high": 0.75})
    '50.0% (25.0% to 75.0%)'
    """
    if estimate is None or estimate["value"] is None:
        return UNDEFINED
    return f"{write(estimate['value'])} ({bounds(estimate, write)})"


def stacked(estimate: Mapping[str, Any], write: Callable[[Any], str] = percent) -> Cell:
    """Return `interval` as a cell of a `Table`, which a page sets on two lines."""
    return UNDEFINED if estimate["value"] is None else (write(estimate["value"]), bounds(estimate, write))


def one_line(cell: Cell) -> str:
    """Write a cell of a `Table` for the terminal or a spreadsheet."""
    return cell if isinstance(cell, str) else "{} ({})".format(*cell)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each row, with its cells in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def tables_text(tables: Sequence[Table]) -> str:
    """Lay tables out for the terminal."""
    blocks = []
    for table in tables:
        cells = [[one_line(cell) for cell in row] for row in table.rows]
        lines = [f"  {line}" for line in aligned([table.header, *cells])]
        blocks.append("\n".join([table.title, *filter(None, [table.remark]), *lines]))
    return "\n\n".join(blocks)
