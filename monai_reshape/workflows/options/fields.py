"""Declaring an option as the field of a dataclass, and reading it from the running config."""

from dataclasses import field, fields
from typing import Any

from monai_reshape.workflows.config import option_value, running_parser, typed_values
from monai_reshape.workflows.options.values import Converter


def option(convert: Converter, for_reader: bool = False) -> Any:
    """Declare a field that `convert` fills from the config. Those `for_reader` go on to the reader of the table."""
    return field(metadata={"convert": convert, "for_reader": for_reader})


def read_options(options: type) -> dict[str, Any]:
    """Return the converted value, in the config that is being run, of each `option` of a dataclass."""
    parser, typed = running_parser(), typed_values()
    converters = {f.name: f.metadata["convert"] for f in fields(options) if f.metadata}
    given = {name: typed[name] if name in typed else option_value(parser, name) for name in converters}
    return {name: convert(f"--{name}", given[name]) for name, convert in converters.items()}
