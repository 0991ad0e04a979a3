"""Filling a template and writing it as one self-contained HTML file."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from monai_reshape import __version__, files
from monai_reshape.errors import count
from monai_reshape.reports import formatting, localization

WRITERS = ("area", "bounds", "exact", "interval", "number", "p_value", "percent", "points", "signed", "target")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("monai_reshape.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update({name: getattr(formatting, name) for name in WRITERS}, version=__version__)
    environment.globals.update(count=count, found_at=localization.found_at, map_verdict=localization.verdict)
    return environment


def write_page(path: str | Path, template: str, **context: Any) -> None:
    """Fill a file of `templates/` that extends `base.html`, and write it atomically.

    All text is escaped. Templates can call the functions of `formatting` that `WRITERS` names. `base.html` takes
    `title` and, optionally, `notices`, and offers the block `content`.
    """
    files.write_text(path, _environment().get_template(template).render(**context))
