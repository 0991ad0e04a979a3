"""Flagging images unlike the training data: the statistics that a run stores, and their use at inference."""

from copy import deepcopy
from math import floor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from ignite.engine import Engine, Events
from scipy.stats import mannwhitneyu, median_abs_deviation
from torch import nn

from monai_reshape import ranks
from monai_reshape.cohorts import Cohort
from monai_reshape.data import BatchLoader, CachedImages
from monai_reshape.errors import InputError, count
from monai_reshape.handlers import ImageResponseCollector
from monai_reshape.networks.averaging import base_networks
from monai_reshape.networks.tensor_files import load_tensors, save_tensors
from monai_reshape.reports.formatting import percent
from monai_reshape.response import FeatureRecorder, ImageResponse, NoFeaturesError, extract_features
from monai_reshape.response.features import concatenate_features
from monai_reshape.response.image_response import MIN_REFERENCE
from monai_reshape.run_files import RESPONSE

GROSS_DEVIATIONS = 6
RESPONSE_VERSION = 1
REFERENCE_IMAGES, QUICK_REFERENCE_IMAGES = 2048, 512
DRIFT_LEVEL, DRIFT_AUC = 1e-3, 0.65  # the AUC with which the response tells the two cohorts apart
DRIFT = (
    "\nAs a whole these images have drifted from those that set the threshold, so its promise may not hold here. "
    "Set it anew on labelled images like them, with calibrate.yaml."
)


def draw_reference(splits: pd.Series, count: int) -> np.ndarray:
    """Return the positions of up to `count` training images; the same each time."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(splits == "train"))[:count])


def read_statistics(folder: Path) -> tuple[ImageResponse, np.ndarray]:
    """Return a run's scorer of responses, and the rising responses of its validation and calibration images."""
    stored = load_tensors(folder / RESPONSE)
    if not isinstance(stored, dict) or stored.get("format_version") != RESPONSE_VERSION:
        raise InputError(
            f"{folder / RESPONSE} is not of format {RESPONSE_VERSION}; use the release of monai_reshape that wrote it"
        )
    return ImageResponse(stored["layers"]), stored["held_out"].numpy()


class FeatureStatistics(ImageResponseCollector):
    """A handler of the evaluator of held-out images, which makes ``response.pt``.

    The file has the means and second moments of the training images' features, and the held-out images' responses
    against them; no image, name or single image's features.
    """

    def fit(self, cohort: Cohort, batch_size: int, quick: bool = False) -> None:
        """Measure training images on all ranks; fewer if `quick`. If the features cannot be read, note that."""
        positions = draw_reference(cohort.images["split"], QUICK_REFERENCE_IMAGES if quick else REFERENCE_IMAGES)
        own = positions[ranks.rank() :: ranks.world_size()]
        loader = BatchLoader(CachedImages(cohort.inputs), batch_size, own.tolist())
        try:
            parts = [extract_features(FeatureRecorder(self.recorder.network), loader).features] if len(own) else []
            cause = "" if len(positions) >= MIN_REFERENCE else f"there are only {len(positions)} training images"
        except NoFeaturesError as error:
            parts, cause = [], str(error)
        if cause := max(ranks.gather(cause)):
            cohort.note(f"Inference cannot mark images that are unlike the training data: {cause}.")
        else:
            self.use(ImageResponse.fit(concatenate_features(ranks.gather_items(parts)))[0])

    def content(self, cohort: Cohort) -> dict[str, Any] | None:
        """Return what `save` takes, once the evaluator has run. Every rank must call this."""
        if self.scorer is None:
            return None
        responses = pd.Series(self.gathered())
        held_out = responses[cohort.within("validation", "calibration")[responses.index]].sort_values().to_numpy()
        return {
            "format_version": RESPONSE_VERSION,
            "layers": self.scorer.to("cpu").layers,
            "held_out": torch.tensor(held_out),
        }

    @staticmethod
    def save(folder: Path, content: dict[str, Any] | None) -> None:
        if content:
            save_tensors(folder / RESPONSE, content)


