"""The Ignite metric for the overlap of saliency maps with lesions. `monai_reshape.stats` holds the formula."""

from collections.abc import Callable
from typing import Any

from monai_reshape.errors import InputError, check_rate
from monai_reshape.metrics.gathered import GatheredMetric, prediction_and_label
from monai_reshape.metrics.images import as_array, one_channel, split_batch
from monai_reshape.stats import detection


class SaliencyDice(GatheredMetric):
    """Mean soft Dice over the images that have an outlined lesion.

    Attached as ``dice``, the engine also gets ``dice_at_threshold``, ``dice_threshold``, ``dice_images`` and
    ``dice_left_out``, the number of images with an empty mask: normal ones, and those whose lesion is occult.

    A prediction is a channel-first map of probabilities, which may be coarser than its channel-first mask. A batch is
    a tensor, or a list of images that may differ in size.

    Args:
        threshold: pixels at or above it are the predicted lesion. By default, the one with the highest mean Dice on
            these very images: choose it so on validation data, and pass it for test data.
        channel: the channel of maps and masks that have several.
        output_transform: see `GatheredMetric`.

    Example:
        >>> import torch
        >>> metric = SaliencyDice(threshold=0.5)
        >>> metric.update((torch.tensor([[[[0.75, 0.25]]]]), torch.tensor([[[[1, 1, 0, 0]]]])))
        >>> metric.compute()
        {'soft': 0.75, 'at_threshold': 1.0, 'threshold': 0.5, 'images': 1, 'left_out': 0}
    """

    def __init__(
        self,
        threshold: float | None = None,
        *,
        channel: int | None = None,
        output_transform: Callable[[Any], Any] = prediction_and_label,
    ) -> None:
        self.thresholds = detection.DICE_THRESHOLDS if threshold is None else [check_rate("threshold", threshold)]
        self.channel = channel
        super().__init__(output_transform)

    def record(self, y_pred: Any, y: Any) -> list[detection.Overlap | None]:
        overlaps = []
        for prediction, target in zip(*split_batch(y_pred, y), strict=True):
            saliency = one_channel(as_array(prediction), self.channel, "heat map")
            mask = one_channel(as_array(target), self.channel, "mask")
            overlaps.append(detection.dice_overlap(saliency, mask, self.thresholds) if mask.any() else None)
        return overlaps

    def measure(self, records: list[Any]) -> dict[str, float]:
        overlaps = [overlap for record in records for overlap in record if overlap is not None]
        if not overlaps:
            raise InputError("Dice needs an image with an outlined lesion, but every mask is empty")
        mean = detection.mean_overlap(overlaps)
        best = mean.at_thresholds.argmax()
        return {
            "soft": mean.soft,
            "at_threshold": float(mean.at_thresholds[best]),
            "threshold": float(self.thresholds[best]),
            "images": len(overlaps),
            "left_out": sum(map(len, records)) - len(overlaps),
        }
