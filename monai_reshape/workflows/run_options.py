"""The options of the configs that use a trained run."""

from dataclasses import dataclass
from pathlib import Path

from monai_reshape.workflows import values
from monai_reshape.workflows.options import BreastColumns, JobOptions, LesionOptions, Options, TableOptions, option
from monai_reshape.workflows.values import flag, optional, path


@dataclass(frozen=True)
class StoredRunOptions(JobOptions):
    """What configs that use a trained run take."""

    run_dir: Path | None = option(optional(path))
    trust_run: bool = option(flag)

    def check(self) -> None:
        super().check()
        self.require(run_dir="the folder that training wrote", output_dir="a new folder for the results")


@dataclass(frozen=True)
class JudgingOptions(StoredRunOptions, TableOptions):
    """What every ``evaluate.yaml`` takes."""

    other_patients: bool = option(flag)

    def check(self) -> None:
        super().check()
        if self.labels or self.target:
            self.require(dataset_dir="the folder that holds the images")


@dataclass(frozen=True)
class EvaluateOptions(JudgingOptions, LesionOptions, BreastColumns):
    """The options of a classifier's ``evaluate.yaml``."""


@dataclass(frozen=True)
class ScoringOptions(StoredRunOptions, Options):
    """What every ``inference.yaml`` takes."""

    def check(self) -> None:
        super().check()
        self.require(dataset_dir="the folder of images to score")
        if any(self.for_reader().values()):
            self.require(labels="the table that the column and row options apply to")


@dataclass(frozen=True)
class InferenceOptions(ScoringOptions, BreastColumns):
    """The options of a classifier's ``inference.yaml``."""

    saliency: bool | None = option(optional(flag))
    false_alarm_rate: float = option(values.rate)