def _gross_outliers(scores: np.ndarray) -> int:
    """Count the responses that lie far beyond the rest, on a logarithmic scale."""
    sizes = np.log(np.maximum(-scores, np.finfo(np.float32).tiny))
    return int((sizes > np.median(sizes) + GROSS_DEVIATIONS * median_abs_deviation(sizes, scale="normal")).sum())


class OutlierFlags(ImageResponseCollector):
    """An evaluator's handler that flags the images whose response is stronger than nearly all held-out images'.

    Among n held-out scores, the k-th lowest is passed by k in n + 1 new images like them, on average. The threshold is
    the last that keeps this within `false_alarm_rate`, or else the lowest. It never lies at a gross outlier, since
    one held-out image that is itself foreign would then switch the flags off.

    Args:
        folder: holds the run's ``response.pt``. Without that file nothing is flagged.
        network: the evaluator's. Of an ensemble the first member counts, on the unflipped image.
        false_alarm_rate: the share of ordinary images to flag.
        own_pass: run a copy of the network as it is now. Adapting it would hide what is unusual about a cohort.
    """

    def __init__(self, folder: Path, network: nn.Module, false_alarm_rate: float, own_pass: bool = False) -> None:
        first = base_networks(network)[0]
        super().__init__(deepcopy(first) if own_pass else first)
        self.asked, self.own_pass = false_alarm_rate, own_pass
        self.restored: dict[int, float] = {}
        if (folder / RESPONSE).exists():
            scorer, self.held_out = read_statistics(folder)
            self.use(scorer)
            self.order = max(
                floor(round(false_alarm_rate * (len(self.held_out) + 1), 9)), 1 + _gross_outliers(self.held_out)
            )

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        if self.own_pass and self.scorer:
            engine.add_event_handler(Events.ITERATION_STARTED, self._forward)

    def _forward(self, engine: Any) -> None:
        with torch.no_grad():
            self.recorder.network(engine.state.batch["image"].to(engine.state.device))

    def entries(self, positions: list[int]) -> list[float | None]:
        """Return what a `Journal` keeps of the last batch."""
        return self._parts[-1][1].tolist() if self._parts else [None] * len(positions)

    def columns(self) -> pd.DataFrame:
        """Return ``response`` and ``unusual`` by the batches' ``index``, or nothing. Every rank must call this."""
        if self.scorer is None:
            return pd.DataFrame()
        scores = pd.Series(self.restored | self.gathered(), dtype=float)
        return pd.DataFrame({"response": scores, "unusual": (scores < self.held_out[self.order - 1]).astype(int)})

    def summary(self, images: pd.DataFrame) -> str:
        """Say how many of the scored `images` are flagged, and how many would be by chance."""
        if self.scorer is None:
            return f"The run has no {RESPONSE}, so images unlike the training data are not marked."
        rate, number = self.order / (len(self.held_out) + 1), len(self.held_out)
        responses = images["response"].dropna()
        limit = f", the least that {number:,} held-out images allow" if rate > self.asked else ""
        return (
            f"Marked as unlike the training data, so that its score is not to be relied on: "
            f"{count(int(images['unusual'].sum()), 'image')}. "
            f"About {percent(rate)} of ordinary images get this mark{limit}."
        ) + DRIFT * has_drifted(responses, self.held_out)


def has_drifted(responses: Any, held_out: np.ndarray) -> bool:
    """Whether a cohort's responses are stronger than the held-out ones, both beyond chance and by enough to matter."""
    if not len(responses):
        return False
    test = mannwhitneyu(held_out, responses, alternative="greater")  # training images themselves respond less
    return bool(test.pvalue < DRIFT_LEVEL and test.statistic / (len(responses) * len(held_out)) > DRIFT_AUC)
