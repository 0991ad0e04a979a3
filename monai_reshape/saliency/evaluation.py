"""Judging a network's maps against outlined lesions, and picturing them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from monai_reshape import ranks
from monai_reshape.cohorts import Cohort
from monai_reshape.data.decoding import for_display
from monai_reshape.errors import InputError, count, listing
from monai_reshape.options import Options
from monai_reshape.reports.gallery import PICTURE_SIZE, SHOWN, picture_uri
from monai_reshape.reports.localization import Judged, evaluate_localization
from monai_reshape.reports.overlays import draw_overlay
from monai_reshape.run_files import MARKS, MEAN_OUTLINES
from monai_reshape.saliency.baseline import Baselines, MeanOutline, write_mean_outlines
from monai_reshape.saliency.maps import PlacedMaps, SaliencyInferer, check_saliency, saliency_of
from monai_reshape.saliency.matching import match_map
from monai_reshape.saliency.outlines import CohortOutlines
from monai_reshape.tables import write_table
from monai_reshape.tasks import MASKED
from monai_reshape.transforms import Geometry


@dataclass(frozen=True)
class SaliencyResults:
    """What `SaliencyEvaluator` found.

    Attributes:
        results: for each finding, ``metrics.json``'s ``localization``.
        marks: of the test images.
        overlays: the report's pictures, by finding and image.
        mean_outlines: of the training patients, by the number of the map.
    """

    results: dict[str, dict[str, Any]]
    marks: pd.DataFrame
    overlays: dict[tuple[str, int], str]
    mean_outlines: dict[int, MeanOutline]

    def write(self, folder: Path) -> None:
        """Write the marks into `folder`, and the mean outlines that a later evaluation takes as its baseline."""
        write_table(folder / MARKS, self.marks)
        if self.mean_outlines:
            write_mean_outlines(folder / MEAN_OUTLINES, self.mean_outlines)

    def of(self, finding: str) -> tuple[dict[str, Any], dict[int, str]]:
        """Return one finding's results and pictures."""
        return self.results.get(finding, {}), {at: uri for (name, at), uri in self.overlays.items() if name == finding}


