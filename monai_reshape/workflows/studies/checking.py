"""Turning variants into recipes. Each is built up to its trainer, so that no mistake waits for its turn."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from typing import Any

import pandas as pd
from monai.bundle import ConfigParser

from monai_reshape.errors import InputError, did_you_mean
from monai_reshape.losses import AUCReshapingLoss
from monai_reshape.workflows.config import as_data, show_help
from monai_reshape.workflows.studies.configs import Bundle, Config, check_keys, laid_over, option_names, reason, top_key
from monai_reshape.workflows.studies.options import SECOND, StudyOptions
from monai_reshape.workflows.studies.recipes import COHORT_OPTIONS, RUNS, SPLIT_OPTIONS, Data, OtherCohort, Recipe
from monai_reshape.workflows.studies.variants import KEYWORDS, Variant, folder_name
from monai_reshape.workflows.training import MAY_CHANGE

COMPONENTS = ("preprocessing", "network_def", "augmentation", "loss_function", "optimizer", "lr_scheduler")


class RecipeMaker:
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
        self._other_cohorts: dict[str, str] = {}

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
            raise InputError(f"there is no second cohort; give its table as --{SECOND}labels")
        overlay = self.bundle.overlay(variant.overlay)
        check_keys(laid_over(self.train, self.overlay, overlay, self.shared), overrides, KEYWORDS)
        layers = [self.overlay, overlay, self.shared, overrides]
        demonstration = {} if any(map(has_data, layers)) else self.study.demonstration
        config = laid_over(self.train, {"lean": True}, demonstration, *layers)
        folder = self.study.output_dir / RUNS / variant.name / folder_name(setting)
        config |= {"folds": self.study.folds, "fold": 0, "resume": True, "output_dir": str(folder / "unused")}
        config |= {"seed": self.study.seed, "split_seed": self.study.split_seed}
        other = None
        if self.study.second:
            cohorts = self._two_cohorts(config)
            config |= cohorts.pop(variant.train_on)
            other = self._other_cohort(config, *cohorts.popitem())
        with self._parser(config) as parser:
            options = _options(parser)
            parser.get_parsed_content("train#trainer")
            data = _data(parser)
            _check_loss(options, parser.get_parsed_content("loss_function"))
        changed = {top_key(key) for layer in layers for key in layer} - {"imports"}
        defining = {name: config[name] for name in (*COMPONENTS, *sorted(changed)) if name in config} | options
        definition = {name: value for name, value in defining.items() if name not in MAY_CHANGE}
        definition |= {"data": data.digest, "own_split": data.own_split}
        definition |= {"trained_on": variant.train_on, "start_from": variant.start_from}
        return Recipe(variant, setting, folder, config, options, _plain(definition), data, other)

    def _two_cohorts(self, config: Config) -> dict[str, Config]:
        """Return the options that read each cohort."""
        with self._parser(config) as parser:
            options = _options(parser)
            columns = _data(parser).columns if "features" in options else None
        first, given = {name: options[name] for name in self.cohort_options}, self.study.second
        if not has_data(first):
            raise InputError("a second cohort needs a first; give its data as you would to train.yaml")
        # Column names and filters belong to a table, so only the same table inherits them.
        kept = ["dataset_dir", "target"] if has_data(given) else list(first)
        second = {name: first[name] if name in kept else self.train[name] for name in first} | given
        if columns:  # a network must find the same features, in the same order, in both
            first |= {name: options[name] for name in ("features", "exclude")}
            second |= {"features": as_data(columns), "exclude": None}
        # A task stands for a target and classes in the first cohort's table.
        spelt_out = {"task": None, "classes": options["classes"]} if options.get("task") else {}
        return {"first": first | spelt_out, "second": second | spelt_out}

    def _other_cohort(self, config: Config, name: str, options: Config) -> OtherCohort:
        if (key := repr(options)) not in self._other_cohorts:
            try:
                # Its own split may hold nothing to train on, and need not.
                with self._parser(config | options | {"split_column": "none", "folds": None}) as parser:
                    digest = _data(parser).digest
            except Exception as error:
                raise InputError(f"the {name} cohort: {reason(error)}") from None
            self._other_cohorts[key] = digest
        # Other data is scored into another folder, so a study can take on a new second cohort without training again.
        folder = f"{name}-{self._other_cohorts[key][:8]}{'-other-patients' * self.study.other_patients}"
        return OtherCohort(name, options, folder)

    @contextmanager
    def _parser(self, config: Config) -> Iterator[ConfigParser]:
        with self.bundle.workflow(laid_over(config)) as workflow:
            yield workflow.parser


def has_data(options: Config) -> bool:
    """Whether these options name images or a table; if not, a run is a demonstration."""
    return bool(options.get("dataset_dir") or options.get("labels"))


def _check_loss(options: dict[str, Any], loss: object) -> None:
    reshapes = isinstance(loss, AUCReshapingLoss) and (loss.boosts.any() or loss.false_alarm_weight)
    if reshapes and options["loss"] == "cross_entropy":
        raise InputError(
            "its loss is cross_entropy, but an override of loss_function makes it reshape; "
            "give --boosts and --false_alarm_weight, which cross-entropy ignores"
        )


def _plain(content: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(content, default=str))


def _options(parser: ConfigParser) -> dict[str, Any]:
    return _plain(asdict(parser.get_parsed_content("options")))


def _data(parser: ConfigParser) -> Data:
    cohort = parser.get_parsed_content("cohort")
    inputs = parser.get_parsed_content("cache") if "cache" in parser else cohort.rows
    cases = cohort.images[["image", "patient", "label"]].assign(fingerprint=inputs.fingerprints)
    own_split = None if cohort.redraw else _digest(cohort.images[["image", "split"]])
    return Data(_digest(cases), cohort.question.unit, own_split, cohort.notices, getattr(cohort, "columns", None))


def _digest(cases: pd.DataFrame) -> str:
    table = cases.sort_values("image").to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(table.encode(errors="backslashreplace")).hexdigest()[:16]
