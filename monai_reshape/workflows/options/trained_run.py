"""The options of the configs that use a trained run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from monai_reshape.networks.averaging import TTA_CHOICES
from monai_reshape.workflows.options import option, values
from monai_reshape.workflows.options.shared import (
    BreastColumns,
    ImageOptions,
    JobOptions,
    LabelledImageOptions,
    LesionOptions,
)
from monai_reshape.workflows.options.values import choice, flag, optional, path, several


@dataclass(frozen=True)
class StoredRunOptions(JobOptions):
    """What configs that use a trained run take."""

    run_dir: Path | None = option(optional(path))
    trust_run: bool = option(flag)

    def check(self) -> None:
        super().check()
        self.require(run_dir="the folder that training wrote", output_dir="a new folder for the results")


@dataclass(frozen=True)
class EnsembleOptions(StoredRunOptions):
    """What configs that can score an image classifier in another way than training did take."""

    subfolder: ClassVar[str | None] = None  # of a single run, for results without an --output_dir

    run_dir: list[Path] | None = option(optional(several(path, bare_commas=False)))  # type: ignore[assignment]
    tta: str | None = option(optional(choice(*TTA_CHOICES)))
    operating_point: Path | None = option(optional(path))
    run_images: Path | None = option(optional(path))
    cache_dir: Path = option(path)

    @classmethod
    def from_config(cls) -> Self:
        options = super().from_config()
        if options.output_dir or len(options.run_dir or ()) != 1 or not cls.subfolder:
            return options
        assert options.run_dir
        return replace(options, output_dir=options.run_dir[0] / cls.subfolder)


@dataclass(frozen=True)
class AdaptationOptions(EnsembleOptions):
    """What configs that can also adapt a classifier to their images take."""

    adapt: str = option(choice("none", "entropy"))


@dataclass(frozen=True)
class JudgingOptions(StoredRunOptions, LabelledImageOptions):
    """What every ``evaluate.yaml`` takes."""

    other_patients: bool = option(flag)
    inherit_table_options: bool = option(flag)

    def check(self) -> None:
        super().check()
        self.require_images()


@dataclass(frozen=True)
class EvaluateOptions(AdaptationOptions, JudgingOptions, LesionOptions, BreastColumns):
    """The options of a classifier's ``evaluate.yaml``."""

    subfolder = "evaluation"

    lean: bool = option(flag)


@dataclass(frozen=True)
class FolderOptions(ImageOptions):
    """What configs that score a folder of images take."""

    def check(self) -> None:
        super().check()
        self.require(dataset_dir="the folder of images to score", output_dir="a new folder for the results")
        if any(self.for_reader().values()):
            self.require(labels="the table that the column and row options apply to")


@dataclass(frozen=True)
class ScoringOptions(FolderOptions, StoredRunOptions):
    """What every ``inference.yaml`` that reads images and a run folder takes."""


@dataclass(frozen=True)
class MarkingOptions(FolderOptions, BreastColumns):
    """What configs that score with an image classifier take; an exported bundle's takes no more."""

    saliency: bool | None = option(optional(flag))
    false_alarm_rate: float = option(values.rate)


@dataclass(frozen=True)
class InferenceOptions(MarkingOptions, AdaptationOptions):
    """The options of a classifier's ``inference.yaml``."""
