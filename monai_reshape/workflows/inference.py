"""``inference.yaml``: an unlabelled folder in, scores and decisions out."""

from copy import deepcopy
from typing import Any

import pandas as pd
import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator
from torch import nn

from monai_reshape import ranks
from monai_reshape.data import FileBatches
from monai_reshape.errors import InputError, listing
from monai_reshape.networks.averaging import base_networks
from monai_reshape.radiographs import NotAnImageError
from monai_reshape.run_files import MARKS, PREDICTIONS
from monai_reshape.tables import list_files, load_manifest, write_table
from monai_reshape.workflows.cohorts.identities import Identities
from monai_reshape.workflows.options.shared import BreastColumns
from monai_reshape.workflows.options.trained_run import FolderOptions
from monai_reshape.workflows.output_folder import OutputFolder
from monai_reshape.workflows.results import score_images, with_scores, write_predictions
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.saliency.maps import MapInferer
from monai_reshape.workflows.scorer import Scorer
from monai_reshape.workflows.unusual import UnusualMarks


def images_to_score(options: FolderOptions) -> pd.DataFrame:
    """Return the images that ``--labels`` names or else every file, since radiographs often have no extension."""
    assert options.dataset_dir
    if options.labels:
        images = load_manifest(options.dataset_dir, options.labels, [], labelled=False, **options.for_reader())
        return images.drop(columns="split", errors="ignore")
    return pd.DataFrame({"image": list_files(options.dataset_dir)})


class FirstRunMarks(UnusualMarks):
    """`UnusualMarks` by the first run's own network on the unflipped image, whatever else the evaluator's network does.

    Args:
        run: the run or runs.
        network: the evaluator's, on its device.
        false_alarm_rate: the share of ordinary images to mark.
    """

    def __init__(self, run: RunFolder, network: nn.Module, false_alarm_rate: float) -> None:
        self.own_pass = isinstance(run, Scorer) and run.adapts  # adapting would hide what is unusual about a cohort
        first = base_networks(network)[0]
        super().__init__(run, deepcopy(first) if self.own_pass else first, false_alarm_rate)

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        if self.own_pass and self.scorer:
            engine.add_event_handler(Events.ITERATION_STARTED, self._look)

    def _look(self, engine: Any) -> None:
        with torch.no_grad():
            self.recorder.network(engine.state.batch["image"].to(engine.state.device))


def score_folder(
    options: FolderOptions,
    run: RunFolder,
    output: OutputFolder,
    images: pd.DataFrame,
    batches: FileBatches,
    evaluator: Evaluator,
    maps: MapInferer | None = None,
    unusual: UnusualMarks | None = None,
) -> None:
    """Write ``predictions.csv`` for the readable images. If others failed, list them in ``failures.csv`` and raise."""
    point, question = run.operating_point, run.question
    if isinstance(run, Scorer):
        for notice in run.notices:
            ranks.say(notice)
        run.adapt_to(batches.files)
    output.claim()
    scores = score_images(evaluator, question)
    errors = ranks.gather_by_index(batches.failures)
    # What a table names is meant to be an image.
    failures = {
        at: str(error) for at, error in errors.items() if options.labels or not isinstance(error, NotAnImageError)
    }
    passed_over = len(errors) - len(failures)
    failures |= {at: f"{batches.files[at]}: no finite score" for at in scores.index[scores["score"].isna()]}
    scores = scores.dropna().join(unusual.columns()) if unusual else scores.dropna()
    marks = maps.marks_table(images["image"]) if maps and maps.active else None

    def write() -> None:
        assert options.dataset_dir
        if scores.empty and not failures:
            raise InputError(f"there is no image among the {len(images)} files below {options.dataset_dir}")
        causes = pd.Series(failures, dtype=object).sort_index()
        if failures:
            write_table(output.path / "failures.csv", images.loc[causes.index, ["image"]].assign(error=causes))
        if len(scores):
            rows = images.iloc[scores.index].reset_index(drop=True)
            if question.unit == "breast" and isinstance(options, BreastColumns):
                identities = Identities(options.dataset_dir, rows, print)
                identities.add_patients(exam_column=options.exam_column)
                identities.add_breasts(options)
            cases = write_predictions(
                output.path, with_scores(rows, scores.reset_index(drop=True), question), question, point
            )
            print(
                f"Scored {len(scores):,} images, and passed over {passed_over:,} files that are not images.",
                f"{cases['decision'].sum():,} of {len(cases):,} {question.unit}s are positive ({question}).",
                point.promise,
                *([unusual.summary(scores)] if unusual else []),
                f"Scores: {output.path / PREDICTIONS}",
                sep="\n",
                flush=True,
            )
            if marks is not None:
                write_table(output.path / MARKS, marks)
                print(f"Maps: marks.csv, saliency and overlays in {output.path}", flush=True)
        if failures:
            raise InputError(
                f"{len(failures):,} images have no score; {output.path / 'failures.csv'} lists them:\n  "
                + listing(causes.tolist(), "\n  ")
            )

    output.finish(write)