class SaliencyEvaluator(SaliencyInferer):
    """The inferer and handler of the evaluator of held-out images. Building it checks the lesions and the network.

    It is active if lesions are given, or if the network is one that localises.

    Args:
        cohort: the images, with their cache.
        network: whose maps are judged.
        options: ``lesions``, ``lesion_target``, ``seed`` and any ``run_dir``.

    Attributes:
        outlines: the lesions, if there are any.
    """

    def __init__(self, cohort: Cohort, network: torch.nn.Module, options: Options) -> None:
        if options.lesion_target:
            options.require(lesions="the table whose rows --lesion_target chooses")
        path = options.lesions or cohort.lesions
        active = bool(path or getattr(network, "localizes", False))
        super().__init__(cohort.task, cohort.files if active else [], cohort.inputs.read_again, active)
        self.images, self.seed, self._note = cohort.images, options.seed, cohort.note
        self.shown, self.test = cohort.task.shown(cohort.images), cohort.judged
        self.validation = cohort.within("train" if cohort.folds else "validation") & ~self.test
        self._judged: dict[int, dict[int, Judged]] = {}
        self._pictures: dict[tuple[str, int], str] = {}
        self._lost: dict[int, str] = {}
        if active:
            check_saliency(network, cohort.inputs.shape)
        self.outlines = CohortOutlines(cohort, path, options.lesion_target) if path else None
        self.rows = self.outlines.rows if self.outlines else {}
        if self.outlines:
            self.baselines = Baselines(cohort, self.outlines, options.run_dir[0] if options.run_dir else None)
            if options.train_on_lesions:
                self.outlines.check_training(cohort)
        self._pictured = {name: self._examples(name, self.test) for name in self.task.names if active}

    def use(self, index: int, log_odds: np.ndarray) -> None:
        if self.test[index] or (self.validation[index] and any(index in rows for rows in self.rows.values())):
            try:
                self._use(index, log_odds)
            except InputError as error:  # a file that has changed since the checks must not cost a finished training
                self._lost[index] = str(error)

    def _use(self, index: int, log_odds: np.ndarray) -> None:
        maps = self.place(index, log_odds)
        known = [number for number in self.rows if self.shown[index, number] != MASKED]
        self._judged[index] = {number: self._judge(index, maps, number) for number in known}
        if self.test[index]:
            self.keep_marks(index, maps)
        for finding, examples in self._pictured.items():
            if index in examples:
                picture = self._overlay(finding, index, self.preprocessing(self.files[index]), log_odds)
                self._pictures[finding, index] = picture_uri(picture)

    def _judge(self, index: int, maps: PlacedMaps, number: int) -> Judged:
        assert self.outlines
        patient, shape = self.images.at[index, "patient"], maps.to_original.target_shape
        visible = occult = None
        hidden = 0
        if self.shown[index, number]:
            visible, occult, hidden = self.outlines.in_file(index, number, shape)
            if visible.regions is None:
                return Judged(patient, None, None, hidden)
        baseline = None
        if self.test[index] and (mean := self.baselines.for_image(index, number)):
            blind = PlacedMaps(mean.log_odds, maps.to_original)
            baseline = match_map(blind, 0, visible, occult, [mean.dice_threshold])
        return Judged(patient, match_map(maps, number, visible, occult), baseline, hidden)

    def _maps_of(self, finding: str) -> list[int]:
        return [number for number, spec in enumerate(self.task.maps) if spec.finding == finding]

    def _examples(self, finding: str, among: np.ndarray) -> list[int]:
        """Images with the finding, outlined ones first, one a patient, drawn at random."""
        number = self._maps_of(finding)[0]
        images = self.images[(self.shown[:, number] == 1) & among].sample(frac=1, random_state=self.seed)
        images = images.loc[sorted(images.index, key=lambda index: index not in self.rows.get(number, ()))]
        return images.drop_duplicates("patient").index[:SHOWN].tolist()

    def _overlay(self, finding: str, index: int, image: Any, log_odds: np.ndarray) -> np.ndarray:
        """Drawn on the network's input: a mammogram's burned-in text stays out of the report."""
        onto_input, own = Geometry.from_original(image), self._maps_of(finding)
        visible = None
        if self.outlines and own[0] in self.rows:
            visible = self.outlines.in_file(index, own[0], onto_input.source_shape)[0]
        marks = onto_input.points(PlacedMaps(log_odds, onto_input.inverse()).marks(own[0])[0][:1])
        outline = onto_input.mask(visible.mask) if visible else None
        return draw_overlay(for_display(image), expit(log_odds[own]), outline, marks, PICTURE_SIZE)

    def validation_overlays(self, network: torch.nn.Module) -> list[np.ndarray]:
        """Picture the network's present maps of a few validation images of the first finding, the same each time."""
        overlays, finding = [], self.task.names[0]
        for index in self._examples(finding, (self.images["split"] == "validation").to_numpy()) if self.active else ():
            with suppress(InputError):  # `results` names the files that were lost
                image = self.preprocessing(self.files[index])
                maps = saliency_of(network, torch.as_tensor(np.asarray(image))[None], self.task.finding_maps).maps
                overlays.append(self._overlay(finding, index, image, maps[0].cpu().numpy()))
        return overlays

    def results(self, dice_threshold: Callable[[str, str], float | None] | None = None) -> SaliencyResults | None:
        """Return the results of all ranks, once the evaluator has run; None if inactive. Every rank must call this.

        Args:
            dice_threshold: gives that of a finding and a role, for when no validation image has an outline.
        """
        if not self.active:
            return None
        if lost := list(ranks.gather_by_index(self._lost).values()):
            self._note(f"The maps of {count(len(lost), 'image')} could not be judged: {listing(lost, '; ')}")
        judged = ranks.gather_by_index(self._judged)
        results: dict[str, dict[str, Any]] = {}
        for number in self.rows:
            spec = self.task.maps[number]
            test, validation = (
                [each[number] for index, each in judged.items() if among[index] and number in each]
                for among in (self.test, self.validation)
            )
            stored = dice_threshold(spec.finding, spec.role) if dice_threshold else None
            found: dict[str, Any] = {"finding": spec.name}
            found |= evaluate_localization(test, validation, stored, self.seed)
            if found["baseline"]:
                found["baseline"]["mean_outline_of"] = self.baselines.source(number)
            if found["froc"] and self.outlines:
                found["froc"]["rule"] = self.outlines.lesions.rule
            results.setdefault(spec.finding, {})[spec.role] = found
        pictures = dict(sorted(ranks.gather_items(list(self._pictures.items()))))
        means = self.baselines.of_training if self.outlines else {}
        return SaliencyResults(results, self.marks_table(self.images["image"]), pictures, means)
