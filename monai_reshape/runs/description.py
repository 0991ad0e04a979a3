"""A run's record in words: its settings, and its part of a paper's methods. Neither names a path or a patient."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from monai_reshape.cohorts import Cohort
from monai_reshape.errors import count
from monai_reshape.networks.weights import OWN_WEIGHTS, SELF_SUPERVISED
from monai_reshape.runs.record import Record

SETTINGS = (
    "backbone weights frozen grid image_size equalize dynamic_window epochs batch_size processes lr weight_decay loss "
    "boosts boost_specificities false_alarm_weight warmup label_smoothing class_weights weighted_sampling select_by "
    "select_after specificity sensitivity confidence guarantee prevalence seed split_seed cross_fit folds fold "
    "map_head global_network cell_size patch_size patches top_share sparsity train_on_lesions "
    "method width hidden dropout tta"
)
SHOWN_COMPONENTS = {"network": "network_def", "loss_function": "loss_function", "optimizer": "optimizer"}


def _class_name(component: Any) -> str | None:
    return str(component["_target_"]).rpartition(".")[2] if isinstance(component, dict) else None


def settings_of(record: Record) -> dict[str, Any]:
    """Return the components and the options that shaped a run, and what it ran on."""
    settings = {name: _class_name(getattr(record, key)) for name, key in SHOWN_COMPONENTS.items()}
    settings |= {name: getattr(record, name, None) for name in SETTINGS.split()}
    if settings["weights"] not in (None, "random", *OWN_WEIGHTS, *SELF_SUPERVISED):  # any other may be a path
        settings["weights"] = "other pretrained weights"
    if settings["backbone"] and PurePath(settings["backbone"]).is_absolute():
        settings["backbone"] = PurePath(settings["backbone"]).name
    settings["trained_on"] = ", ".join(record.hardware.values()) or None
    return {name: value for name, value in settings.items() if value is not None}


def plan_text(record: Record) -> str:
    """Return a line on what is about to be trained."""
    settings, folds = settings_of(record), record.options.cross_fit
    size = f" at {' x '.join(map(str, record.input_shape[1:]))} pixels" * bool(record.preprocessing)
    steps = count(record.options.epochs, "epoch") if record.optimizer else "a head in closed form"
    each = f" in each of {folds} folds" * isinstance(folds, int)
    timing = " Each epoch's line tells the time left." * bool(record.optimizer)
    return f"Plan: {settings.get('backbone') or settings.get('network')}{size}, {steps}{each}.{timing}"


def methods_text(record: Record, cohort: Cohort) -> str:
    """Return the sentences on the data, the network and its training."""
    return " ".join([_data(record, cohort), *_training(record)])


def _data(record: Record, cohort: Cohort) -> str:
    images = cohort.images
    cases = (
        count(len(images), cohort.noun) + f" of {count(images['patient'].nunique(), 'patient')}" * cohort.patients_known
    )
    if not cohort.within("train").any():
        return f"The trained model was applied to {cases} that it had not been trained on."
    sizes = ", ".join(f"{name} {size:,}" for name, size in images["split"].value_counts().items())
    how = "by patient" if cohort.patients_known else f"by {cohort.noun}, since patients were not identified"
    return f"{cases} were split {how}{', around the split of their table' * record.own_split} ({sizes})."


def _training(record: Record) -> Iterator[str]:
    settings, options = settings_of(record), record.options
    network = settings.get("backbone") or settings.get("network", "network")
    start = {"random": "random weights", **dict.fromkeys(OWN_WEIGHTS, "its published weights")}.get(
        weights := settings.get("weights", "random"), f"{weights} weights" if weights in SELF_SUPERVISED else weights
    )
    if record.preprocessing:
        yield f"Images were read at {' x '.join(map(str, record.input_shape[1:]))} pixels."
    if options.frozen and options.grid:
        yield f"A ridge regression was fitted to grids of the features of a frozen {network} with {start}."
    elif record.optimizer:
        part = f"The head of a frozen {network} with {start}" if options.frozen else f"A {network}, from {start},"
        loss = "cross-entropy" if options.loss == "cross_entropy" else settings.get("loss_function", "its loss")
        yield (
            f"{part} was trained for {count(options.epochs, 'epoch')} with {loss} and {settings.get('optimizer')}, "
            f"in batches of {options.batch_size * record.processes:,}."
        )
    if options.train_on_lesions:
        yield "Outlines of the training patients' lesions taught a map, whose peaks added to the score."
    if isinstance(options.cross_fit, int):
        yield f"That was done for each of {options.cross_fit} folds, and the folds' logits were averaged."
    elif record.optimizer and not record.validation_calibrates and not record.recalibrated:
        yield f"The epoch was chosen by the validation {options.select_by.replace('_', ' ').replace('auc', 'AUC')}."
    if record.tta == "flip":
        yield "Each image was also scored as its mirror image."
