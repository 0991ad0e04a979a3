"""The options of each config. Their defaults stand in the YAML; their checks stand here."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from monai_reshape.errors import InputError
from monai_reshape.networks.backbone import check_backbone
from monai_reshape.networks.global_network import CELL_SIZES
from monai_reshape.networks.localizer import MIN_PATCH_SIZE
from monai_reshape.tables.cells import fold
from monai_reshape.workflows import values
from monai_reshape.workflows.config import check_no_stray_keys, option_value, running_parser, typed_values
from monai_reshape.workflows.question import Question
from monai_reshape.workflows.values import choice, flag, optional, path, several, text, whole

MAX_SEED = 2**32 - 1
MIN_CELLS, CELLS_A_PATCH = 24, 4  # along a map's longer side, and along a patch's
VINDR_TABLE = "breast-level_annotations.csv"
BIRADS = [f"BI-RADS {grade}" for grade in range(1, 6)]
# The paper's tasks on VinDr-Mammo, as (target, classes).
VINDR_TASKS = {
    "density": (["DENSITY A", "DENSITY B"], None),
    "birads": (BIRADS[3:], None),
    "five_class_5": (BIRADS[4:], BIRADS),
    "five_class_4_5": (BIRADS[3:], BIRADS),
}


def option(convert: values.Converter, for_reader: bool = False) -> Any:
    return field(metadata={"convert": convert, "for_reader": for_reader})


@dataclass(frozen=True)
class JobOptions:
    """What every config takes."""

    dataset_dir: Path | None = option(optional(path))
    output_dir: Path | None = option(optional(path))
    batch_size: int = option(whole(1, 65536))

    @classmethod
    def from_config(cls) -> Self:
        """Read and convert the options of the config that is being run."""
        parser, typed = running_parser(), typed_values()
        given = {f.name: typed[f.name] if f.name in typed else option_value(parser, f.name) for f in fields(cls)}
        return cls(**{f.name: f.metadata["convert"](f"--{f.name}", given[f.name]) for f in fields(cls)})

    def check(self) -> None:
        """Refuse stray options, and sets of options that cannot run. MONAI's verify commands never call this."""
        check_no_stray_keys(running_parser(), ["device", *(f.name for f in fields(self))])
        if self.dataset_dir and not self.dataset_dir.is_dir():
            raise InputError(f"--dataset_dir {self.dataset_dir} is not a folder")

    def for_reader(self) -> dict[str, Any]:
        """Return the keyword arguments of `tables.load_manifest`; None for those not given."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["for_reader"]}

    def require(self, **meanings: str) -> None:
        for name, meaning in meanings.items():
            if getattr(self, name) is None:
                raise InputError(f"give --{name}: {meaning}")


@dataclass(frozen=True)
class Options(JobOptions):
    """What configs that can read a table of images take."""

    labels: list[Path] | None = option(optional(several(path, bare_commas=False)))
    image_column: str | None = option(optional(text), for_reader=True)
    patient_column: str | None = option(optional(text), for_reader=True)
    where: str | None = option(optional(text), for_reader=True)
    missing: str | None = option(optional(text), for_reader=True)


@dataclass(frozen=True)
class TableOptions(Options):
    """What configs that read labels take."""

    target: list[str] | None = option(optional(several(text, bare_commas=False)))
    label_column: str | None = option(optional(text), for_reader=True)
    split_column: str | None = option(optional(text), for_reader=True)
    uncertain: str | None = option(optional(text), for_reader=True)
    empty: str | None = option(optional(text), for_reader=True)
    conflict: str | None = option(optional(text), for_reader=True)
    subgroups: list[str] | None = option(optional(several(text)))
    cache_dir: Path = option(path)


@dataclass(frozen=True)
class BreastColumns(Options):
    """What configs that may score by breast take."""

    laterality_column: str | None = option(optional(text))
    view_column: str | None = option(optional(text))
    exam_column: str | None = option(optional(text))


@dataclass(frozen=True)
class LesionOptions(TableOptions):
    """What configs that can judge a network's maps take."""

    lesions: Path | None = option(optional(path))
    lesion_target: list[str] | None = option(optional(several(text, bare_commas=False)))

    def check(self) -> None:
        super().check()
        if self.lesion_target:
            self.require(lesions="the table whose rows --lesion_target chooses")


