"""Each option's type and check."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from monai_reshape.errors import InputError
from monai_reshape.options import values
from monai_reshape.options.values import choice, integer, several

# The options that `tables.load_manifest` or `tables.load_features` takes under the same name.
TABLE_OPTIONS = (
    *("image_column", "label_column", "patient_column", "split_column", "id_column"),
    *("where", "uncertain", "empty", "conflict", "missing"),
)


def read_by(convert: values.Converter) -> BeforeValidator:
    return BeforeValidator(lambda value, field: convert(f"--{field.field_name}", value))


Text = Annotated[str | None, read_by(values.text)]
Texts = Annotated[list[str] | None, read_by(several(values.text))]
Labels = Annotated[list[str] | None, read_by(several(values.text, bare_commas=False))]  # a label may hold a comma
Location = Annotated[Path | None, read_by(values.path)]
Locations = Annotated[list[Path] | None, read_by(several(values.path, bare_commas=False))]
Flag = Annotated[bool, read_by(values.flag)]
Number = Annotated[float, read_by(values.number)]
Fraction = Annotated[float, read_by(values.fraction)]
Rate = Annotated[float, read_by(values.rate)]
Rates = Annotated[list[float], read_by(several(values.rate))]
Seed = Annotated[int, read_by(integer(0, 2**32 - 1))]


class Options(BaseModel):
    """The checked options of a job; docs/options.md explains them.

    The values here are not the bundles' defaults. They hold where a config or a stored run lacks an option, so a new
    option's value here must keep things as they were without it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    bundle: str = "cxr"

    # Data
    dataset_dir: Location = None
    labels: Locations = None
    target: Labels = None
    findings: Labels = None
    classes: Texts = None
    benign: Labels = None
    task: Text = None
    positive: Annotated[Literal["present", "absent"], read_by(choice("present", "absent"))] = "present"
    image_column: Text = None
    label_column: Text = None
    patient_column: Text = None
    split_column: Text = None
    id_column: Text = None
    laterality_column: Text = None
    view_column: Text = None
    exam_column: Text = None
    where: Text = None
    uncertain: Text = None
    empty: Text = None
    conflict: Text = None
    missing: Text = None
    features: Texts = None
    exclude: Texts = None
    subgroups: Texts = None
    lesions: Location = None
    lesion_target: Labels = None
    independent_cases: Flag = False
    cache_dir: Annotated[Path, read_by(values.path)] = Path("~/.cache/monai_reshape").expanduser()
    cache_gigabytes: Annotated[float, read_by(values.positive_number)] = 100

    # Split
    validation_fraction: Fraction = 0
    calibration_fraction: Fraction = 0
    test_fraction: Fraction = 0
    split_seed: Seed | None = None
    folds: Annotated[int | None, read_by(integer(2, 100))] = None
    fold: Annotated[int, read_by(integer(0, 99))] = 0
    cross_fit: Annotated[int | str, read_by(values.fold_count)] = "none"

    # Operating points
    specificity: Rate = 0.95
    sensitivity: Annotated[float | None, read_by(values.rate)] = None
    confidence: Rate = 0.95
    guarantee: Annotated[Literal["patient", "case"], read_by(choice("patient", "case"))] = "patient"
    prevalence: Annotated[float | None, read_by(values.rate)] = None
    reported_specificities: Rates = [0.95, 0.98]

    # Network and input
    backbone: Annotated[str | None, read_by(values.backbone_name)] = None
    weights: Annotated[str, read_by(values.text)] = "random"
    normalization: Text = None
    frozen: Flag = False
    grid: Annotated[int, read_by(integer(0, 8))] = 0
    map_head: Flag = False
    image_size: Annotated[int | list[int], read_by(values.size)] = 256
    equalize: Flag = False
    dynamic_window: Flag = False
    global_network: Annotated[str, read_by(choice("narrow", "backbone"))] = "narrow"
    cell_size: Annotated[int | None, read_by(integer(8, 128))] = None
    patch_size: Annotated[int | None, read_by(integer(32, 2048))] = None
    patches: Annotated[int | None, read_by(integer(1, 64))] = None
    top_share: Annotated[float | None, read_by(values.rate)] = None
    hidden: Annotated[list[int] | None, read_by(several(integer(1, 8192)))] = None
    dropout: Fraction = 0
    width: Annotated[int | None, read_by(integer(1, 256))] = None
    method: Annotated[str, read_by(choice("default", "paper", "reconstruction"))] = "default"

    # Training
    epochs: Annotated[int, read_by(integer(1, 100_000))] = 1
    batch_size: Annotated[int, read_by(integer(1, 65536))] = 32
    lr: Annotated[float, read_by(values.positive_number)] = 1e-3
    weight_decay: Number = 0
    loss: Annotated[str | None, read_by(choice("auc_reshaping", "cross_entropy"))] = None
    boosts: Annotated[list[float], read_by(several(values.number))] = [0]
    boost_specificities: Rates = [0.95]
    false_alarm_weight: Number = 0
    warmup: Fraction = 0
    label_smoothing: Fraction = 0
    sparsity: Number = 0
    train_on_lesions: Flag = False
    class_weights: Flag = False
    weighted_sampling: Flag = False
    select_by: Annotated[str, read_by(choice("partial_auc", "auc", "sensitivity", "pr_auc", "loss"))] = "loss"
    select_after: Fraction = 0
    amp: Flag = False
    compile: Flag = False

    # Using a trained run
    run_dir: Locations = None
    trust_run: Flag = False
    tta: Annotated[str | None, read_by(choice("auto", "none", "flip"))] = None
    adapt: Annotated[str, read_by(choice("none", "entropy"))] = "none"
    operating_point: Location = None
    run_images: Location = None
    other_patients: Flag = False
    inherit_table_options: Flag = False
    saliency: Annotated[bool | None, read_by(values.flag)] = None
    false_alarm_rate: Rate = 0.01
    pictures: Annotated[int, read_by(integer(1, 1000))] = 24
    ignore_scope: Flag = False
    first_pass: Annotated[bool | None, read_by(values.flag)] = None
    dicom_output: Flag = False
    onnx: Flag = False
    authors: Text = None
    data_source: Text = None

    # Studies
    baseline: Text = None
    only: Texts = None
    partitions: Annotated[int | None, read_by(integer(1, 10_000))] = None
    seeds: Annotated[int, read_by(integer(1, 1000))] = 1
    specificities: Rates = [0.95, 0.98]
    primary: Annotated[float | None, read_by(values.rate)] = None
    power: Rate = 0.8
    effect: Annotated[float | None, read_by(values.rate)] = None

    # The job
    output_dir: Location = None
    resume: Flag = False
    lean: Flag = False
    manuscript: Flag = False
    seed: Seed = 0
    device: Annotated[str, read_by(values.text)] = "auto"

    @classmethod
    def read(cls, **given: Any) -> Self:
        """Return the options `given`, as typed or as YAML has them. None and ``null`` count as not given."""
        stated = {name: value for name, value in given.items() if value is not None and value != "null"}
        try:
            return cls(**stated)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(str(fault.get("ctx", {}).get("error", f"--{fault['loc'][0]}: {fault['msg']}"))) from None

    def changed(self, **given: Any) -> Self:
        """Return a copy with these options in place of its own."""
        return self.read(**self.model_dump(exclude_unset=True) | given)

    def with_features(self, columns: list[str] | None) -> Self:
        """Return a copy that reads just these columns of a table of numbers, if there are any."""
        return self.changed(features=columns, exclude=None)

    def require(self, **meanings: str) -> None:
        """Refuse to go on without these options; each keyword's value says what the option is."""
        for name, meaning in meanings.items():
            if getattr(self, name) is None:
                raise InputError(f"give --{name}: {meaning}")

    def stated(self, *names: str) -> dict[str, Any]:
        """Return those of these options that have a value."""
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}

    @property
    def output(self) -> Path:
        """`output_dir`, which must be given."""
        if self.output_dir is None:
            raise InputError("give --output_dir: a new folder for the results")
        return self.output_dir

    @property
    def has_data(self) -> bool:
        """Whether images or a table are named; if not, training is a demonstration."""
        return bool(self.dataset_dir or self.labels)
