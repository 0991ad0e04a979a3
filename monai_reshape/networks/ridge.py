"""Fitting a linear head in closed form, on a frozen backbone's features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor

from monai_reshape.errors import InputError
from monai_reshape.networks.classifier import RadiographClassifier
from monai_reshape.stats.inputs import as_groups

PENALTIES = torch.logspace(-2, 2.5, 19, dtype=torch.float64)  # in units of the features' total variance
MAX_DIRECTIONS = 4096
BLOCK = 1024  # rows that are worked on at once
VARIANCE_FLOOR = 0.01  # of the stage's mean, so that a feature that is nearly constant gets no huge weight
MIN_SPREAD = 0.05  # of the log-odds; a slope of 0 or less would erase or reverse the ranking


@torch.no_grad()
def fit_head(
    network: RadiographClassifier, features: Any, labels: Any, groups: Any = None, outlined: bool = False
) -> RadiographClassifier:
    """Set the head of `network` by ridge regression, and return `network`. Nothing else in it is trained.

    Features are standardised, and each stage gets the same total variance. Each output takes the penalty that best
    predicts every group from all the others, which ridge regression gives exactly without refitting. Those held-out
    predictions also scale the outputs to log-odds, at the prevalence of `labels`.

    With more than 4,096 rows and features, the weights are sought in the span of 4,096 of the rows. Memory then grows
    by 16 kB a row, and `features` are read in blocks.

    Args:
        network: a `RadiographClassifier`. Of a map head, the weights on the features at its peaks are set too.
        features: (N, features) from ``network.features``: a tensor, an array or a memory map.
        labels: (N, outputs) of 0 and 1, with -1 where a label is unknown; or N class indices, for a softmax over
            several outputs. An output with one class only is constant.
        groups: each row's patient, as a number or text; by default each row is its own. A group of more than 1,024
            rows is held out in parts.
        outlined: whether outlines taught the map head. The height of its peaks then gets a weight of its own, since a
            few labels could not find that direction again. A map that these very labels taught would be overrated.

    Example:
        >>> network, images = RadiographClassifier("resnet18", 64, frozen=True, grid=2), torch.rand(12, 1, 64, 64)
        >>> fit_head(network, network.features(images), torch.arange(12) % 2)(images).shape
        torch.Size([12, 1])
    """
    head, evidence = network.head, getattr(getattr(network, "map_head", None), "evidence", None)
    width = head.in_features + (0 if evidence is None else evidence.numel())
    if tuple(features.shape[1:]) != (width,):
        raise InputError(f"the head takes features (N, {width}), got {tuple(features.shape)}")
    targets, exclusive = _targets(_as_tensor(labels), len(features), head.out_features)
    groups = groups.cpu() if isinstance(groups, Tensor) else groups
    groups = np.arange(len(features)) if groups is None else as_groups(groups, len(features))
    if len(np.unique(groups)) < 2:
        raise InputError("choosing the head's penalty needs at least two patients")
    if evidence is None:
        weights, bias = _ridge(features, network.stage_widths, targets, groups, exclusive)
    elif exclusive:
        raise InputError("a map head needs a label for each output, not classes that exclude one another")
    else:  # each output reads the features at the peaks of its own map
        pooled, *attended = _as_tensor(features).split([head.in_features, *[evidence.shape[1]] * len(evidence)], 1)
        assert network.map_head
        widths, each = [*network.stage_widths, evidence.shape[1], 1], []
        maps = network.map_head.weight[:, : evidence.shape[1]].cpu() * outlined
        for own, of_map, target in zip(attended, maps, targets.split(1, 1), strict=True):
            each.append(_ridge(torch.cat([pooled, own, own @ of_map[:, None]], 1), widths, target, groups, exclusive))
        weights, bias = (torch.cat(parts) for parts in zip(*each, strict=True))
        evidence.copy_(weights[:, head.in_features : -1] + weights[:, -1:] * maps)
    head.weight.copy_(weights[:, : head.in_features])
    head.bias.copy_(bias)
    return network


def _ridge(
    features: Any, stage_widths: Sequence[int], targets: Tensor, groups: np.ndarray, exclusive: bool
) -> tuple[Tensor, Tensor]:
    """Return the weights (outputs, features) and the biases."""
    mean, scale = _standardization(features, stage_widths)

    def standardized(rows: Tensor) -> Tensor:
        return (_as_tensor(features[rows.numpy()]) - mean).mul_(scale)

    rows = torch.arange(len(features))
    drawn = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:MAX_DIRECTIONS].sort().values
    basis = torch.linalg.qr(standardized(drawn).T).Q
    coordinates = torch.empty(len(rows), basis.shape[1])
    for block in rows.split(BLOCK):
        coordinates[block] = standardized(block) @ basis

    weights, bias = torch.zeros(targets.shape[1], basis.shape[1]), torch.zeros(targets.shape[1])
    masks, mask_of_output = (targets.T >= 0).unique(dim=0, return_inverse=True)
    for number, known in enumerate(masks):  # outputs that know the same rows share the work
        outputs = (mask_of_output == number).nonzero()[:, 0]
        if len(np.unique(groups[known.numpy()])) > 1:
            fitted = _fit(coordinates, targets[:, outputs], rows[known], groups[known.numpy()], exclusive)
            weights[outputs], bias[outputs] = fitted
    weights = weights @ basis.T * scale
    return weights, (bias - weights.double() @ mean.double()).float()


def _as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().as_subclass(Tensor).cpu().float()
    return torch.from_numpy(np.array(values, dtype=np.float32))


def _targets(labels: Tensor, count: int, outputs: int) -> tuple[Tensor, bool]:
    """Return (N, outputs), and whether the outputs are classes that exclude one another."""
    if labels.shape not in ((count,), (count, 1), (count, outputs)):
        raise InputError(f"expected labels ({count},) or ({count}, {outputs}), got {tuple(labels.shape)}")
    labels = labels.reshape(count, -1)
    exclusive = labels.shape[1] < outputs
    allowed = torch.arange(outputs) if exclusive else torch.arange(-1, 2)
    if len(wrong := labels[~torch.isin(labels, allowed)]):
        raise InputError(f"labels must be whole numbers from {allowed[0]} to {allowed[-1]}, got {wrong[0]:g}")
    return (F.one_hot(labels[:, 0].long(), outputs) if exclusive else labels).double(), exclusive


def _standardization(features: Any, stage_widths: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return the features' means, and the factors that give each stage an equal part of a total variance of 1."""
    sums = torch.zeros(2, features.shape[1], dtype=torch.float64)
    origin = _as_tensor(features[:1])  # near the mean, so that the variance is no difference of large numbers
    for start in range(0, len(features), BLOCK):
        block = _as_tensor(features[start : start + BLOCK]) - origin
        sums += torch.stack([block.sum(0), block.square_().sum(0)])
    if not sums.isfinite().all():
        raise InputError("the features hold NaN or infinity")
    shift, square = sums / len(features)
    variances = (square - shift**2).clamp(min=0).split(list(stage_widths))
    scale = torch.cat(
        [((part + VARIANCE_FLOOR * part.mean()) * len(part) * len(variances)).rsqrt() for part in variances]
    )
    return (origin[0] + shift).float(), scale.nan_to_num(posinf=0).float()


