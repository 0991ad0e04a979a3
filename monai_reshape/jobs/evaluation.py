"""``evaluate.yaml``: a trained run at its frozen thresholds, on its own held-out cases or on a new cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from monai_reshape.bundling import Config, isolated, process, run_job
from monai_reshape.bundling.overlays import Overlay
from monai_reshape.cohorts import Cohort
from monai_reshape.cohorts.splitting import note_too_few_negatives
from monai_reshape.deployment.points import withdrawn
from monai_reshape.errors import InputError, listing
from monai_reshape.options import TABLE_OPTIONS, Options
from monai_reshape.runs import Predictor
from monai_reshape.runs.ensembles import SAME_SPLIT
from monai_reshape.runs.later_cohorts import BREAST_OPTIONS, leave_out_of_scope, leave_out_seen, read_later_cohort
from monai_reshape.runs.predictor import check_same_pixels
from monai_reshape.runs.results import Results, write_predictions
from monai_reshape.runs.scores import score_table


def evaluate(bundle: str | Path = "cxr", overlays: Sequence[Overlay] = (), **options: Any) -> Cohort:
    """Judge a run, write the predictions, metrics and report, and return the cohort that was judged.

    Args:
        bundle: the name or the folder of the bundle.
        overlays: YAML files or mappings to lay over the config.
        options: those of ``evaluate.yaml``, such as ``run_dir``, ``dataset_dir`` and ``labels``.
    """
    return run_job(bundle, "evaluate", overlays, options)


def plan(config: Config) -> None:
    """Fill in the options that follow from the run."""
    options = config.options
    options.require(run_dir="the folder that training wrote")
    if not options.output_dir and len(options.run_dir or ()) == 1:
        config.update(output_dir=Path(*options.run_dir or (), "evaluation"))
    run = config.build("predictor").record.options
    if not options.lesion_target and options.lesions in (None, run.lesions) and not options.labels:
        config.update(lesion_target=run.lesion_target, lesions=options.lesions or (run.lesion_target and run.lesions))
    config.update(seed=run.seed, batch_size=config.build("predictor").batch_size)


def cohort_to_judge(predictor: Predictor, options: Options) -> Cohort:
    """Return the run's own held-out cases or, given a table or a folder of other images, those as the test split."""
    if not (options.labels or options.target or predictor.run.is_export):
        own = predictor.cohort()
        own.folder = options.dataset_dir or own.folder
        if predictor.preprocessing is None or any(file.exists() for file in own.files):
            return _own_cohort(own, predictor, options)
        if not options.dataset_dir:
            raise InputError(f"the run's images are no longer in {own.folder}; say where they are with --dataset_dir")
    cohort = read_later_cohort(predictor, options)
    if cohort.own_split and cohort.within("test").any() and not cohort.within("test").all():
        cohort.keep(cohort.within("test"), "outside the table's test split")
        cohort.note(f"The table has its own split, so its {len(cohort.images):,} test {cohort.noun}s are evaluated.")
    cohort.images["split"] = "test"
    if not options.ignore_scope:
        leave_out_of_scope(cohort, predictor)
    cohort.inputs = predictor.cache(cohort)
    leave_out_seen(cohort, predictor, options.other_patients)
    cohort.task.check_splits(cohort.cases, ("test",))
    if cohort.noun == "row":
        note_too_few_negatives(cohort, predictor.record.options)
    return cohort


def _own_cohort(own: Cohort, predictor: Predictor, options: Options) -> Cohort:
    for name in options.stated(*TABLE_OPTIONS, *BREAST_OPTIONS, *["subgroups"] * (own.noun == "image")):
        raise InputError(f"--{name} needs the label table; give {'--dataset_dir and ' * (own.noun == 'image')}--labels")
    is_joint = (
        len(predictor.runs) > 1 and (own.images.loc[own.within("test"), own.task.label_columns].nunique() < 2).all()
    )
    if is_joint or (own.folds and not own.within("test").any()):
        why = (
            f"these runs share no test patients of both classes; {SAME_SPLIT}, or"
            if is_joint
            else "this run has trained on all its patients;"
        )
        raise InputError(f"{why} give new patients with --dataset_dir and --labels")
    # Under --adapt the others were scored for the threshold, by a network that adapted to them.
    own.keep(own.within("test") if predictor.adapts else ~own.within("train"))
    own.images = own.images.drop(columns="fold", errors="ignore")
    if own.noun == "row":
        return _own_rows(own, predictor, options)
    predictor.options = options.changed(run_images=options.run_images or own.folder)
    own.inputs = predictor.cache(own)
    check_same_pixels(
        own, own.inputs, "to judge it as a new cohort, give --labels or, for a folder per class, --target"
    )
    return own


def _own_rows(own: Cohort, predictor: Predictor, options: Options) -> Cohort:
    run = predictor.record.options
    if gone := [file for file in run.labels or () if not file.exists()]:
        raise InputError(f"the run's table is no longer at {gone[0]}; say where it is with --labels")
    cohort = read_later_cohort(predictor, options.changed(labels=run.labels, inherit_table_options=True))
    stored, compared = own.images.set_index("image"), [*own.task.label_columns, "fingerprint"]
    cohort.keep(cohort.images["image"].isin(stored.index))
    found = cohort.images.assign(fingerprint=cohort.inputs.fingerprints).set_index("image")[compared]
    if changed := stored.index[(found.reindex(stored.index) != stored[compared]).any(axis=1)].tolist():
        raise InputError(
            f"the run's table has changed since training, in {listing(changed)}; to judge it anew, give --labels"
        )
    cohort.images = cohort.images.assign(
        **{name: cohort.images["image"].map(stored[name]) for name in ("patient", "split")}
    )
    cohort.notices, cohort.patients_known = own.notices, own.patients_known
    return cohort


@isolated()
def run(config: Config) -> Cohort:
    """Run ``evaluate.yaml``."""
    options, output, predictor = config.options, config.build("output"), config.build("predictor")
    cohort, evaluator = config.build("cohort"), config.build("evaluator")
    points = predictor.operating_points
    own = set() if predictor.run.is_export else set(predictor.run.images()["fingerprint"])
    if pd.Series(cohort.inputs.fingerprints).isin(own).mean() < 1 and "fingerprint" not in cohort.images:
        points = withdrawn(points, "external")
    for notice in predictor.notices:
        cohort.note(notice)
    hardware = process.hardware(config.device)
    process.announce(hardware)
    predictor.adapt_to([file for file, test in zip(cohort.files, cohort.judged, strict=True) if test], "test images")
    output.claim()
    scores = score_table(cohort, *config.build("journal").run(evaluator))
    if options.lean:
        output.finish(lambda: write_predictions(output.path, scores, cohort.task, points))
        return cohort
    saliency = config.build("saliency").results(predictor.run.dice_threshold) if "saliency" in config else None
    details = predictor.settings | {"scored_on": ", ".join(hardware.values())}
    results = Results(cohort, scores, points, predictor.record, predictor.preprocessing, saliency, None, details)
    output.finish(lambda: results.write(output.path, options.subgroups, options.manuscript))
    return cohort