@dataclass(frozen=True)
class FitOptions(TableOptions):
    """What every ``train.yaml`` takes."""

    positive: str = option(choice("present", "absent"))
    validation_fraction: float = option(values.rate)
    calibration_fraction: float = option(values.fraction)
    test_fraction: float = option(values.rate)
    seed: int = option(whole(0, MAX_SEED))
    split_seed: int = option(whole(0, MAX_SEED))
    resume: bool = option(flag)
    specificity: float = option(values.rate)
    confidence: float = option(values.rate)
    equalize: bool = option(flag)
    dynamic_window: bool = option(flag)
    epochs: int = option(whole(1, 100_000))
    lr: float = option(values.positive_number)

    @property
    def fractions(self) -> dict[str, float]:
        return {name: getattr(self, f"{name}_fraction") for name in ("validation", "calibration", "test")}

    @property
    def outputs(self) -> int:
        return 1

    def check(self) -> None:
        super().check()
        self.require(output_dir="the folder for this run")
        if self.labels or self.target:
            self.require(dataset_dir="the folder that holds the images")


@dataclass(frozen=True)
class TrainOptions(FitOptions, LesionOptions):
    """The options of a classifier's ``train.yaml``."""

    unit: ClassVar[str] = "image"  # what gets a decision

    classes: list[str] | None = option(optional(several(text)))
    backbone: str = option(lambda name, value: check_backbone(text(name, value).lower()))
    weights: str = option(text)
    frozen: bool = option(flag)
    image_size: int | list[int] = option(values.size)
    weight_decay: float = option(values.number)
    loss: str = option(choice("auc_reshaping", "cross_entropy"))
    boosts: list[float] = option(several(values.number))
    boost_specificities: list[float] = option(several(values.rate))
    class_weights: bool = option(flag)
    weighted_sampling: bool = option(flag)
    select_by: str = option(choice("partial_auc", "auc", "sensitivity", "pr_auc", "loss"))
    amp: bool = option(flag)

    @property
    def critical_classes(self) -> list[int] | None:
        return Question(self.target or [], self.positive, self.classes, self.unit).critical_classes

    @property
    def task_kind(self) -> str:
        """The ``task`` of the loss and the metrics."""
        return "multiclass" if self.classes else "binary"

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes else 1

    def check(self) -> None:
        super().check()
        if self.dataset_dir:
            self.require(target="what is positive, as the name of a 0/1 column or a value of the label column")
        if self.classes and not 0 < len(self.critical_classes or ()) == len(self.target or ()) < len(self.classes):
            raise InputError(f"--target must name some, not all, of --classes {self.classes}; got {self.target}")
        if self.classes and self.positive == "absent":
            raise InputError("with --classes, name the positive classes in --target, and leave --positive as present")
        if len(self.boosts) not in (1, len(self.boost_specificities)):
            raise InputError(f"give one value for --boosts, or one for each of {self.boost_specificities}")


@dataclass(frozen=True)
class MammoOptions(TrainOptions, BreastColumns):
    """The options of a ``train.yaml`` that decides by breast."""

    unit: ClassVar[str] = "breast"

    task: str | None = option(optional(choice(*VINDR_TASKS)))

    @classmethod
    def from_config(cls) -> Self:
        options = super().from_config()
        if options.task is None:
            return options
        if options.target or options.classes or not options.dataset_dir:
            raise InputError("--task sets the target and classes for VinDr-Mammo; give it with --dataset_dir alone")
        target, classes = VINDR_TASKS[options.task]
        return replace(
            options, target=target, classes=classes, labels=options.labels or [options.dataset_dir / VINDR_TABLE]
        )


@dataclass(frozen=True)
class LocalizationOptions(MammoOptions):
    """The options of a ``train.yaml`` for `networks.LocalizingClassifier`. Sizes not given follow the image size."""

    benign: list[str] | None = option(optional(several(text, bare_commas=False)))
    cell_size: int | None = option(optional(whole(CELL_SIZES[0], CELL_SIZES[-1])))
    patch_size: int | None = option(optional(whole(MIN_PATCH_SIZE, 2048)))
    patches: int = option(whole(1, 64))
    top_share: float = option(values.rate)
    sparsity: float = option(values.number)

    @classmethod
    def from_config(cls) -> Self:
        options = super().from_config()
        longest = max(options.image_size) if isinstance(options.image_size, list) else options.image_size
        fitting = [size for size in CELL_SIZES[:-1] if size * MIN_CELLS <= longest] or CELL_SIZES[:1]
        cell_size = options.cell_size or fitting[-1]
        return replace(options, cell_size=cell_size, patch_size=options.patch_size or CELLS_A_PATCH * cell_size)

    @property
    def outputs(self) -> int:
        return 2 if self.benign else 1

    def check(self) -> None:
        super().check()
        if self.classes or self.positive == "absent":
            raise InputError(
                "a map shows where one finding is; for --classes or --positive absent, use the mammo bundle"
            )
        if both := set(map(fold, self.benign or ())) & set(map(fold, self.target or ())):
            raise InputError(f"{both.pop()!r} is in both --target and --benign; take it out of one")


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
