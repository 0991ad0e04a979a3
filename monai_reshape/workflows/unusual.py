"""Marking images unlike the training data: what training stores for that, and what inference does with it."""

from math import floor
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from ignite.engine import Engine, Events
from scipy.stats import median_abs_deviation
from torch import nn

from monai_reshape import ranks
from monai_reshape.data import BatchLoader, CachedImages, ImageCache
from monai_reshape.errors import InputError
from monai_reshape.handlers import ImageResponseCollector
from monai_reshape.networks.tensor_files import load_tensors, save_tensors
from monai_reshape.reports.formatting import percent
from monai_reshape.response import FeatureRecorder, ImageResponse, NoFeaturesError, look_at
from monai_reshape.response.features import joined
from monai_reshape.response.image_response import MIN_REFERENCE
from monai_reshape.run_files import RESPONSE
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.run_folder import RunFolder

GROSS_DEVIATIONS = 6
RESPONSE_VERSION = 1
REFERENCE_IMAGES = 2048


def draw_reference(splits: pd.Series, count: int) -> np.ndarray:
    """Return the positions of up to `count` training images; the same each time."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(splits == "train"))[:count])


def read_response(run: RunFolder) -> tuple[ImageResponse, np.ndarray]:
    """Return a run's scorer, and the rising scores of its validation and calibration images."""
    stored = load_tensors(run.path / RESPONSE)
    if not isinstance(stored, dict) or stored.get("format_version") != RESPONSE_VERSION:
        raise InputError(
            f"{run.path / RESPONSE} is not of format {RESPONSE_VERSION}; use the release of monai_reshape that wrote it"
        )
    return ImageResponse(stored["layers"]), stored["held_out"].numpy()


class TrainingMoments(ImageResponseCollector):
    """A handler of the evaluator of the held-out images, which stores ``response.pt`` in `folder`.

    The file has the means and second moments of the training images' features, and the held-out images' scores
    against them; no image, name or single image's features. For a network whose features cannot be read there is a
    notice instead.
    """

    def __init__(self, network: nn.Module, cache: ImageCache, cohort: Cohort, batch_size: int, folder: Path) -> None:
        super().__init__(network)
        self.cache, self.cohort, self.batch_size, self.folder = cache, cohort, batch_size, folder

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        engine.add_event_handler(Events.STARTED, self._fit)
        engine.add_event_handler(Events.COMPLETED, self._store)

    def _fit(self) -> None:
        positions = draw_reference(self.cohort.images["split"], REFERENCE_IMAGES)
        own = positions[ranks.rank() :: ranks.world_size()]
        loader = BatchLoader(CachedImages(self.cache, self.cohort.labels), self.batch_size, own.tolist())
        try:
            seen = [look_at(FeatureRecorder(self.recorder.network), loader).features] if len(own) else []
            cause = "" if len(positions) >= MIN_REFERENCE else f"there are only {len(positions)} training images"
        except NoFeaturesError as error:
            seen, cause = [], str(error)
        if cause := max(ranks.gather(cause)):
            self.cohort.note(f"Inference cannot mark images that are unlike the training data: {cause}.")
        else:
            self.use(ImageResponse.fit(joined(ranks.gather_items(seen)))[0])

    def _store(self) -> None:
        if (scorer := self.scorer) is not None:
            scores = pd.Series(self.gathered())
            held_out = scores[self.cohort.within("validation", "calibration")[scores.index]].sort_values()
            content = {"layers": scorer.to("cpu").layers, "held_out": torch.tensor(held_out.to_numpy())}
            ranks.on_first_rank(
                lambda: save_tensors(self.folder / RESPONSE, {"format_version": RESPONSE_VERSION} | content)
            )


def _gross_outliers(scores: np.ndarray) -> int:
    """Count the responses that lie far beyond the rest, on a logarithmic scale."""
    sizes = np.log(np.maximum(-scores, np.finfo(np.float32).tiny))
    return int((sizes > np.median(sizes) + GROSS_DEVIATIONS * median_abs_deviation(sizes, scale="normal")).sum())


class UnusualMarks(ImageResponseCollector):
    """An evaluator's handler that marks the images whose response is stronger than nearly all held-out images'.

    Among n held-out scores, the k-th lowest is passed by k in n + 1 new images like them, on average. The threshold is
    the last that keeps this within `false_alarm_rate`, or else the lowest. It never lies at a gross outlier, since
    one held-out image that is itself foreign would then switch the marks off.
    """

    def __init__(self, run: RunFolder, network: nn.Module, false_alarm_rate: float) -> None:
        super().__init__(network)
        self.asked = false_alarm_rate
        if (run.path / RESPONSE).exists():
            scorer, self.held_out = read_response(run)
            self.use(scorer)
            self.order = max(
                floor(round(false_alarm_rate * (len(self.held_out) + 1), 9)), 1 + _gross_outliers(self.held_out)
            )

    def columns(self) -> pd.DataFrame:
        """Return ``response`` and ``unusual`` by the batches' ``index``, or nothing. Every rank must call this."""
        if self.scorer is None:
            return pd.DataFrame()
        scores = pd.Series(self.gathered(), dtype=float)
        return pd.DataFrame({"response": scores, "unusual": (scores < self.held_out[self.order - 1]).astype(int)})

    def summary(self, rows: pd.DataFrame) -> str:
        """Say how many of the scored `rows` are marked, and how many would be by chance."""
        if self.scorer is None:
            return f"The run has no {RESPONSE}, so images unlike the training data are not marked."
        rate, count = self.order / (len(self.held_out) + 1), len(self.held_out)
        limit = f", the least that {count:,} held-out images allow" if rate > self.asked else ""
        return (
            f"{rows['unusual'].sum():,} images are marked as unlike the training data; do not rely on their scores. "
            f"About {percent(rate)} of ordinary images get this mark{limit}."
        )
