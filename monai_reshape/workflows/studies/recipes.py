"""A recipe is one point of one variant: all that defines a run but its partition and seed. Each is checked first."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from monai_reshape.errors import InputError, did_you_mean
from monai_reshape.workflows.config import show_help
from monai_reshape.workflows.studies.configs import Bundle, Config, check_keys, laid_over, option_names, reason, top_key
from monai_reshape.workflows.studies.options import SECOND, StudyOptions
from monai_reshape.workflows.studies.variants import KEYWORDS, Variant, folder_name
from monai_reshape.workflows.training import MAY_CHANGE

RUNS = "runs"
# The options that say which cases a cohort has, and those that say how it is split.
COHORT_OPTIONS = (
    *("dataset_dir", "labels", "target", "where", "uncertain", "empty", "conflict", "missing", "subgroups"),
    *("image_column", "label_column", "patient_column", "split_column", "id_column"),
    *("lesions", "lesion_target", "laterality_column", "view_column", "exam_column"),
)
SPLIT_OPTIONS = ("validation_fraction", "calibration_fraction", "test_fraction")
COMPONENTS = ("preprocessing", "network_def", "augmentation", "loss_function", "optimizer", "lr_scheduler")


@dataclass
class Recipe:
    """One point of a variant's search.

    Attributes:
        variant: whose point this is.
        setting: its name; empty without a search.
        folder: holds its runs.
        config: ``train.yaml`` with every override.
        options: the converted values of that config's options.
        definition: what must stay the same for as long as its runs are kept.
        other_cohort: the options that read the cohort which it is not trained on, if there is one.
        own_split: whether the table gives the split.
        notices: what a reader of the results must know about the data.
    """

    variant: Variant
    setting: str
    folder: Path
    config: Config
    options: dict[str, Any]
    definition: dict[str, Any]
    other_cohort: Config | None = None
    own_split: bool = False
    notices: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.variant.name} {self.setting}".strip()

    @property
    def reshapes(self) -> bool:
        """Whether it trains with the reshaping loss."""
        loss = self.config.get("loss_function")
        replaced = isinstance(loss, dict) and not str(loss.get("_target_")).startswith("monai_reshape.")
        return not replaced and "reshaping" in str(self.options.get("loss"))


class Recipes:
    """Makes and checks the recipes of a study. Nothing is written but the image cache."""

    def __init__(self, study: StudyOptions, bundle: Bundle) -> None:
        self.study, self.bundle = study, bundle
        self.train = bundle.shipped("train")
        self.cohort_options = [name for name in COHORT_OPTIONS if name in self.train]
        self.shared = dict(study.shared)
        self.overlay = bundle.overlay(self.shared.pop("overlay", None))
        own = [*study.names(), "overlay", *(SECOND + name for name in self.cohort_options)]
        if self.shared.keys() & {"help", "h"}:
            show_help({*option_names(self.train), *own} - {"fold", "bundle_root"}, "docs/studies.md")
        if "fold" in self.shared:
            raise InputError("a study runs every fold; give --folds alone, or with --partitions for the first few")
        check_keys(laid_over(self.train, self.overlay), self.shared, own)
        for name in study.second.keys() - set(self.cohort_options):
            raise InputError(f"--{SECOND}{name} is not an option of this config{did_you_mean(SECOND + name, own)}")
        self._digests: dict[str, str] = {}

    def of(self, variant: Variant) -> Iterator[Recipe]:
        """Yield a recipe for each point of the variant's search, having built everything that its training needs."""
        for setting, overrides in variant.settings():
            try:
                with redirect_stdout(io.StringIO()):
                    recipe = self._recipe(variant, setting, overrides)
            except Exception as error:  # a variant may name any component, which may raise anything
                raise InputError(f"variant {f'{variant.name} {setting}'.strip()}: {reason(error)}") from None
            yield recipe

    def _recipe(self, variant: Variant, setting: str, overrides: Config) -> Recipe:
        if fixed := [name for name in variant.search if name in (*COHORT_OPTIONS, *SPLIT_OPTIONS)]:
            raise InputError(f"a search is judged on one validation split, which {fixed[0]} changes; use variants")
        if variant.train_on == "second" and not self.study.second:
            raise InputError(f"there is no second cohort; give --{SECOND}dataset_dir and --{SECOND}labels")
        overlay = self.bundle.overlay(variant.overlay)
        check_keys(laid_over(self.train, self.overlay, overlay, self.shared), overrides, KEYWORDS)
        layers = [self.overlay, overlay, self.shared, overrides]
        has_data = any(layer.get("dataset_dir") or layer.get("labels") for layer in layers)
        config = laid_over(self.train, {"lean": True}, {} if has_data else self.study.demonstration, *layers)
        folder = self.study.output_dir / RUNS / variant.name / folder_name(setting)
        config |= {"folds": self.study.folds, "fold": 0, "resume": True, "output_dir": str(folder / "unused")}
        config |= {"seed": self.study.seed, "split_seed": self.study.split_seed}
        other, facts = None, {"trained_on": variant.train_on, "start_from": variant.start_from, "other_data": None}
        if self.study.second:
            config, other = self._two_cohorts(config, variant.train_on)
            facts |= {"other_data": self._other_digest(config, other)}
        with self._parser(config) as parser:
            options = _plain(asdict(parser.get_parsed_content("options")))
            parser.get_parsed_content("train#trainer")
            cohort, data = parser.get_parsed_content("cohort"), _digest(parser)
        changed = {top_key(key) for layer in layers for key in layer} - {"imports"}
        defining = {name: config[name] for name in (*COMPONENTS, *sorted(changed)) if name in config} | options
        definition = {name: value for name, value in defining.items() if name not in MAY_CHANGE} | facts
        definition |= {"data": data, "other_patients": self.study.other_patients}
        own_split = cohort.redraw is None
        return Recipe(variant, setting, folder, config, options, _plain(definition), other, own_split, cohort.notices)

    def _two_cohorts(self, config: Config, train_on: str) -> tuple[Config, Config]:
        """Return the config that trains on one cohort, and the options that read the other."""
        with self._parser(config) as parser:
            options = _plain(asdict(parser.get_parsed_content("options")))
        first, given = {name: options[name] for name in self.cohort_options}, self.study.second
        if not (first.get("dataset_dir") or first.get("labels")):
            raise InputError("a second cohort needs a first; give --dataset_dir, --labels and --target")
        # Column names and filters belong to a table, so only the same table inherits them.
        kept = ["dataset_dir", "target"] if given.keys() & {"dataset_dir", "labels"} else list(first)
        second = {name: first[name] if name in kept else self.train[name] for name in first} | given
        if options.get("task"):  # it stands for a target and classes in the first cohort's table
            config = config | {"task": None, "classes": options["classes"]}
        return (config | first, second) if train_on == "first" else (config | second, first)

    def _other_digest(self, config: Config, other: Config) -> str:
        if (key := repr(other)) not in self._digests:
            try:
                # Its own split may hold nothing to train on, and need not.
                with self._parser(config | other | {"split_column": "none", "folds": None}) as parser:
                    self._digests[key] = _digest(parser)
            except Exception as error:
                raise InputError(f"the cohort that it is not trained on: {reason(error)}") from None
        return self._digests[key]

    @contextmanager
    def _parser(self, config: Config) -> Iterator[ConfigParser]:
        with self.bundle.workflow(laid_over(config)) as workflow:
            yield workflow.parser


