"""Taking each image's saliency from an evaluator's own pass, and placing it in the image's file."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from scipy import ndimage
from scipy.special import expit

from monai_reshape import ranks
from monai_reshape.data.decoding import Preprocessing
from monai_reshape.networks.activation_maps import Combine, unchanged
from monai_reshape.networks.averaging import combined_saliency
from monai_reshape.stats import detection
from monai_reshape.tasks import Task
from monai_reshape.transforms import Geometry

MAX_MARKS = 16  # for each image and map: twice the highest rate of false marks that FROC reports
MAX_THREADS = 8  # each holds several copies of an image at full size
MARK_COLUMNS = ["image", "finding", "x", "y", "score"]


@dataclass(frozen=True)
class PlacedMaps:
    """One image's maps.

    Attributes:
        log_odds: (findings, rows, columns), covering the network's input.
        to_original: from that input onto the file's pixels.
    """

    log_odds: np.ndarray
    to_original: Geometry

    def probabilities(self, finding: int) -> np.ndarray:
        """Return a map at the size of the file; 0 where the network saw nothing."""
        return self.to_original.saliency(expit(self.log_odds[finding])).clip(0, 1)

    def marks(self, finding: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a map's highest peaks as (x, y) in the file's pixels, and their probabilities; the highest first."""
        values = expit(self.log_odds[finding].astype(float))
        # The highest cell of a broad spot can lie anywhere in it; after a slight blur, the peak is in its middle.
        cells = detection.heat_map_peaks(ndimage.gaussian_filter(values, 1), max_peaks=values.size).points
        scores = ndimage.maximum_filter(values, 3)[tuple(cells.astype(int).T)]
        points = self.to_original.points((cells * self.to_original.source_shape / values.shape)[:, ::-1])
        inside = np.flatnonzero(((points >= 0) & (points < self.to_original.target_shape[::-1])).all(axis=1))
        kept = inside[np.argsort(-scores[inside], kind="stable")][:MAX_MARKS]
        return points[kept], scores[kept]


def check_saliency(network: Any, input_shape: Sequence[int]) -> None:
    """Raise now, and not after training, if `network` cannot give maps."""
    if not getattr(network, "localizes", False):
        saliency_of(network, torch.zeros(1, *input_shape))


def saliency_of(network: Any, images: torch.Tensor, combine: Combine = unchanged) -> Any:
    """Return `combined_saliency` in eval mode, on the network's device, and restore the mode."""
    training = network.training
    try:
        with torch.no_grad():
            return combined_saliency(network.eval(), images.to(next(network.parameters()).device), combine)
    finally:
        network.train(training)


class SaliencyInferer(Inferer):
    """An evaluator's inferer that, as its handler too, hands each image's maps to `use`.

    Args:
        task: of the run.
        files: those that a batch's ``index`` counts in.
        preprocessing: from a file to the network's input, with the metadata that `Geometry` needs.
        active: if not, it only scores.
    """

    def __init__(self, task: Task, files: Sequence[Path], preprocessing: Preprocessing, active: bool) -> None:
        self.task, self.files, self.preprocessing, self.active = task, files, preprocessing, active
        self._marks: dict[int, list[tuple]] = {}

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        if not self.active:
            return self.task.logits(network, inputs)
        logits, self._maps = combined_saliency(network, inputs, self.task.finding_maps)
        return logits

    def attach(self, engine: Engine) -> None:
        if self.active:
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._use_batch)

    @abstractmethod
    def use(self, index: int, log_odds: np.ndarray) -> None:
        """Take the maps (findings, rows, columns) of ``files[index]``. Several threads call this at once."""

    def place(self, index: int, log_odds: np.ndarray) -> PlacedMaps:
        """Read the file again, since neither the cache nor a batch keeps its geometry."""
        return PlacedMaps(log_odds, Geometry.to_original(self.preprocessing(self.files[index])))

    def keep_marks(self, index: int, maps: PlacedMaps) -> None:
        """Add an image's marks to `marks_table`."""
        self._marks[index] = [
            (spec.name, round(x, 1), round(y, 1), score)
            for number, spec in enumerate(self.task.maps)
            for (x, y), score in zip(*(part.tolist() for part in maps.marks(number)), strict=True)
        ]

    def marks_table(self, images: pd.Series) -> pd.DataFrame:
        """Return the marks that all ranks kept, under the names in `images`. Every rank must call this."""
        marks = ranks.gather_by_index(self._marks)
        return pd.DataFrame([(images[at], *mark) for at in marks for mark in marks[at]], columns=MARK_COLUMNS)

    def _use_batch(self, engine: Any) -> None:
        pairs = zip(engine.state.batch["index"].tolist(), self._maps.cpu().numpy(), strict=True)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
            # An image without finite maps has no finite score either, which is reported.
            list(pool.map(lambda pair: np.isfinite(pair[1]).all() and self.use(*pair), pairs))
