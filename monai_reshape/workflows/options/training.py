"""The options of each ``train.yaml``."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from monai_reshape.errors import InputError
from monai_reshape.networks.averaging import TTA_CHOICES
from monai_reshape.networks.backbone import check_backbone
from monai_reshape.networks.global_network import CELL_SIZES
from monai_reshape.networks.localizer import MIN_PATCH_SIZE
from monai_reshape.tables.cells import fold
from monai_reshape.workflows.config import running_parser
from monai_reshape.workflows.options import option, values
from monai_reshape.workflows.options.shared import BreastColumns, LabelledImageOptions, LabelOptions, LesionOptions
from monai_reshape.workflows.options.values import choice, flag, optional, several, text, whole
from monai_reshape.workflows.question import Question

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


def trains_on_mirror_images(config: Mapping[str, Any]) -> bool:
    """Whether a config's augmentation flips images, and reaches the network."""
    augmentation = config.get("augmentation")
    return isinstance(augmentation, dict) and bool(augmentation.get("flip")) and not config.get("frozen")


@dataclass(frozen=True)
class FitOptions(LabelOptions):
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


@dataclass(frozen=True)
class IntensityOptions(FitOptions, LabelledImageOptions):
    """What every ``train.yaml`` that reads images takes."""

    equalize: bool = option(flag)
    dynamic_window: bool = option(flag)

    def check(self) -> None:
        super().check()
        self.require_images()


@dataclass(frozen=True)
class ClassifierOptions(FitOptions):
    """What the ``train.yaml`` of every classifier takes, whatever its input."""

    folds: int | None = option(optional(whole(2, 100)))
    fold: int = option(whole(0, 99))
    lean: bool = option(flag)
    weight_decay: float = option(values.number)
    loss: str = option(choice("auc_reshaping", "cross_entropy"))
    boosts: list[float] = option(several(values.number))
    boost_specificities: list[float] = option(several(values.rate))
    false_alarm_weight: float = option(values.number)
    warmup: float = option(values.fraction)
    label_smoothing: float = option(values.fraction)
    class_weights: bool = option(flag)
    weighted_sampling: bool = option(flag)
    select_by: str = option(choice("partial_auc", "auc", "sensitivity", "pr_auc", "loss"))
    select_after: float = option(values.fraction)

    @property
    def reshapes(self) -> bool:
        return self.loss == "auc_reshaping"

    def check(self) -> None:
        super().check()
        if self.fold >= (self.folds or 1):
            raise InputError(f"--fold counts from 0, and must be below --folds ({self.folds}); got {self.fold}")
        if len(self.boosts) not in (1, len(self.boost_specificities)):
            raise InputError(f"give one value for --boosts, or one for each of {self.boost_specificities}")


@dataclass(frozen=True)
class TrainOptions(ClassifierOptions, IntensityOptions, LesionOptions):
    """The options of an image classifier's ``train.yaml``."""

    unit: ClassVar[str] = "image"  # what gets a decision

    classes: list[str] | None = option(optional(several(text)))
    backbone: str = option(lambda name, value: check_backbone(text(name, value).lower()))
    weights: str = option(text)
    frozen: bool = option(flag)
    image_size: int | list[int] = option(values.size)
    tta: str = option(choice("auto", *TTA_CHOICES))
    amp: bool = option(flag)
    compile: bool = option(flag)

    @classmethod
    def from_config(cls) -> Self:
        options = super().from_config()
        mirrored = trains_on_mirror_images(running_parser().get() | {"frozen": options.frozen})
        return replace(options, tta="flip" if mirrored else "none") if options.tta == "auto" else options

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
