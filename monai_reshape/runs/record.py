"""What a run was built from, as its ``config.yaml`` stores it."""

from collections.abc import Collection
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from monai_reshape.cohorts import Cohort
from monai_reshape.cohorts.breasts import VIEW_COLUMNS
from monai_reshape.deployment.scope import Scope
from monai_reshape.options import Options
from monai_reshape.tables.cells import words
from monai_reshape.tasks import StoredTask

FORMAT_VERSION = 2
# What a `Cohort` and a `Record` hold under the same name.
COHORT_FACTS = (
    *("notices", "table_notes", "excluded", "named_patients", "patients_known", "own_split"),
    *("columns", "repeats_are_chance"),
)


def versions() -> dict[str, str]:
    """Return the versions of the packages that shape a result."""
    return {name: version(name) for name in ("monai_reshape", "monai", "torch", "timm", "pydicom")}


class Record(BaseModel):
    """A run's task, components and data. Beside these fields it holds each option that applied, under its own name.

    A field that a later release adds needs a default that is true of the runs without it.

    Attributes:
        bundle: the shipped bundle that made the run.
        prediction_task: what is decided.
        preprocessing: like the next five, a config with plain values; None if the run has no such part.
        members: how many networks like `network_def` ``model.pt`` holds; one for each fold.
        tta: the test-time augmentation of the stored scores.
        takes_first_pass: the default of ``--first_pass``. Runs of earlier releases keep their very scores.
        input_shape: of one input.
        scope: the images that it may decide on.
        imports: those that the user added to the config.
        overrides: the keys of components and engines that the user changed; None if that is not known.
        validation_calibrates: whether the validation patients chose nothing, and so helped to set the thresholds.
        recalibrated: whether the cases are not those of training, but new ones that set the thresholds.
        hardware: the device, precision and backend.
        notices: like the fields after it, as in `Cohort`.
    """

    model_config = ConfigDict(extra="allow")

    format_version: int = FORMAT_VERSION
    versions: dict[str, str] = Field(default_factory=versions)
    bundle: str
    prediction_task: StoredTask
    preprocessing: Any = None
    network_def: Any
    augmentation: Any = None
    loss_function: Any = None
    optimizer: Any = None
    lr_scheduler: Any = None
    members: int = 1
    tta: str = "none"
    takes_first_pass: bool = False
    input_shape: list[int]
    scope: Scope = Scope()
    imports: list[str] = []
    overrides: dict[str, str] | None = None
    validation_calibrates: bool = False
    recalibrated: bool = False
    hardware: dict[str, str] = {}
    processes: int = 1
    notices: list[str] = []
    table_notes: list[str] = []
    excluded: dict[str, int] = {}
    named_patients: bool = False
    patients_known: bool = False
    own_split: bool = False
    columns: list[str] | None = None
    repeats_are_chance: bool = False

    @cached_property
    def options(self) -> Options:
        """The run's options. One that it lacks has the value that changes nothing."""
        return Options.read(**self.model_dump(include=set(Options.model_fields)))

    def changed(self, **fields: Any) -> Self:
        """Return a copy with these fields and options in place of its own."""
        return self.model_validate(self.model_dump() | fields)


def facts_of(cohort: Cohort, options: Options, names: Collection[str]) -> dict[str, Any]:
    """Return what a `Record` holds of `cohort`, and the options with these `names`."""
    facts = options.model_dump(mode="json", include=set(names) - Record.model_fields.keys())
    facts |= {name: getattr(cohort, name) for name in COHORT_FACTS}
    if cohort.noun == "image":  # a demonstration's options name no files
        lesions = options.lesions or cohort.lesions
        facts |= {"dataset_dir": str(cohort.folder), "lesions": lesions and str(lesions)}
        facts["scope"] = _scope_of(cohort, options.bundle).model_dump()
    return facts | {"prediction_task": cohort.task.model_dump(), "input_shape": list(cohort.inputs.shape)}


def _scope_of(cohort: Cohort, bundle: str) -> Scope:
    columns = [name for name in cohort.images if words(name) in map(words, VIEW_COLUMNS)]
    views = cohort.images[columns[0]] if columns else ()
    return Scope.of(bundle, (header.tags for header in cohort.headers), views)
