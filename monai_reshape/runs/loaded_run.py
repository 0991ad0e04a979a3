"""``monai_reshape.load``: a run or an export, ready to decide on new cases from Python."""

from copy import copy, deepcopy
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from pydicom import Dataset

from monai_reshape.bundling import isolated, process
from monai_reshape.cohorts import Cohort, unlabelled_cohort
from monai_reshape.cohorts.reading import cohort_of
from monai_reshape.data import FileBatches
from monai_reshape.deployment.failures import check_all_scored
from monai_reshape.errors import InputError, did_you_mean, listing
from monai_reshape.options import Options
from monai_reshape.run_files import PREDICTIONS
from monai_reshape.runs.first_pass import FirstPassInferer
from monai_reshape.runs.inference import infer_scores
from monai_reshape.runs.outliers import OutlierFlags
from monai_reshape.runs.predictor import Predictor
from monai_reshape.runs.results import prediction_tables
from monai_reshape.runs.scores import TaskInferer, batches_of, evaluator_for
from monai_reshape.saliency.maps import SaliencyInferer, check_saliency

OPTIONS = (
    *("device", "batch_size", "trust_run", "tta", "adapt", "operating_point", "run_images", "cache_dir"),
    *("ignore_scope", "first_pass", "false_alarm_rate", "id_column", "patient_column"),
)


class _KeptMaps(SaliencyInferer):
    def __init__(self, predictor: Predictor, cohort: Cohort) -> None:
        check_saliency(predictor.network, predictor.record.input_shape)
        super().__init__(cohort.task, cohort.files, predictor.preprocessing, active=True)
        self.kept: dict[tuple[int, str], np.ndarray] = {}

    def use(self, index: int, log_odds: np.ndarray) -> None:
        maps = self.place(index, log_odds)
        for number, spec in enumerate(self.task.maps):
            if spec.role == "target":
                self.kept[index, spec.finding] = maps.probabilities(number)


class LoadedRun:
    """What `monai_reshape.load` returns.

    Args:
        folder: that of a run or an export; several runs are averaged.
        options: any of `OPTIONS`, as ``inference.yaml`` takes them.

    Attributes:
        operating_points: each finding's thresholds, and what they promise.
    """

    def __init__(self, folder: Any, **options: Any) -> None:
        for name in options.keys() - set(OPTIONS):
            raise InputError(
                f"{name} is not an option of load{did_you_mean(name, OPTIONS) or '; use ' + listing(OPTIONS)}"
            )
        folders = [folder] if isinstance(folder, str | PathLike) else list(folder)
        read = Options.read(run_dir=folders, **options)
        self.predictor = Predictor(read, process.local_device(read.device))
        with isolated():
            self.operating_points = self.predictor.operating_points

    def predict(self, files: Any, maps: bool = False) -> pd.DataFrame:
        """Return the scores, probabilities, decisions and flags, as ``predictions.csv`` has them.

        Args:
            files: a path, a folder or a `pydicom.Dataset`, or several of them. The views of a breast belong in one
                call. For a ``tabular`` run: a table's path, or a data frame.
            maps: add ``map``, an array of the image's size with the probability that each pixel shows the finding.

        Raises:
            InputError: listing the images that cannot be read. A folder's files that are no images are passed over.
        """
        network, cohort = self.predictor.network, self._cohort(files)
        predictor, options = copy(self.predictor), self.predictor.options  # adaptation replaces the copy's network
        with isolated():
            inferer = _KeptMaps(predictor, cohort) if maps else None
            flags = None
            if cohort.noun == "row":
                batches: Any = batches_of(cohort.inputs, None, max(options.batch_size, 8192))
            else:
                batches = FileBatches(cohort.files, predictor.preprocessing, predictor.batch_size)
                if predictor.record.bundle != "one_class":  # whose score is that flag
                    flags = OutlierFlags(predictor.run.path, network, options.false_alarm_rate, predictor.adapts)
            if predictor.adapts:
                predictor.network = deepcopy(network)
                predictor.adapt_to(cohort.files)
            handlers = list(filter(None, [inferer, flags]))
            scoring = FirstPassInferer(inferer or TaskInferer(cohort.task), predictor, len(cohort.images))
            evaluator = evaluator_for(predictor.network, cohort.task, batches, predictor.device, scoring, handlers)
            scores, failures, points = infer_scores(predictor, cohort, evaluator, flags)
        check_all_scored(failures, len(scores), "these files")
        table = prediction_tables(scores, cohort.task, points)[PREDICTIONS]
        if inferer:
            table["map"] = np.fromiter(map(inferer.kept.get, zip(scores.index, scores["finding"], strict=True)), object)
        return table

    def _cohort(self, files: Any) -> Cohort:
        predictor = self.predictor
        sources = [files] if isinstance(files, str | PathLike | Dataset) else files
        if predictor.task.unit != "row":
            return cohort_of(list(sources), predictor.task)
        options = predictor.options.with_features(predictor.record.columns)
        if isinstance(files, pd.DataFrame):
            return unlabelled_cohort(options, predictor.task, files)
        return unlabelled_cohort(options.changed(labels=list(sources)), predictor.task)
