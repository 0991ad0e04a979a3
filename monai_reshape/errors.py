"""The error that names a fault in what the user supplied, and the wording that its messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MAX_LISTED = 10


class InputError(ValueError):
    """A file, table or option is wrong. Commands print the message alone, so it names the cause and the mend."""

    @staticmethod
    def behind(error: BaseException | None) -> "InputError | None":
        """Return the `InputError` that `error` is or was raised from; MONAI wraps errors in `RuntimeError`s."""
        return next((cause for cause in causes(error) if isinstance(cause, InputError)), None)


def causes(error: BaseException | None) -> list[BaseException]:
    """Return `error`, the one that it was raised from, and so on down to the root cause."""
    return [] if error is None else [error, *causes(error.__cause__)]


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return ``"; did you mean 'x'?"`` for the choice nearest to `word`, or ``""`` when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def listing(items: Sequence[object], separator: str = ", ") -> str:
    """Join the first few items and count the rest, so that a message stays short."""
    shown = separator.join(str(item) for item in items[:MAX_LISTED])
    return shown if len(items) <= MAX_LISTED else f"{shown}{separator}and {len(items) - MAX_LISTED} more"


def count(value: int, noun: str = "") -> str:
    """Write a count, with the noun in the right number."""
    return f"{value:,} {noun}{'s' * (value != 1)}" if noun else f"{value:,}"


def check_rate(name: str, value: float) -> float:
    """Return `value` if it lies strictly between 0 and 1; a percentage gets a hint."""
    if not 0 < value < 1:
        hint = f"; did you mean {value / 100:g}?" if 1 < value < 100 else ""
        raise InputError(f"{name} must lie between 0 and 1, got {value:g}{hint}")
    return float(value)
