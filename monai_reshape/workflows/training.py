"""What ``train.yaml`` does before and after MONAI's trainer runs."""

from dataclasses import asdict
from typing import Any

import pandas as pd
import yaml
from monai.engines import Evaluator

from monai_reshape import ranks
from monai_reshape.data import ImageCache
from monai_reshape.data.decoding import Preprocessing
from monai_reshape.data.rows import TableRows
from monai_reshape.errors import InputError, listing
from monai_reshape.files import write_text
from monai_reshape.handlers import BestEpochHandler
from monai_reshape.networks.tensor_files import save_tensors
from monai_reshape.run_files import CHECKPOINT, CONFIG, IMAGES, MODEL, SPLITS
from monai_reshape.tables import write_table
from monai_reshape.workflows.breasts import GROUP_COLUMNS
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.config import component_key, resolved_config
from monai_reshape.workflows.options.training import FitOptions
from monai_reshape.workflows.output_folder import OutputFolder
from monai_reshape.workflows.rescoring import operating_point_of
from monai_reshape.workflows.results import score_images, versions, with_scores, write_predictions, write_results
from monai_reshape.workflows.run_folder import FORMAT_VERSION, RunFolder
from monai_reshape.workflows.saliency.judging import MapJudge

BEFORE_RESHAPING = "The best epoch lies within the loss's warm-up, so reshaping had no part in this model."
# A resumed run may differ in these. The images are compared by content, wherever they lie.
MAY_CHANGE = {
    "resume",
    "output_dir",
    "cache_dir",
    "dataset_dir",
    "labels",
    "subgroups",
    "lesions",
    "lesion_target",
    "device",
    "versions",
    "notices",
}


def run_config(options: FitOptions, cohort: Cohort) -> dict[str, Any]:
    """Return the resolved config, as ``config.yaml`` stores it."""
    header = {"format_version": FORMAT_VERSION, "versions": versions(), "processes": ranks.world_size()}
    lesions = getattr(options, "lesions", None) or cohort.lesions
    data = {"dataset_dir": str(cohort.folder), "lesions": lesions, **asdict(cohort.question)}
    facts = {"outputs": options.outputs, "named_patients": cohort.named_patients, "notices": cohort.notices}
    return header | resolved_config(asdict(options) | data | facts, left_in_place=MAY_CHANGE)


def preprocessing_key(options: FitOptions) -> str:
    """Return the cache's key for the running config's ``preprocessing``."""
    return component_key(resolved_config(asdict(options), left_in_place=MAY_CHANGE), "preprocessing")


def begin_run(output: OutputFolder, config: dict[str, Any], cohort: Cohort, cache: ImageCache | TableRows) -> None:
    """Claim the output folder and store what defines the run or, on resuming, check that it is the same run."""
    grouping = [*GROUP_COLUMNS * (cohort.question.unit == "breast"), *["class_index"] * bool(cohort.question.classes)]
    grouping += ["benign_label"] * bool(cohort.question.benign)
    images = cohort.images[["image", "patient", "split", "label", *grouping]].assign(fingerprint=cache.fingerprints)
    # Ranks that disagree would each train on what another holds out.
    ranks.check_same(images.itertuples(), "images, labels or splits")
    ranks.check_same([item for item in config.items() if item[0] not in MAY_CHANGE], "settings")
    output.claim()
    ranks.on_first_rank(lambda: _store_or_compare(RunFolder(output.path), config, images))


def _store_or_compare(run: RunFolder, config: dict[str, Any], images: pd.DataFrame) -> None:
    if (run.path / CONFIG).exists():
        _check_same_config(run, config)
    else:
        write_text(run.path / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    if not (run.path / IMAGES).exists():
        write_table(run.path / SPLITS, images[["image", "patient", "split"]])
        write_table(run.path / IMAGES, images.drop(columns=["patient", "split"]))
    elif changed := pd.concat([run.images(), images]).drop_duplicates(keep=False)["image"].unique().tolist():
        raise InputError(
            f"cannot resume {run.path}: the pixels, label, patient or split of {listing(changed)} have changed; "
            "restore the data, or choose another --output_dir"
        )


def _check_same_config(run: RunFolder, config: dict[str, Any]) -> None:
    changed = [key for key in config if key not in MAY_CHANGE and run.config.get(key) != config[key]]
    plain = [
        f"{key} was {run.config.get(key)}, not {config[key]}" for key in changed if not isinstance(config[key], dict)
    ]
    if changed:
        raise InputError(
            f"cannot resume {run.path} with other settings ({listing(plain or changed, '; ')}); "
            "repeat the first command with --resume, or choose another --output_dir"
        )


def finish_run(
    output: OutputFolder,
    config: dict[str, Any],
    cohort: Cohort,
    best: BestEpochHandler,
    evaluator: Evaluator,
    preprocessing: Preprocessing | None,
    maps: MapJudge | None = None,
) -> None:
    """Score the held-out images with the best epoch's weights, set the threshold, and write the results."""
    if output.finished:
        notice = f"This run has already finished, and is left as it is. See {output.last_file}"
        output.finish(lambda: ranks.say(notice))
        return
    if config.get("loss") == "auc_reshaping" and best.epoch <= config["warmup"] * config["epochs"]:
        cohort.note(BEFORE_RESHAPING)
    best.network.load_state_dict(best.weights)
    predictions = with_scores(cohort.images, score_images(evaluator, cohort.question), cohort.question)
    point = operating_point_of(predictions, cohort.question.unit, config)
    located = maps.located() if maps else None

    def write() -> None:
        save_tensors(output.path / MODEL, best.weights)
        if config.get("lean"):
            write_predictions(output.path, predictions, cohort.question, point)
            (output.path / CHECKPOINT).unlink(missing_ok=True)
            return
        subgroups = config["subgroups"]
        write_results(
            output.path, cohort, predictions, point, config, preprocessing, subgroups, located, best_epoch=best.epoch
        )

    output.finish(write)
