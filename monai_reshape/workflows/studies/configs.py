"""Laying overrides over a bundle's configs, and running the result inside this process."""

import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow
from monai.bundle.utils import merge_kv

from monai_reshape.errors import InputError, causes
from monai_reshape.workflows.config import CODE_MARKS, nested, not_an_option, referenced_keys
from monai_reshape.workflows.stopping import explanation
from monai_reshape.workflows.studies.variants import find_file, read_mapping

Config = dict[str, Any]


def top_key(key: str) -> str:
    """Return the top-level key that ``a#b``, ``a::b`` or ``+a`` changes."""
    return re.split("#|::", key.removeprefix("+"))[0]


def laid_over(config: Config, *layers: Mapping[str, Any]) -> Config:
    """Return a copy of `config` with each layer merged in, as MONAI merges config files."""
    parser = ConfigParser(deepcopy(config), globals=False)
    for layer in layers:
        for key, value in layer.items():
            try:
                merge_kv(parser, key, deepcopy(value))
            except (KeyError, IndexError, TypeError, ValueError):
                raise InputError(f"{key} names no part of train.yaml that can be set like this") from None
    return parser.get()


def option_names(config: Config) -> list[str]:
    """Return the keys that a user sets: those ahead of a shipped config's ``imports``."""
    keys = list(config)
    return keys[: keys.index("imports")]


def check_keys(config: Config, overrides: Mapping[str, Any], also_known: Collection[str]) -> None:
    """Refuse an override that nothing would read, or a plain value in the place of a component."""
    options = option_names(config)
    referenced = referenced_keys(overrides)
    for key, value in overrides.items():
        is_code = isinstance(value, dict | list) or str(value).startswith(CODE_MARKS)
        is_wiring = isinstance(config.get(key), dict | list) or str(config.get(key)).startswith("$")
        if top_key(key) not in {*config, *referenced} or (is_wiring and key not in options and not is_code):
            raise not_an_option(key, [*options, *also_known])


class Bundle:
    """The configs in `folder`, each read once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[Path, Config] = {}

    def shipped(self, name: str) -> Config:
        """Return ``train`` or ``evaluate``. Do not change it."""
        return self._config(self.folder / f"{name}.yaml")

    def overlay(self, name: str | None) -> Config:
        """Return the config in the file `name`, which may be one of the bundle's own."""
        return {} if name is None else self._config(find_file(str(name), self.folder))

    def _config(self, file: Path) -> Config:
        if file not in self._read:
            if not isinstance(content := read_mapping(file, "the config"), dict):
                raise InputError(f"{file} must hold options with their values")
            self._read[file] = content
        return self._read[file]

    @contextmanager
    def workflow(self, config: Config) -> Iterator[ConfigWorkflow]:
        """Yield the initialised workflow of `config`. It sees neither the command line nor other ``torchrun`` ranks."""
        path, world = list(sys.path), os.environ.pop("WORLD_SIZE", None)
        try:
            with nested():
                # MONAI needs some file to start from; this one is quick to parse, and is replaced at once.
                logging = str(self.folder / "logging.conf")
                workflow = ConfigWorkflow([str(self.folder / "metadata.json")], [], logging)
                workflow.parser.set(config)
                workflow.initialize()
                yield workflow
        finally:
            sys.path[:] = path  # MONAI adds to it at every run
            if world is not None:
                os.environ["WORLD_SIZE"] = world

    def run(self, config: Config) -> list[str]:
        """Run `config`, which this changes, and return its cohort's notices."""
        with self.workflow(config) as workflow:
            workflow.run()
            workflow.finalize()
            return workflow.parser.get_parsed_content("cohort").notices


def reason(error: BaseException) -> str:
    """Return what to tell the user about `error`."""
    cause = causes(error)[-1]
    return explanation(error) or f"{type(cause).__name__}: {' '.join(str(cause).split())}"
