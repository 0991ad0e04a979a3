"""The options of ``study.yaml``: its own, and those that it hands to every run."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from monai_reshape.workflows.config import (
    SECTIONS,
    check_python_spelling,
    config_folder,
    running_parser,
    typed_values,
)
from monai_reshape.workflows.options import option, read_options, values
from monai_reshape.workflows.options.values import flag, optional, path, several, text, whole
from monai_reshape.workflows.studies.variants import read_mapping

MAX_SEEDS = 1000
MAX_BASE_SEED = 2**31
SECOND = "second_"
OWN_IMPORTS = 2
# Marks a component of study.yaml that stands in for train.yaml's, so that MONAI accepts --component#key.
STAND_IN = "as_in"
WIRING = {*SECTIONS, "options", "variants", "demonstration"} - {"dataset_dir"}


@dataclass(frozen=True)
class StudyOptions:
    """What a study is asked to do.

    Attributes:
        configs: the folder with the bundle's ``train.yaml``.
        variants: as given: a mapping, its text, or a file name.
        shared: overrides for every run, nested ones as ``a#b``.
        second: the ``--second_*`` options, without that prefix.
        demonstration: the defaults of every run when there is no data.
    """

    configs: Path
    variants: Any
    shared: dict[str, Any]
    second: dict[str, Any]
    demonstration: dict[str, Any]
    output_dir: Path = option(path)
    resume: bool = option(flag)
    baseline: str | None = option(optional(text))
    only: list[str] | None = option(optional(several(text)))
    partitions: int | None = option(optional(whole(1, 10_000)))
    folds: int | None = option(optional(whole(2, 100)))
    seeds: int = option(whole(1, MAX_SEEDS))
    seed: int = option(whole(0, MAX_BASE_SEED))
    split_seed: int = option(whole(0, MAX_BASE_SEED))
    specificities: list[float] = option(several(values.rate))
    primary: float | None = option(optional(values.rate))
    power: float = option(values.rate)
    effect: float | None = option(optional(values.rate))
    other_patients: bool = option(flag)

    @classmethod
    def names(cls) -> list[str]:
        """Return the study's own options."""
        return ["variants", *(f.name for f in fields(cls) if f.metadata)]

    @classmethod
    def from_config(cls) -> Self:
        """Read and convert the options of the config that is being run."""
        own, typed = read_options(cls), typed_values()
        # Unresolved: their expressions and references belong to train.yaml.
        config = running_parser().get()
        rest = dict(_overrides({key: value for key, value in config.items() if key not in {*own, *WIRING}}))
        for key, word in typed.items():
            check_python_spelling(key, word)
            if key in rest and word.startswith("{"):  # the command line's own parsing stops at a dotted name
                rest[key] = read_mapping(word, f"--{key}")
            elif key in rest and "#" not in key and str(rest[key]) != word:
                rest[key] = word
        if added := config["imports"][OWN_IMPORTS:]:  # by "+imports" in an overlay
            rest["+imports"] = added
        if rest.get("dataset_dir") is None:
            rest.pop("dataset_dir", None)
        second = {key.removeprefix(SECOND): rest.pop(key) for key in list(rest) if key.startswith(SECOND)}
        return cls(
            **own,
            configs=config_folder(),
            variants=typed.get("variants", config["variants"]),
            shared=rest,
            second={key: value for key, value in second.items() if value is not None},
            demonstration=config["demonstration"],
        )


def _overrides(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict) and STAND_IN in value:
            yield from _overrides({k: v for k, v in value.items() if k != STAND_IN}, f"{prefix}{key}#")
        else:
            yield prefix + key, value
