"""A first pass in bfloat16, on the processors where that is twice as fast."""

from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import Tensor

from monai_reshape.deployment.first_pass import FEWEST_IMAGES, FirstPass
from monai_reshape.runs.predictor import Predictor
from monai_reshape.training.inferer import training_dtype


class FirstPassInferer(Inferer):
    """Scores a batch in bfloat16, and again in float32 the images that `FirstPass` doubts.

    It is `exact` alone on a GPU, for few images, for maps, under ``--adapt``, and for bundles other than ``cxr``: a
    breast's decision needs all its views.

    Args:
        exact: the inferer of float32.
        predictor: gives the task and the thresholds, and says whether a first pass is wanted.
        images: how many the job has.
    """

    def __init__(self, exact: Inferer, predictor: Predictor, images: int) -> None:
        self.exact, self.task, self.first_pass = exact, predictor.task, FirstPass(predictor.operating_points)
        suits = predictor.record.bundle == "cxr" and not predictor.adapts and not getattr(exact, "active", False)
        is_quicker = predictor.device.type == "cpu" and training_dtype(predictor.device) and images >= FEWEST_IMAGES
        self.in_use = bool(predictor.takes_first_pass and suits and is_quicker)

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        if not (self.in_use and self.first_pass.is_accurate):
            return self.exact(inputs, network, *args, **kwargs)
        with torch.autocast("cpu", torch.bfloat16):
            logits = self.exact(inputs, network, *args, **kwargs).float()
        quick = self._scores(logits)
        if (again := self.first_pass.doubtful(quick)).any():
            logits[again] = self.exact(inputs[again], network, *args, **kwargs)
            self.first_pass.compare(quick[again], self._scores(logits[again]))
        return logits

    def _scores(self, logits: Tensor) -> np.ndarray:
        return self.task.scores(logits.reshape(len(logits), -1).double()).numpy()
