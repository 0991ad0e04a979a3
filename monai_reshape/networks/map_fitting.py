"""Fitting the maps of a frozen backbone to outlines, by regression on a sample of cells."""

from collections.abc import Iterable, Sequence
from math import log
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from monai_reshape.networks.map_head import KNOTS, MapHead
from monai_reshape.networks.ridge import VARIANCE_FLOOR

INSIDE, AROUND, NORMAL = 16, 64, 16  # cells drawn from a lesion, from the rest of its image, and from a negative image
MAX_IMAGES = 1000  # for each map: with an outline, positive without one, and negative
PENALTY, STEPS = 0.3, 30
REST_TO_LESION = 20  # the ratio of their areas, taken as the same for all, so that small lesions weigh no more
FALSE_CELLS = 0.002  # the share of the cells without a lesion that a map puts above one half
POSITION_GAIN = 3  # the few features of position are penalised less than the backbone's many


class Example(NamedTuple):
    """One training image.

    Attributes:
        stages: its features, (1, channels, rows, columns) each.
        labels: (outputs,) of 1, 0 and -1 for unknown.
        masks: (outputs, any rows, any columns) that cover the image; all 0 where a finding has no outline.
    """

    stages: Sequence[Tensor]
    labels: Tensor
    masks: Tensor


def choose_examples(labels: np.ndarray, outlined: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return (images, outputs) labels in which all that `fit_maps` can do without are -1, so that its cost is bounded.

    Args:
        labels: (images, outputs) of 1, 0 and -1 for unknown.
        outlined: of the same shape: whether an image has an outline of a finding.
        seed: of the draw.
    """
    order = np.random.default_rng(seed).permutation(len(labels))
    chosen = np.full_like(labels, -1)
    for output, (label, has_outline) in enumerate(
        zip(labels[order].T, (outlined & (labels == 1))[order].T, strict=True)
    ):
        for value, kind in [(0, label == 0), (1, has_outline if has_outline.any() else label == 1)]:
            chosen[order[kind][:MAX_IMAGES], output] = value
    return chosen


@torch.no_grad()
def fit_maps(head: MapHead, examples: Iterable[Example], image_shape: Sequence[int], seed: int = 0) -> None:
    """Set the maps of `head`, so that a lesion outranks the rest of its image, and the cells of negative images.

    The first makes a map point, where it might otherwise learn how ill patients differ from others. A positive image
    without an outline counts as outlined all over: give such images only for a finding that has no outline at all, as
    `choose_examples` does.

    Args:
        head: whose `weight` and `bias` are set. An output that lacks positives or negatives keeps its own.
        examples: read once.
        image_shape: rows and columns of the images.
        seed: of the sample of cells.
    """
    random = torch.Generator().manual_seed(seed)
    drawn: list[tuple[list[Tensor], ...]] = [([], [], []) for _ in head.bias]
    for stages, labels, masks in examples:
        masks = F.adaptive_avg_pool2d(masks, tuple(head.shape(image_shape))).flatten(1).cpu()  # type: ignore[arg-type]

        def draw(weights: Tensor, count: int, stages: Sequence[Tensor] = stages) -> Tensor:
            chosen = torch.multinomial(weights, count, replacement=True, generator=random)
            return head.cells(stages, image_shape, chosen.to(head.bias.device)).cpu()

        anywhere = draw(torch.ones_like(masks[0]), NORMAL)
        for label, mask, (inside, around, normal) in zip(labels, masks, drawn, strict=True):
            if label == 0:
                normal.append(anywhere)
            elif label == 1 and mask.any():
                inside.append(draw(mask, INSIDE))
                around.append(draw((mask == mask.min()).float(), AROUND))
            elif label == 1:
                inside.append(anywhere)
    for output, (inside, around, normal) in enumerate(drawn):
        if inside and normal:
            head.weight[output] = weight = _fit(inside, around, normal)
            # At the sample's even odds every image would glow, and at the true odds of one cell no lesion would show.
            head.bias[output] = -(torch.cat(around + normal) @ weight).quantile(1 - FALSE_CELLS)


def _fit(inside: Sequence[Tensor], around: Sequence[Tensor], normal: Sequence[Tensor]) -> Tensor:
    """Return the weights, from each image's (cells, features). `around` is empty, or has the images of `inside`."""
    cells = torch.cat([*inside, *around, *normal])
    variance, mean = torch.var_mean(cells, 0)
    scale = (variance + VARIANCE_FLOOR * variance.mean()).rsqrt()
    scale[-(KNOTS**2) :] *= POSITION_GAIN
    cells.sub_(mean).mul_(scale)
    sizes = [sum(map(len, group)) for group in (inside, around, normal)]
    found = torch.zeros(cells.shape[1] + 1, requires_grad=True)
    optimizer = torch.optim.LBFGS([found], max_iter=STEPS, line_search_fn="strong_wolfe")

    def log_mean_odds(log_odds: Tensor) -> Tensor:
        return log_odds.view(len(around), -1).logsumexp(1) - log(len(log_odds) / len(around))

    def loss() -> Tensor:
        optimizer.zero_grad()
        lesions, rest, negatives = (cells @ found[:-1] + found[-1]).split(sizes)
        total = F.softplus(-lesions).mean() + F.softplus(negatives).mean() + PENALTY * found[:-1].square().sum()
        if around:  # minus the log of the lesion's share of a softmax over its image
            total = total + F.softplus(log(REST_TO_LESION) + log_mean_odds(rest) - log_mean_odds(lesions)).mean()
        total.backward()
        return total

    optimizer.step(loss)
    return found.detach()[:-1] * scale
