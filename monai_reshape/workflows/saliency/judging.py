"""Judging a network's maps against outlined lesions, and picturing them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from monai_reshape import ranks
from monai_reshape.data.decoding import Preprocessing, for_each_file
from monai_reshape.errors import InputError, listing
from monai_reshape.reports.formatting import count
from monai_reshape.reports.gallery import PICTURE_SIZE, SHOWN, picture_uri
from monai_reshape.reports.localization import Judged, evaluate_localization
from monai_reshape.reports.overlays import draw_overlay
from monai_reshape.stats import detection
from monai_reshape.transforms import Geometry
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.options.shared import LesionOptions
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.saliency.lesions import Lesions, Outlines
from monai_reshape.workflows.saliency.maps import MapInferer, PlacedMaps, check_saliency, saliency_of

ROLES = ("target", "benign")
NO_ROWS = np.empty(0, int)


@dataclass(frozen=True)
class Located:
    """What `MapJudge` found: ``metrics.json``'s ``localization``, the test images' marks, and the report's pictures."""

    results: dict[str, Any]
    marks: pd.DataFrame
    overlays: dict[int, str]


class MapJudge(MapInferer):
    """The inferer and handler of the evaluator of held-out images. Building it checks the lesions and the network.

    It is active if lesions are given, or if the network is one that localises.

    Args:
        options: of training or evaluation.
        cohort: the images.
        preprocessing: from a file to the network's input.
        network: the bare network.
        config: the run's resolved config.
        run: for evaluation, the trained run. Its lesions serve for its own images, and its Dice threshold for others.
    """

    def __init__(
        self,
        options: LesionOptions,
        cohort: Cohort,
        preprocessing: Preprocessing,
        network: torch.nn.Module,
        config: Mapping[str, Any],
        run: RunFolder | None = None,
    ) -> None:
        path, names = options.lesions or cohort.lesions, options.lesion_target
        super().__init__(cohort.question, cohort.files, preprocessing, bool(path or getattr(network, "localizes", 0)))
        self.images, self.network, self.seed, self.run = cohort.images, network, config["seed"], run
        present = self.images["label"] == int(self.question.positive == "present")
        self.has = [present.to_numpy(), *[self.images[c].to_numpy(bool) for c in ["benign_label"] if c in self.images]]
        self.rows: list[dict[int, np.ndarray]] = []  # for each finding, {image: its rows among the lesions}
        self._judged: dict[int, list[Judged]] = {}
        self._pictures: dict[int, str] = {}
        self._lost: dict[int, str] = {}
        self._note = cohort.note
        if self.active:
            check_saliency(network, config["image_size"])
        if path:
            self.lesions = Lesions(path, self.images["image"].tolist(), cohort.folder)
            self._select(names or (config.get("lesion_target") if str(path) == config.get("lesions") else None), cohort)
            ranks.on_first_rank(self._check_outlines)

    def _select(self, names: list[str] | None, cohort: Cohort) -> None:
        lesions, places = self.lesions, self.lesions.places
        names = names or self.question.target
        if (target := lesions.of_finding(names, cohort.note)) is None:
            raise lesions.unknown_finding(names)
        chosen = [target & (places >= 0) & self.has[0][places]]
        if len(self.has) > 1 and (benign := lesions.of_finding(self.question.benign or [], cohort.note)) is not None:
            chosen.append(benign & (places >= 0) & self.has[1][places] & ~chosen[0])
        if not chosen[0].any():
            raise InputError(f"no lesion of --lesions lies on an image with {self.question.findings[0]}; check both")
        if stray := int((target & (places >= 0) & ~np.any(chosen, axis=0)).sum()):
            cohort.note(f"Not counted, since their images are labelled as without it: {count(stray, 'lesion')}.")
        for rows in map(np.flatnonzero, chosen):
            self.rows.append({int(at): rows[own] for at, own in pd.Series(rows).groupby(places[rows]).indices.items()})

    def _check_outlines(self) -> None:
        judged = self.images["split"].isin(["validation", "test"])
        outlined = {self.files[at]: at for rows in self.rows for at in rows if judged[at]}

        def check(file: Path) -> None:
            shape = Geometry.to_original(self.preprocessing(file)).target_shape
            for rows in self.rows:
                self.lesions.outlines(rows.get(outlined[file], NO_ROWS), shape)

        list(for_each_file(list(outlined), check, "Checking lesions"))

    def use(self, index: int, log_odds: np.ndarray) -> None:
        test = self.images.at[index, "split"] == "test"
        if not (test or (self.images.at[index, "split"] == "validation" and any(index in r for r in self.rows))):
            return
        try:
            self._use(index, log_odds, test)
        except InputError as error:  # a file that has changed since the checks must not cost a finished training
            self._lost[index] = str(error)

    def _use(self, index: int, log_odds: np.ndarray, test: bool) -> None:
        maps = self.place(index, log_odds)
        self._judged[index] = [self._judge(index, maps, finding) for finding in range(len(self.rows))]
        if test:
            self.keep_marks(index, maps)
        if index in self._shown:
            self._pictures[index] = picture_uri(self._overlay(index, self.preprocessing(self.files[index]), log_odds))

    def _outlines(self, index: int, finding: int, shape: tuple[int, int]) -> tuple[Outlines, Outlines, int]:
        """An image's visible lesions, its occult ones, and the number of those."""
        rows = self.rows[finding].get(index, NO_ROWS)
        occult = self.lesions.occult[rows]
        return self.lesions.outlines(rows[~occult], shape), self.lesions.outlines(rows[occult], shape), occult.sum()

    def _judge(self, index: int, maps: PlacedMaps, finding: int) -> Judged:
        patient, (points, scores) = self.images.at[index, "patient"], maps.marks(finding)
        cases = np.zeros(len(scores), int)
        if not self.has[finding][index]:
            return Judged(patient, detection.MatchedMarks(1, cases, scores, [], []), None)
        visible, occult, hidden = self._outlines(index, finding, maps.to_original.target_shape)
        if visible.regions is None:
            return Judged(patient, None, None, hidden)
        marks = detection.Marks(cases, scores, points[:, ::-1] if self.lesions.mask_column else points)
        matched = detection.match_marks(marks, visible.regions, 1, ignored=occult.regions)
        return Judged(patient, matched, detection.dice_overlap(maps.probabilities(finding), visible.mask), hidden)

    def _examples(self, split: str) -> list[int]:
        """Images with the finding, outlined ones first, one a patient, drawn at random."""
        images = self.images[self.has[0] & (self.images["split"] == split)].sample(frac=1, random_state=self.seed)
        outlined = self.rows[0] if self.rows else {}
        images = images.loc[sorted(images.index, key=lambda index: index not in outlined)]
        return images.drop_duplicates("patient").index[:SHOWN].tolist()

    @cached_property
    def _shown(self) -> list[int]:
        return self._examples("test")

    def _overlay(self, index: int, image: Any, log_odds: np.ndarray) -> np.ndarray:
        """Drawn on the network's input: a mammogram's burned-in text stays out of the report."""
        onto_input = Geometry.from_original(image)
        visible = self._outlines(index, 0, onto_input.source_shape)[0] if self.rows else None
        marks = onto_input.points(PlacedMaps(log_odds, onto_input.inverse()).marks(0)[0][:1])
        outline = onto_input.mask(visible.mask) if visible else None
        return draw_overlay(np.asarray(image)[0], expit(log_odds), outline, marks, PICTURE_SIZE)

    def validation_overlays(self) -> list[np.ndarray]:
        """Picture the network's present maps of a few validation images, the same ones each time."""
        overlays = []
        for index in self._examples("validation") if self.active else ():
            with suppress(InputError):  # `located` names the files that were lost
                image = self.preprocessing(self.files[index])
                maps = saliency_of(self.network, torch.as_tensor(np.asarray(image))[None]).maps
                overlays.append(self._overlay(index, image, self.question.finding_maps(maps)[0].cpu().numpy()))
        return overlays

    def located(self) -> Located | None:
        """Return the results of all ranks, once the evaluator has run; None if inactive. Every rank must call this."""
        if not self.active:
            return None
        if lost := list(ranks.gather_by_index(self._lost).values()):
            self._note(f"The maps of {count(len(lost), 'image')} could not be judged: {listing(lost, '; ')}")
        judged = ranks.gather_by_index(self._judged)
        results: dict[str, Any] = {}
        for finding, (role, name) in enumerate(zip(ROLES[: len(self.rows)], self.question.findings, strict=False)):
            test, validation = (
                [each[finding] for index, each in judged.items() if self.images.at[index, "split"] == split]
                for split in ("test", "validation")
            )
            stored = self.run.dice_threshold(role) if self.run else None
            results[role] = {"finding": name} | evaluate_localization(test, validation, stored, self.seed)
            if results[role]["froc"]:
                results[role]["froc"]["rule"] = self.lesions.rule
        return Located(results, self.marks_table(self.images["image"]), ranks.gather_by_index(self._pictures))
