"""The options that configs of several kinds share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from monai_reshape.errors import InputError
from monai_reshape.workflows.config import check_no_stray_keys, running_parser
from monai_reshape.workflows.options import option, read_options
from monai_reshape.workflows.options.values import optional, path, several, text, whole


@dataclass(frozen=True)
class JobOptions:
    """What every config takes."""

    dataset_dir: Path | None = option(optional(path))
    output_dir: Path | None = option(optional(path))
    batch_size: int = option(whole(1, 65536))

    @classmethod
    def from_config(cls) -> Self:
        """Read and convert the options of the config that is being run."""
        return cls(**read_options(cls))

    def check(self) -> None:
        """Refuse stray options, and sets of options that cannot run. MONAI's verify commands never call this."""
        check_no_stray_keys(running_parser(), ["device", *(f.name for f in fields(self))])
        if self.dataset_dir and not self.dataset_dir.is_dir():
            raise InputError(f"--dataset_dir {self.dataset_dir} is not a folder")

    def for_reader(self) -> dict[str, Any]:
        """Return the keyword arguments of `tables.load_manifest` or `load_features`; None for those not given."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["for_reader"]}

    def require(self, **meanings: str) -> None:
        for name, meaning in meanings.items():
            if getattr(self, name) is None:
                raise InputError(f"give --{name}: {meaning}")


@dataclass(frozen=True)
class TableOptions(JobOptions):
    """What configs that can read a table take, whether it names images or holds the numbers themselves."""

    labels: list[Path] | None = option(optional(several(path, bare_commas=False)))
    patient_column: str | None = option(optional(text), for_reader=True)
    where: str | None = option(optional(text), for_reader=True)


@dataclass(frozen=True)
class LabelOptions(TableOptions):
    """What configs that read labels take."""

    target: list[str] | None = option(optional(several(text, bare_commas=False)))
    label_column: str | None = option(optional(text), for_reader=True)
    split_column: str | None = option(optional(text), for_reader=True)
    uncertain: str | None = option(optional(text), for_reader=True)
    empty: str | None = option(optional(text), for_reader=True)
    subgroups: list[str] | None = option(optional(several(text)))


@dataclass(frozen=True)
class RowOptions(TableOptions):
    """What configs that read a table of numbers take."""

    id_column: str | None = option(optional(text), for_reader=True)


@dataclass(frozen=True)
class LabelledRowOptions(LabelOptions, RowOptions):
    """What configs that read a table of numbers and its labels take."""

    subgroups: list[str] | None = option(optional(several(text)), for_reader=True)


@dataclass(frozen=True)
class ImageOptions(TableOptions):
    """What configs that can read a table of images take."""

    image_column: str | None = option(optional(text), for_reader=True)
    missing: str | None = option(optional(text), for_reader=True)


@dataclass(frozen=True)
class LabelledImageOptions(LabelOptions, ImageOptions):
    """What configs that read images and their labels take."""

    conflict: str | None = option(optional(text), for_reader=True)
    cache_dir: Path = option(path)

    def require_images(self) -> None:
        """Refuse labels that come without their images."""
        if self.labels or self.target:
            self.require(dataset_dir="the folder that holds the images")


@dataclass(frozen=True)
class BreastColumns(ImageOptions):
    """What configs that may score by breast take."""

    laterality_column: str | None = option(optional(text))
    view_column: str | None = option(optional(text))
    exam_column: str | None = option(optional(text))


@dataclass(frozen=True)
class LesionOptions(LabelledImageOptions):
    """What configs that can judge a network's maps take."""

    lesions: Path | None = option(optional(path))
    lesion_target: list[str] | None = option(optional(several(text, bare_commas=False)))

    def check(self) -> None:
        super().check()
        if self.lesion_target:
            self.require(lesions="the table whose rows --lesion_target chooses")
