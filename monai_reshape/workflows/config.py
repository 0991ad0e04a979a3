"""Looking at the bundle config that is being run, and at the command line that started it."""

import inspect
import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from monai_reshape.errors import InputError, did_you_mean

# Top-level keys that MONAI reads itself.
SECTIONS = {"_meta_", "bundle_root", "dataset_dir", "imports", "initialize", "run", "finalize", "save_execute_config"}


def running_parser() -> ConfigParser:
    """Return the parser that is evaluating the caller. MONAI hands components no reference to it."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(parser := frame.f_locals.get("self"), ConfigParser):
            return parser
        frame = frame.f_back
    raise RuntimeError("this must be called from a MONAI bundle config")


def from_command_line() -> bool:
    """Whether this process is ``python -m monai.bundle``."""
    return Path(sys.argv[0]).parts[-3:] == ("monai", "bundle", "__main__.py")


def typed_values() -> dict[str, str]:
    """Return the command line's values as typed. MONAI's parsing would turn ``run#2`` into ``run``, ``1_0`` into 10."""
    words = sys.argv if from_command_line() else []
    typed = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        name, equals, value = word.partition("=")
        if name.startswith("--") and (equals or not following.startswith("--")):
            typed[name[2:].replace("-", "_")] = value if equals else following
    return {name: value for name, value in typed.items() if not value.startswith(("$", "@"))}


def option_value(parser: ConfigParser, name: str) -> Any:
    """Return the value of a top-level key, with expressions evaluated."""
    value = parser.get_parsed_content(name)
    # The parser rewrites every "#" as its separator "::".
    return value.replace("::", "#") if isinstance(value, str) else value


def check_no_stray_keys(parser: ConfigParser, options: Collection[str]) -> None:
    """Refuse a top-level value that nothing reads; MONAI accepts any mistyped override in silence."""
    config = parser.get()
    referenced = set(re.findall(r"[@%](\w+)", repr(config)))
    for key, value in config.items():
        if key in ("help", "h"):
            raise InputError(f"the options are {', '.join(f'--{name}' for name in options)}; docs/options.md has more")
        if key not in {*options, *SECTIONS, *referenced} and not isinstance(value, dict):
            hint = did_you_mean(f"--{key}", [f"--{name}" for name in options]) or "; --help lists them"
            raise InputError(f"--{key} is not an option of this config{hint}")


def resolved_config(options: dict[str, Any], left_in_place: Collection[str]) -> dict[str, Any]:
    """Return the running config as plain data, with values for the references to options but `left_in_place`."""
    config = {key: value for key, value in running_parser().get().items() if key != "_meta_"}
    values = {key: value for key, value in config.items() if not isinstance(value, dict | str)} | options
    values = {key: value for key, value in values.items() if key not in left_in_place}

    def resolve(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: resolve(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [resolve(value) for value in item]
        if isinstance(item, str) and (match := re.fullmatch(r"(?:\$@options\.|@)(\w+)", item)) and match[1] in values:
            return resolve(values[match[1]])
        return item if isinstance(item, str | int | float | None) else str(item)

    return resolve(options | config | options)
