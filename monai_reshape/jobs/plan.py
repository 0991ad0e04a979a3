"""Before training: what follows from the options and the labels, and the record of it."""

from math import floor
from typing import Any

import torch

from monai_reshape import ranks
from monai_reshape.bundling import Config, isolated, process
from monai_reshape.bundling.config import COMPONENTS
from monai_reshape.bundling.overlays import top_key
from monai_reshape.cohorts import Cohort
from monai_reshape.errors import InputError, listing
from monai_reshape.networks import RadiographClassifier, describe_backbone
from monai_reshape.networks.backbone import BackboneNetwork
from monai_reshape.run_files import CONFIG
from monai_reshape.runs import Record, RunFolder
from monai_reshape.runs.record import facts_of
from monai_reshape.runs.resuming import MAY_CHANGE
from monai_reshape.tasks import with_task_defaults
from monai_reshape.training.augmentation import mirrors

GRID, MAX_EPOCHS = 3, 20
# A head that is fitted in closed form has no use for these.
GRADIENT_KEYS = {
    *("epochs", "lr", "weight_decay", "loss", "boosts", "boost_specificities", "false_alarm_weight", "warmup"),
    *("label_smoothing", "class_weights", "weighted_sampling", "select_by", "select_after", "compile"),
    *("augmentation", "loss_function", "optimizer", "lr_scheduler", "train", "validate"),
}
CHOICE_OPTIONS = {"select_by", "select_after", "validation_fraction", "calibration_fraction"}


def plan(config: Config) -> None:
    """Read the labels, and fill in the options and keys of ``train.yaml`` that follow from them and from each other."""
    output = config.build("output")
    begun = RunFolder(output.path) if config.options.resume and (output.path / CONFIG).exists() else None
    if not config.options.has_data:
        config.set_defaults(**config.build("demonstration"))
    _plan_network(config, begun)
    config.update(**with_task_defaults(config.options, config.given))
    options = config.options
    if options.split_seed is None:  # all folds must come from one draw
        config.update(split_seed=0 if options.folds else options.seed)
    if options.tta == "auto":
        config.update(tta="flip" if mirrors(config.describe("augmentation")) and not options.frozen else "none")
    if chosen := sorted(CHOICE_OPTIONS & config.given):
        if isinstance(options.cross_fit, int):
            raise InputError(
                f"--cross_fit keeps each fold's last epoch, and holds out no more; leave out --{chosen[0]}"
            )
        config.set_defaults(cross_fit="none")
    if begun:
        config.take_defaults_from(begun.record.model_dump(), but=MAY_CHANGE)
        config.provide(output=output)
    _plan_loss(config)
    _plan_maps(config)
    manifest: Cohort = config.build("manifest")
    task = manifest.task
    if options.train_on_lesions and not (options.lesions or manifest.lesions):
        options.require(lesions="the outlines that --train_on_lesions learns from")
    if options.has_data and not begun and "small_cohort" in config:
        _plan_for_size(config, len(manifest.images), **config.build("small_cohort"))
    if options.train_on_lesions and "few_outlined" in config:
        _plan_for_outlines(config, begun, len(manifest.images), **config.build("few_outlined"))
    config.provide(outputs=len(task.output_names), num_labels=len(task.names), inputs=len(manifest.columns or ()))
    config.provide(ranks_no_labels=options.lean or options.compile)
    config.provide(task_kind=task.loss_task, critical_classes=task.critical_classes)
    with isolated(options.seed):
        network = config.build("network_def")
    if options.train_on_lesions and not getattr(network, "localizes", False):
        raise InputError("--train_on_lesions needs a RadiographClassifier with a map head, or a LocalizingClassifier")
    if not isinstance(network, BackboneNetwork):
        config.set_defaults(weights="random")
    elif "backbone" not in config.unused:
        seen = describe_backbone(str(options.backbone))["pretrained_on"] * (config.options.weights != "random")
        if shared := [name for name in seen if any(name in note for note in manifest.table_notes)]:
            manifest.note(
                f"{options.backbone} was pretrained on {listing(shared)}, so these test results may be too good."
            )


def _plan_network(config: Config, begun: RunFolder | None) -> None:
    options = config.options
    if options.backbone and "architecture" in config and "backbone" not in config.unused:
        described = describe_backbone(options.backbone)
        config.provide(architecture=described["architecture"])
        config.set_defaults(**{"image_size": described["image_size"]} if described["image_size"] else {})
    stepwise = sorted(GRADIENT_KEYS & config.given)
    if options.frozen and not stepwise and not begun and "grid" not in config.unused:
        config.set_defaults(grid=GRID)
    if options.frozen and options.grid and stepwise:
        raise InputError(f"with --frozen and --grid the head is fitted in closed form; leave out --{stepwise[0]}")
    if options.frozen and config.options.grid:
        config.unused |= GRADIENT_KEYS