def _plain(content: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(content, default=str))


def _digest(parser: ConfigParser) -> str:
    """Return text that changes with the cases, their patients, labels and pixels, but not with their order."""
    cases = parser.get_parsed_content("cohort").images
    if "cache" in parser:
        cases = cases.assign(fingerprint=parser.get_parsed_content("cache").fingerprints)
    columns = [name for name in ("image", "patient", "label", "fingerprint") if name in cases]
    table = cases[columns].sort_values("image").to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(table.encode(errors="backslashreplace")).hexdigest()[:16]


def check_comparable(recipes: list[Recipe]) -> None:
    """Refuse variants that answer different questions, or that would be tested on what their parent learnt from."""
    by_name = {recipe.variant.name: recipe for recipe in recipes}
    for recipe in recipes:
        first = next(other for other in recipes if other.variant.train_on == recipe.variant.train_on)
        for name, model in (("positive", recipes[0]), ("target", first)):
            if recipe.options.get(name) != model.options.get(name):
                raise InputError(
                    f"variant {recipe} has {name} {recipe.options[name]} and {model} has {model.options[name]}, so "
                    f"their results cannot be compared; give --{name} to the study, where it wins over an overlay"
                )
        if (parent := by_name.get(recipe.variant.start_from or "")) is None:
            continue
        same_cohort = parent.variant.train_on == recipe.variant.train_on
        for name in (*COHORT_OPTIONS, *SPLIT_OPTIONS, "classes") * same_cohort:
            if recipe.options.get(name) != parent.options.get(name):
                raise InputError(
                    f"variant {recipe} starts from {parent} but has another {name}, so it could be tested on patients "
                    "that it has learnt from; give both the same"
                )