def _fit(coordinates: Tensor, targets: Tensor, rows: Tensor, groups: np.ndarray, exclusive: bool) -> tuple[Tensor, ...]:
    """Return the weights and biases of log-odds, from the `rows` of `coordinates` and `targets`."""
    centre = torch.stack([coordinates[block].sum(0) for block in rows.split(BLOCK)]).sum(0) / len(rows)
    prevalence = targets[rows].mean(0)
    centred = targets - prevalence
    scatter, moments = (
        torch.zeros(len(centre), width, dtype=torch.float64) for width in (len(centre), len(prevalence))
    )
    for block in rows.split(BLOCK):
        values = coordinates[block] - centre
        scatter += values.T @ values
        moments += values.T.double() @ centred[block]
    energies, axes = torch.linalg.eigh(scatter)
    gains = 1 / (energies.clamp(min=0) + PENALTIES[:, None])
    solutions, axes = gains[..., None] * (axes.T @ moments), axes.float()  # (penalties, directions, outputs)

    residuals = torch.zeros(len(PENALTIES), *targets.shape, dtype=torch.float64)
    offsets = torch.zeros_like(targets)
    for members in _groups_by_size(rows, groups):  # (groups, size)
        components = ((coordinates[members] - centre) @ axes).double()
        for place, gain in enumerate(gains):
            hat = 1 / len(rows) + (components * gain) @ components.mT
            errors = centred[members] - components @ solutions[place]
            residuals[place, members] = torch.linalg.solve(torch.eye(members.shape[1]) - hat, errors)
        # Leaving out a positive lowers the intercept, which would look like a score that points the wrong way.
        offsets[members] = centred[members].sum(1, keepdim=True) / (len(rows) - members.shape[1])
    errors = residuals.square().sum(1)
    best = errors.sum(1).argmin().expand(len(prevalence)) if exclusive else errors.argmin(0)
    outputs = torch.arange(len(best))
    scores, truth = (centred - residuals[best, :, outputs].T + offsets)[rows].numpy(), targets[rows].numpy()
    if exclusive:
        slope, bias = _platt_scaling(scores, truth)
    else:  # a sigmoid is a softmax whose first logit is 0
        pairs = [_platt_scaling(np.c_[0 * s, s], np.c_[1 - t, t]) for s, t in zip(scores.T, truth.T, strict=True)]
        slope, bias = np.array([pair[0] for pair in pairs]), np.array([pair[1][1] - pair[1][0] for pair in pairs])
    weights = (solutions[best, :, outputs] * torch.from_numpy(slope)).float() @ axes.T
    return weights, torch.from_numpy(bias).float() - weights @ centre


def _groups_by_size(rows: Tensor, groups: np.ndarray) -> list[Tensor]:
    """Return blocks (groups, size) of `rows`, so that the groups of one size can be held out together."""
    order = np.argsort(groups, kind="stable")
    by_size: dict[int, list[Tensor]] = {}
    for group in rows[order].split(np.unique(groups, return_counts=True)[1].tolist()):
        for part in group.split(BLOCK):
            by_size.setdefault(len(part), []).append(part)
    return [block for size, parts in by_size.items() for block in torch.stack(parts).split(BLOCK // size)]


def _platt_scaling(scores: np.ndarray, one_hot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the one slope, and the biases, that make logits of held-out `scores` (N, classes)."""
    doubt = one_hot @ (1 / (one_hot.sum(0) + 2))  # Platt's targets, which keep separable classes finite
    targets = one_hot * (1 - doubt[:, None]) + (1 - one_hot) * doubt[:, None] / (one_hot.shape[1] - 1)
    spread = np.sqrt(scores.var(0).sum()) or 1.0

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(scores / spread * parameters[0] + parameters[1:], axis=1)
        pull = np.exp(log_p) - targets
        return -(targets * log_p).sum(), np.r_[(pull * scores).sum() / spread, pull.sum(0)]

    bounds = [(MIN_SPREAD, None), *[(None, None)] * scores.shape[1]]
    found = minimize(loss, np.r_[1, np.log(targets.mean(0))], jac=True, bounds=bounds).x
    return found[:1] / spread, found[1:]