def _plan_for_size(config: Config, images: int, below: int, image_size: int, images_to_show: int) -> None:
    """A small cohort is cross-fitted, and gains more from epochs than from pixels for the same time."""
    if images < below:
        config.set_defaults(epochs=max(config.options.epochs, min(round(images_to_show / images), MAX_EPOCHS)))
        if not (config.options.frozen or {"backbone", "network_def", "preprocessing"} & config.given):
            config.set_defaults(image_size=image_size)


def _plan_for_outlines(config: Config, begun: RunFolder | None, images: int, below: int, **recipe: Any) -> None:
    """A begun run has its own recipe already, which may be this one."""
    if not begun and images < below and not {*GRADIENT_KEYS, "frozen", "grid", "network_def"} & config.given:
        config.set_defaults(**recipe)
    _plan_network(config, begun)


def _plan_loss(config: Config) -> None:
    options = config.options
    if len(options.boosts) not in (1, len(options.boost_specificities)):
        raise InputError(f"give one value for --boosts, or one for each of {options.boost_specificities}")
    if options.loss == "cross_entropy":
        config.provide(boosts=0, false_alarm_weight=0)


def _plan_maps(config: Config) -> None:
    if config.options.train_on_lesions:
        config.set_defaults(map_head=True)
    options = config.options
    if (options.train_on_lesions or options.map_head) and (options.classes or options.positive == "absent"):
        name = "train_on_lesions" if options.train_on_lesions else "map_head"
        raise InputError(f"--{name} maps where a finding is; leave out --classes and --positive absent")


def fits_in_closed_form(network: torch.nn.Module) -> bool:
    """Whether `network` is a frozen backbone whose head reads grids."""
    return isinstance(network, RadiographClassifier) and network.frozen and bool(network.grid)


def check_outputs(network: torch.nn.Module, cohort: Cohort) -> None:
    """Refuse a network whose logits the task cannot read."""
    task, inputs = cohort.task, cohort.inputs.inputs([0, 0]).to(next(network.parameters()).device)
    try:
        with torch.no_grad():
            logits = task.logits(network.eval(), inputs)
    except RuntimeError as error:
        raise InputError(f"network_def cannot take inputs of shape {tuple(inputs.shape)}: {error}") from None
    expected, found = len(task.output_names), tuple(getattr(logits, "shape", ()))[1:]
    if found not in [(expected,), *[(2,), ()] * (task.loss_task == "binary" and expected == 1)]:
        raise InputError(
            f"network_def gives outputs of shape {found}, and this task needs {expected}; pass it '@outputs'"
        )


def record_of(config: Config, cohort: Cohort) -> Record:
    """Return the record of a run on `cohort`; `config` trains it, or its first fold."""
    options, network = config.options, config.build("network")
    closed_form = fits_in_closed_form(network)
    described = {key: config.describe(key) for key in COMPONENTS if key in config and key not in config.unused}
    overrides = {key: repr(value) for key, value in config.overrides.items() if top_key(key) in ("train", "validate")}
    overrides |= {key: "see above" for key in config.overrides if top_key(key) in COMPONENTS}
    # Changed handlers or a changed loss may well look at the validation patients.
    plain = not {"train", "validate", "lr_scheduler", "validation_chooses"} & config.given and "validation" not in str(
        described.get("loss_function")
    )
    one_epoch = floor(options.select_after * options.epochs) == options.epochs - 1
    facts = facts_of(cohort, options, set(config.names) - config.unused)
    facts |= {"cross_fit": cohort.folds or "none"} if "cross_fit" in facts else {}
    is_frozen = isinstance(network, RadiographClassifier) and network.frozen and not network.map_head
    return Record(
        **facts | described,
        bundle=config.bundle,
        hardware=process.hardware(
            config.device, None if closed_form else getattr(config.build("train#inferer"), "dtype", None)
        ),
        processes=ranks.world_size(),
        imports=config.added_imports,
        overrides=overrides,
        members=1 if is_frozen else cohort.folds or 1,  # heads on one frozen backbone average into one
        tta=options.tta or "none",
        takes_first_pass=config.bundle == "cxr" and options.amp,
        validation_calibrates=plain and (one_epoch or closed_form) and not cohort.folds,
    )
