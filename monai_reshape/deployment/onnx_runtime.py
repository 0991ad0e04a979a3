"""Deciding with an export's ONNX files, which start in a fraction of the time that torch takes."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from monai_reshape.deployment.decisions import FINDING, decision_table, first_names
from monai_reshape.deployment.first_pass import CHECKED, FEWEST_IMAGES, FirstPass
from monai_reshape.deployment.points import points_from_dict, withdrawn
from monai_reshape.deployment.scope import Scope
from monai_reshape.errors import InputError
from monai_reshape.radiographs import read_header, read_radiograph
from monai_reshape.radiographs.levels import TOP_LEVEL, to_levels
from monai_reshape.run_files import OPERATING_POINT, damaged

ONNX, FIRST_PASS_ONNX = "models/model.onnx", "models/first_pass.onnx"
LOADER = "monai_reshape.transforms.LoadRadiograph"
FILES_AT_ONCE = 256  # their pixels wait in memory for a second pass


class _Outputs(NamedTuple):
    names: list[str]
    unit: str
    lists_findings: bool


@dataclass
class _Image:
    study_id: str | None
    reason: str
    scores: np.ndarray
    pixels: np.ndarray | None = None  # kept while the scores are those of a first pass


def takes_export(about: dict[str, str]) -> bool:
    """Whether `OnnxClassifier` can decide with an ONNX file that has this metadata."""
    return about.get("unit") == "image" and json.loads(about.get("preprocessing", "{}")).get("_target_") == LOADER


class OnnxClassifier:
    """An export that decides on single images, as ``cxr`` does, with our own loader.

    Args:
        folder: the export.
        files: how many will be scored. Several go to a core each, which is quicker than sharing the cores for each.
        first_pass: score many files in int8 first, if the export has that network.
    """

    def __init__(self, folder: Path, files: int, first_pass: bool = True) -> None:
        if not (folder / ONNX).is_file():
            raise InputError(f"{folder} has no {ONNX}; name a folder that export.yaml wrote, with --onnx true")
        self.threads = min(os.cpu_count() or 1, files)
        quickly = first_pass and files >= FEWEST_IMAGES and (folder / FIRST_PASS_ONNX).is_file()
        self._exact = self._session(folder / ONNX)
        self._quick = self._session(folder / FIRST_PASS_ONNX) if quickly else None
        if not takes_export(about := self._exact.get_modelmeta().custom_metadata_map):
            raise InputError(
                f"this command takes exports of the cxr bundle, from release 0.2 on, with its own preprocessing; "
                f"run {folder / 'configs/inference.yaml'} instead"
            )
        try:
            stored = json.loads((file := folder / "models" / OPERATING_POINT).read_bytes())
        except ValueError as error:
            raise damaged(file) from error
        self.reading = {name: value for name, value in json.loads(about["preprocessing"]).items() if name != "_target_"}
        self.scope = Scope.model_validate_json(about["scope"])
        self.task = _Outputs(json.loads(about["findings"]), "image", "findings" in stored)
        self.points, own = (
            points_from_dict(each, self.task, file) for each in (stored, json.loads(about["operating_point"]))
        )
        if {point.scoring for point in self.points.values() if point} != {
            point.scoring for point in own.values() if point
        }:
            self.points = withdrawn(self.points, "other_model")
        self.first_pass = FirstPass(self.points)

    def _session(self, path: Path) -> Any:
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = (os.cpu_count() or 1) // self.threads
        try:
            return onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
        except (ValueError, InvalidProtobuf) as error:
            raise damaged(path) from error

    def predict(self, names: Sequence[str], files: Sequence[Path]) -> tuple[pd.DataFrame, dict[int, InputError]]:
        """Return ``predictions.csv`` for `files`, under these `names`, and why the others could not be read."""
        images, errors = {}, {}
        with ThreadPoolExecutor(self.threads) as pool:
            for at, result in enumerate(self._results(files, pool.map)):
                if isinstance(result, InputError):
                    errors[at] = result
                elif result.reason or np.isfinite(result.scores).all():
                    images[names[at]] = result
                else:
                    errors[at] = InputError(f"{files[at]}: no finite score")
        if not images:
            return pd.DataFrame(), errors
        ids = pd.Series([image.study_id for image in images.values()], dtype=object)
        rows = [
            (name, finding, score, study, image.reason)
            for (name, image), study in zip(
                images.items(), first_names(pd.Series(list(images), dtype=object), ids), strict=True
            )
            for finding, score in zip(self.task.names, image.scores, strict=True)
        ]
        scores = pd.DataFrame(rows, columns=["image", FINDING, "score", "study", "reason"])
        return decision_table(scores, self.task, self.points), errors

    def _results(self, files: Sequence[Path], in_parallel: Callable[..., Any]) -> Iterator[_Image | InputError]:
        start = 0
        while start < len(files):
            checking = self._quick and self.first_pass.compared < CHECKED
            part = files[start : start + (CHECKED if checking else FILES_AT_ONCE)]
            session = self._quick if self._quick and self.first_pass.is_accurate else self._exact
            results = list(in_parallel(partial(self._read_and_score, session), part))
            if rough := [each for each in results if isinstance(each, _Image) and each.pixels is not None]:
                self._second_pass(rough, in_parallel)
            yield from results
            start += len(part)

    def _second_pass(self, images: list[_Image], in_parallel: Callable[..., Any]) -> None:
        quick = np.stack([image.scores for image in images])
        again = self.first_pass.doubtful(quick)
        doubtful = [images[at] for at in np.flatnonzero(again)]
        exact = list(in_parallel(partial(_scores, self._exact), [image.pixels for image in doubtful]))
        self.first_pass.compare(quick[again], np.reshape(exact, quick[again].shape))
        for image, scores in zip(doubtful, exact, strict=True):
            image.scores = scores
        for image in images:
            image.pixels = None

    def _read_and_score(self, session: Any, file: Path) -> _Image | InputError:
        try:
            pixels, header = to_levels(read_radiograph(file, **self.reading).pixels, str(file)), read_header(file)
        except InputError as error:
            return error.with_traceback(None)  # which would keep the file's bytes alive
        if reason := self.scope.reason(header.tags):
            return _Image(header.study_id, reason, np.full(len(self.task.names), np.nan))
        pixels /= TOP_LEVEL
        return _Image(header.study_id, "", _scores(session, pixels), pixels if session is self._quick else None)


def _scores(session: Any, pixels: np.ndarray) -> np.ndarray:
    return session.run(["score"], {"image": pixels[None, None]})[0].ravel()
