"""Reading back what training stored."""

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import yaml
from monai.bundle import ConfigParser

from monai_reshape.errors import InputError
from monai_reshape.networks.averaging import with_tta
from monai_reshape.networks.tensor_files import load_tensors
from monai_reshape.run_files import (
    CONFIG,
    IMAGES,
    METRICS,
    MODEL,
    OPERATING_POINT,
    SPLITS,
    check_format_version,
    damaged,
)
from monai_reshape.stats import OperatingPoint
from monai_reshape.stats.rescored import read_point
from monai_reshape.tables import parse_numbers, read_table
from monai_reshape.workflows.config import as_data, component_key
from monai_reshape.workflows.question import Question
from monai_reshape.workflows.trust import foreign_code

FORMAT_VERSION = 1
KINDS = {
    "classifier": "an image classifier; use the configs of its own bundle",
    "one_class": "an autoencoder; use the configs of the one_class bundle",
    "tabular": "a classifier of table rows; use the configs of the tabular bundle",
}
TABLE_TEXTS = ("columns", "features", "exclude", "target", "classes", "benign", "subgroups", "notices")


def kind_of(config: Mapping[str, Any]) -> str:
    """Return which of `KINDS` a resolved config belongs to."""
    return "tabular" if config.get("unit") == "row" else "one_class" if "method" in config else "classifier"


class RunFolder:
    """A training run's folder. Nothing is read until it is asked for.

    Args:
        path: the folder.
        trust: allow its ``config.yaml`` to run any code. Otherwise it may only name our own and MONAI's networks and
            transforms, with plain arguments.
    """

    def __init__(self, path: str | Path, trust: bool = False) -> None:
        self.path, self.trust = Path(path), trust

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved config."""
        return check_version(self._parse(CONFIG, yaml.safe_load), self.path / CONFIG)

    @cached_property
    def operating_point(self) -> OperatingPoint:
        """The deployed threshold."""
        return read_point(self._parse(OPERATING_POINT, json.loads), self.path / OPERATING_POINT)

    @property
    def kind(self) -> str:
        """What the run holds: one of `KINDS`."""
        return kind_of(self.config)

    def require(self, kind: str) -> None:
        """Refuse a run of another kind."""
        if self.kind != kind:
            raise InputError(f"{self.path} holds {KINDS[self.kind]}")

    @property
    def tta(self) -> str:
        """The test-time augmentation that the stored scores and threshold were made with."""
        return self.config.get("tta") or "none"

    @property
    def question(self) -> Question:
        """What the run decides."""
        return Question.from_config(self.config)

    def images(self) -> pd.DataFrame:
        """Return every image of the run, with its patient, split, labels and pixel ``fingerprint``."""
        details = read_table(self._file(IMAGES))
        for column in details.columns.intersection(["label", "class_index", "benign_label"]):
            details[column] = parse_numbers(details, column).astype(int)
        return read_table(self._file(SPLITS)).merge(details, on="image")

    def dice_threshold(self, role: str) -> float | None:
        """Return the threshold that validation chose for the ``target`` or ``benign`` map, if the run had lesions."""
        metrics = self._parse(METRICS, json.loads) if (self.path / METRICS).exists() else {}
        return metrics.get("localization", {}).get(role, {}).get("dice_threshold")

    def preprocessing(self) -> Any:
        """Return the transform from a file to the network's input, as training used it."""
        if self.kind == "tabular":
            self.require("classifier")
        return self._build("preprocessing")

    @property
    def preprocessing_key(self) -> str:
        """The key of the cache that training filled."""
        return component_key(self.config, "preprocessing")

    def network(self) -> torch.nn.Module:
        """Return the classifier whose scores the threshold is for, with the run's flips; on the CPU, in eval mode."""
        return with_tta(self.bare_network(), self.tta)

    def bare_network(self) -> torch.nn.Module:
        """Return the classifier of ``model.pt``, without test-time flips."""
        if self.kind == "one_class":
            self.require("classifier")
        return self._trained()

    def autoencoder(self) -> torch.nn.Module:
        """Return the network of a ``one_class`` run."""
        self.require("one_class")
        return self._trained()

    def _trained(self) -> torch.nn.Module:
        network = self._build("network_def")
        try:
            network.load_state_dict(load_tensors(self._file(MODEL)))
        except RuntimeError as error:
            raise InputError(f"{self.path / MODEL} does not fit the network in {CONFIG}; restore both files") from error
        return network.eval()

    def _file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            unfinished = (self.path / CONFIG).is_file()
            mend = (
                "finish the run with --resume"
                if unfinished
                else "--run_dir must be the output folder of a training run"
            )
            raise InputError(f"{self.path} has no {name}; {mend}")
        return self.path / name

    def _parse(self, name: str, parse: Any) -> Any:
        return parse_file(self._file(name), parse)

    def _build(self, name: str) -> Any:
        texts = {key: as_data(self.config[key]) for key in TABLE_TEXTS if self.config.get(key)}
        config = self.config | texts if self.trust else {name: self.config[name]}
        if not self.trust and (code := next(foreign_code(config), None)):
            raise InputError(f"{self.path / CONFIG} would run {code!r}; if you trust its author, add --trust_run")
        return ConfigParser(config).get_parsed_content(name)


def check_version(config: Any, path: Path) -> dict[str, Any]:
    """Return `config` if this release can read it."""
    check_format_version(config, FORMAT_VERSION, path)
    return config


def parse_file(path: Path, parse: Callable[[bytes], Any]) -> Any:
    """Return the content of a stored JSON or YAML file."""
    try:
        return parse(path.read_bytes())
    except (ValueError, yaml.YAMLError) as error:
        raise damaged(path) from error
