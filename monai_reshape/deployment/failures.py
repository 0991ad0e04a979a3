"""The images that got no score: the table that lists them, and the error that a job then ends with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from monai_reshape.errors import InputError, listing
from monai_reshape.radiographs import NotAnImageError
from monai_reshape.run_files import FAILURES
from monai_reshape.tables import write_table


def failures_among(errors: Mapping[int, InputError], named: Any) -> pd.Series:
    """Return each error's text by its file's place. A file that is no image is no failure, unless it was `named`."""
    causes = {at: str(error) for at, error in errors.items() if named[at] or not isinstance(error, NotAnImageError)}
    return pd.Series(causes, dtype=object).sort_index()


def write_failures(folder: Path, names: pd.Series, failures: pd.Series) -> None:
    """Write ``failures.csv``, if there are any."""
    if len(failures):
        write_table(folder / FAILURES, pd.DataFrame({"image": names[failures.index], "error": failures}))


def check_all_scored(failures: pd.Series, scored: int, files: str, folder: Path | None = None) -> None:
    """Raise if there are `failures`, which a table in `folder` may list, or if none of the `files` was `scored`."""
    if len(failures):
        where = f"; {folder / FAILURES} lists them" if folder else ""
        raise InputError(f"{len(failures):,} images have no score{where}:\n  " + listing(failures.tolist(), "\n  "))
    if not scored:
        raise InputError(f"there is no image among {files}")
