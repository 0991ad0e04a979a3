"""``inference.yaml``: unlabelled cases in, scores and decisions out."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from monai_reshape import ranks
from monai_reshape.bundling import Config, isolated, process, run_job
from monai_reshape.bundling.overlays import Overlay
from monai_reshape.deployment import dicom_output
from monai_reshape.deployment.decisions import decisions_text, scope_text, with_decisions
from monai_reshape.deployment.failures import check_all_scored, write_failures
from monai_reshape.errors import InputError, count
from monai_reshape.run_files import MARKS, PREDICTIONS
from monai_reshape.runs.inference import infer_scores
from monai_reshape.runs.results import write_predictions
from monai_reshape.saliency.maps import check_saliency
from monai_reshape.tables import write_table


def infer(bundle: str | Path = "cxr", overlays: Sequence[Overlay] = (), **options: Any) -> Path:
    """Score a folder of images or a table of rows, and return the path of ``predictions.csv``.

    Args:
        bundle: the name or the folder of the bundle, or the folder of an export.
        overlays: YAML files or mappings to lay over the config.
        options: those of ``inference.yaml``, such as ``run_dir``, ``dataset_dir`` and ``output_dir``.
    """
    return run_job(bundle, "inference", overlays, options)


def plan(config: Config) -> None:
    """Put the run's own network in the place of the config's, which only MONAI's verify commands use."""
    if "run_dir" in config.names and "network_def" in config.given:
        raise InputError("inference uses the run's own network, so leave out network_def")
    predictor = config.build("predictor")
    config.provide(network_def=predictor.network, batch_size=predictor.batch_size)
    if config.options.dicom_output:
        dicom_output.check_installed()
        with suppress(InputError):  # a network without maps gets reports alone
            check_saliency(predictor.network, predictor.record.input_shape)
            config.set_defaults(saliency=True)


@isolated()
def run(config: Config) -> Path:
    """Write ``predictions.csv`` for the readable cases. If others failed, list them in ``failures.csv`` and raise."""
    output, predictor, cohort = (config.build(key) for key in ("output", "predictor", "cohort"))
    evaluator, journal = config.build("evaluator"), config.build("journal")
    maps, flags = (config.build(key) if key in config else None for key in ("saliency_writer", "outlier_flags"))
    for notice in predictor.notices:
        ranks.say(notice)
    process.announce(process.hardware(config.device))
    names = cohort.images["image"]
    predictor.adapt_to(cohort.files if cohort.noun == "image" else [])
    output.claim()
    scores, failures, points = infer_scores(predictor, cohort, evaluator, flags, journal)
    first_pass = getattr(evaluator.inferer, "first_pass", None)
    approximate = ranks.gather_items(first_pass.summary("bfloat16") if first_pass else [])
    marks = maps.marks_table(names) if maps and maps.active else None
    if maps and marks is not None and len(scores):
        marks = marks[marks["image"].isin(scores.loc[scores["reason"] == "", "image"])]
        maps.write_overlays(with_decisions(scores, points), marks)
        ranks.gather(None)  # the first rank reads the others' overlays

    def write() -> None:
        write_failures(output.path, names, failures)
        if scores.empty:
            return
        tables, read = write_predictions(output.path, scores, cohort.task, points), scores.index.nunique()
        passed_over = (
            f"Read {count(read, 'image')}, and passed over {count(len(names) - len(failures) - read, 'other file')}."
        )
        lines = [passed_over] * (cohort.noun == "image") + scope_text(tables[PREDICTIONS])
        lines += decisions_text(next(iter(tables.values())), cohort.task, points)
        lines += [flags.summary(scores.drop_duplicates("image"))] if flags else []
        print(*lines, *approximate, f"Scores: {output.path / PREDICTIONS}", sep="\n", flush=True)
        if marks is not None:
            write_table(output.path / MARKS, marks)
            print(f"Maps: marks.csv, saliency and overlays in {output.path}", flush=True)
        if config.options.dicom_output:
            about, overlay_of = f"Classifier for {cohort.task}", maps.overlay_file if maps and maps.active else None
            writer = dicom_output.DicomWriter(output.path / "dicom", about, predictor.digest, points, overlay_of)
            print(writer.write(with_decisions(scores, points), cohort.folder), flush=True)

    output.finish(write)
    check_all_scored(failures, len(scores), f"the {len(names):,} files below {cohort.folder}", output.path)
    return output.path / PREDICTIONS
