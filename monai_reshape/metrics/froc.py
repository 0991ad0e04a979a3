"""The Ignite metric for detection. It matches each image as it arrives; `monai_reshape.stats` holds the rules."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from monai_reshape.errors import InputError, listing
from monai_reshape.metrics.gathered import GatheredMetric, prediction_and_label
from monai_reshape.metrics.images import as_array, one_channel, split_batch
from monai_reshape.stats import detection
from monai_reshape.stats.detection.curves import check_false_positive_rates
from monai_reshape.stats.detection.matching import Regions, Repeats, check_rules
from monai_reshape.stats.detection.merit import figure_name

# The first name is ours and torchvision's; the others are those of MONAI's detectors and tutorials.
BOXES, SCORES = ("boxes", "box"), ("scores", "labels_scores", "label_scores")


class FROC(GatheredMetric):
    """The mean share of lesions found at several rates of false positives per image.

    Attached as ``froc``, the engine also gets ``froc_sensitivity_at_0.125`` and so on, and ``froc_wAFROC`` for each of
    `figures`. With ``interpolate=True, max_marks=100`` the result is the LUNA16 score.

    An image's prediction is a channel-first heat map, whose peaks are the marks, or a dictionary of ``scores`` with
    ``points`` or ``boxes``. Its target is a channel-first mask, ``(lesions, 2 * axes)`` boxes, or a dictionary with
    ``mask``, ``boxes``, or ``points`` and ``radii``. That dictionary may add ``ignored`` (regions in any of these
    forms), ``spacing`` (millimetres per pixel), ``weights`` and ``image_shape``. Positions follow the order of the
    array's axes, as MONAI's boxes do. Rows of NaN, and boxes of one repeated number, are padding.

    A batch is a list of images, a tensor, or a dictionary of either.

    Args:
        rates: False positives per image.
        interpolate: Read the curve between its points; otherwise the best point that a threshold attains.
        figures: Further results, from `stats.FIGURES_OF_MERIT`.
        radius: Match by this distance from the centre of a point or box, or from any pixel of a mask's lesion.
        min_overlap: Match boxes by this `overlap`, instead of by the mark's centre.
        overlap: See `stats.Boxes`.
        labelled: Each positive value of a mask is one lesion; otherwise each group of touching pixels is.
        spacing: Millimetres per pixel, for targets that give none. Radii are then in millimetres.
        repeats: See `stats.match_marks`.
        one_lesion_per_mark: See `stats.match_marks`.
        max_marks: See `stats.match_marks`.
        channel: The channel of heat maps and masks that have several.
        image_shape: What a coarser heat map covers, where no mask and no target says so.
        peaks: Options of `stats.heat_map_peaks`: ``min_distance``, ``threshold`` and ``max_peaks``.
        output_transform: See `GatheredMetric`.

    Example:
        >>> import torch
        >>> heat_maps = torch.zeros(2, 1, 8, 8)
        >>> heat_maps[0, 0, 2, 2], heat_maps[0, 0, 6, 6] = 0.9, 0.8
        >>> metric = FROC(rates=[0.5])
        >>> metric.update((heat_maps, [{"boxes": [[1, 1, 4, 4], [5, 5, 8, 8]]}, {"boxes": []}]))
        >>> metric.compute()
        {'mean_sensitivity': 1.0, 'sensitivity_at_0.5': 1.0}
    """

    def __init__(
        self,
        rates: float | Sequence[float] = detection.LUNA16_RATES,
        *,
        interpolate: bool = False,
        figures: Sequence[str] = (),
        radius: float | None = None,
        min_overlap: float | None = None,
        overlap: Literal["iou", "mark", "lesion"] = "iou",
        labelled: bool = False,
        spacing: float | Sequence[float] | None = None,
        repeats: Repeats = "ignore",
        one_lesion_per_mark: bool = False,
        max_marks: int | None = None,
        channel: int | None = None,
        image_shape: Sequence[int] | None = None,
        peaks: Mapping[str, Any] | None = None,
        output_transform: Callable[[Any], Any] = prediction_and_label,
    ) -> None:
        self.rates, self.interpolate = check_false_positive_rates(rates).tolist(), interpolate
        self.figures = [figure_name(name) for name in ([figures] if isinstance(figures, str) else figures)]
        self.radius, self.min_overlap, self.overlap, self.labelled = radius, min_overlap, overlap, labelled
        self.spacing, self.channel, self.image_shape, self.peaks = spacing, channel, image_shape, dict(peaks or {})
        self.rules: dict[str, Any] = {
            "repeats": repeats,
            "one_lesion_per_mark": one_lesion_per_mark,
            "max_marks": max_marks,
        }
        if radius is not None and min_overlap is not None:
            raise InputError("match by radius or by overlap, not both")
        # Empty inputs try the options now, rather than after the first epoch.
        check_rules(repeats, max_marks)
        detection.Boxes([], [], min_overlap, overlap)
        detection.Spheres([], [], 1 if radius is None else radius)
        detection.heat_map_peaks([[0]], **self.peaks)
        super().__init__(output_transform)

    def record(self, y_pred: Any, y: Any) -> list[detection.MatchedMarks]:
        matched = [self._match(*image) for image in zip(*split_batch(y_pred, y), strict=True)]
        return [detection.MatchedMarks.concatenate(matched)] if matched else []

    def measure(self, records: list[Any]) -> dict[str, float]:
        matched = detection.MatchedMarks.concatenate([batch for record in records for batch in record])
        curve = detection.detection_curve(matched)
        found = [detection.sensitivity_at_false_positives(curve, rate, self.interpolate) for rate in self.rates]
        return {
            "mean_sensitivity": float(np.mean([point.sensitivity for point in found])),
            **{f"sensitivity_at_{rate:g}": point.sensitivity for rate, point in zip(self.rates, found, strict=True)},
            **{name: detection.figure_of_merit(matched, name) for name in self.figures},
        }

    def _match(self, prediction: Any, target: Any) -> detection.MatchedMarks:
        target = _as_target(target)
        weights = _get(target, "weights")
        return detection.match_marks(
            self._marks(prediction, target),
            self._regions(target, self.radius, self.min_overlap),
            1,
            ignored=self._regions(_as_target(target["ignored"])) if "ignored" in target else None,
            spacing=_get(target, "spacing") if "spacing" in target else self.spacing,
            weights=weights if weights is None or "mask" in target else weights[_rows(target)[1]],
            **self.rules,
        )

    def _marks(self, prediction: Any, target: Mapping[str, Any]) -> detection.Marks:
        if not isinstance(prediction, Mapping):
            heat_map = one_channel(as_array(prediction), self.channel, "heat map")
            shape = np.shape(target["mask"])[1:] if "mask" in target else _get(target, "image_shape")
            shape = self.image_shape if shape is None else shape
            if shape is None and (rows := _rows(target)[0]).size and (rows[:, : heat_map.ndim] >= heat_map.shape).any():
                raise InputError(f"a lesion lies outside the heat map of shape {heat_map.shape}; give image_shape")
            points, scores = detection.heat_map_peaks(heat_map, image_shape=shape, **self.peaks)
            return detection.Marks(np.zeros(len(scores), int), scores, points)
        (rows, real), given = _rows(prediction), _get(prediction, *SCORES)
        if given is None or given.shape != real.shape:
            raise InputError(f"a prediction needs 'scores', one for each point or box; got {listing(list(prediction))}")
        position = {"points" if _get(prediction, *BOXES) is None else "boxes": rows}
        return detection.Marks(np.zeros(len(rows), int), given[real], **position)

    def _regions(
        self, target: Mapping[str, Any], radius: float | None = None, min_overlap: float | None = None
    ) -> Regions:
        if "mask" not in target and _get(target, *BOXES) is not None:
            rows, _ = _rows(target)
            boxes = detection.Boxes(np.zeros(len(rows), int), rows, min_overlap, self.overlap)
            if radius is None:
                return boxes
            return detection.Spheres(boxes.cases, (boxes.low + boxes.high) / 2, radius)
        if min_overlap is not None:
            raise InputError("min_overlap needs targets that are boxes")
        if "mask" in target:
            return detection.Masks(
                [0], [one_channel(as_array(target["mask"]), self.channel, "mask")], self.labelled, radius or 0
            )
        (rows, real), radii = _rows(target), _get(target, "radii")
        if radius is not None:
            return detection.Spheres(np.zeros(len(rows), int), rows, radius)
        if radii is None or radii.shape != real.shape:
            raise InputError("points need 'radii', one for each; lesions can take the metric's radius instead")
        return detection.Spheres(np.zeros(len(rows), int), rows, radii[real])


def _get(item: Mapping[str, Any], *names: str) -> np.ndarray | None:
    return next((as_array(item[name]) for name in names if name in item), None)


def _as_target(target: Any) -> Mapping[str, Any]:
    if isinstance(target, Mapping):
        return target
    array = as_array(target)
    return {"boxes" if not array.size or (array.ndim == 2 and array.shape[1] in (4, 6)) else "mask": array}


def _rows(item: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """An image's boxes or points without padding, and which of the given rows those are."""
    rows = _get(item, *BOXES, "points")
    if rows is None or (rows.size and rows.ndim != 2):
        raise InputError(f"each image needs 'boxes' or 'points', with a row for each; got {listing(list(item))}")
    if not rows.size:
        return np.empty((0, 0)), np.empty(0, dtype=bool)
    padding = np.isnan(rows).all(axis=1)
    if any(name in item for name in BOXES):
        padding |= (rows == rows[:, :1]).all(axis=1)
    return rows[~padding], ~padding
