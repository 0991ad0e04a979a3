"""From saliency maps to a score and to patches, for a whole batch at once and without leaving the device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def top_share_logit(maps: Tensor, share: float) -> Tensor:
    """Return the log-odds of the mean probability of each map's highest cells: `share` of them, and at least one.

    Args:
        maps: (N, classes, rows, columns) log-odds.
        share: between 0 and 1.

    Example:
        >>> top_share_logit(torch.tensor([[[[0.9, 0.7, 0.1, 0.1]]]]).logit(), 0.5).sigmoid()
        tensor([[0.8000]])
    """
    cells = maps.flatten(2)
    top = cells.topk(max(round(share * cells.shape[2]), 1), sorted=False).values
    # In logarithms, so that a saturated map still has a finite loss and a gradient.
    return F.logsigmoid(top).logsumexp(2) - F.logsigmoid(-top).logsumexp(2)


@torch.no_grad()
def greedy_windows(saliency: Tensor, window: tuple[int, int], count: int) -> Tensor:
    """Return (N, `count`, 2) top left cells (row, column): each time the window with the highest sum, then emptied.

    Each class's map is first stretched to [0, 1], and the classes are added. A constant map counts as 1 everywhere,
    so that its windows lie side by side.

    Args:
        saliency: (N, classes, rows, columns) probabilities.
        window: rows and columns, no more than the map's.
        count: windows an image.
    """
    low, high = saliency.amin((2, 3), keepdim=True), saliency.amax((2, 3), keepdim=True)
    left = torch.where(high > low, (saliency - low) / (high - low), 1).sum(1, keepdim=True)
    rows, columns = (torch.arange(side, device=left.device) for side in left.shape[2:])
    corners = []
    for _ in range(count):
        sums = F.avg_pool2d(left, window, stride=1)
        best = sums.flatten(1).argmax(1, keepdim=True)
        row, column = best // sums.shape[3], best % sums.shape[3]
        in_rows = (rows >= row) & (rows < row + window[0])
        in_columns = (columns >= column) & (columns < column + window[1])
        left = left.masked_fill(in_rows[:, None, :, None] & in_columns[:, None, None, :], 0)
        corners.append(torch.cat([row, column], 1))
    return torch.stack(corners, 1)


def retrieve_patches(images: Tensor, saliency: Tensor, size: int, count: int) -> tuple[Tensor, Tensor]:
    """Return the most salient patches (N, `count`, `size`, `size`), and their top left pixels (N, `count`, 2).

    Args:
        images: (N, 1, rows, columns). An image smaller than a patch is padded below and on the right.
        saliency: probabilities (N, classes, any rows, any columns) that cover the images.
        size: a patch's side in pixels.
        count: patches an image.
    """
    sides, cells = images.shape[2:], saliency.shape[2:]
    rows, columns = (min(max(round(size * n / side), 1), n) for side, n in zip(sides, cells, strict=True))
    windows = greedy_windows(saliency, (rows, columns), count)
    top, left = (
        ((start + length / 2) * (side / n) - size / 2).round().long().clamp(0, max(side - size, 0))
        for start, length, side, n in zip(windows.unbind(2), (rows, columns), sides, cells, strict=True)
    )
    if min(sides) < size:
        images = F.pad(images, (0, max(size - sides[1], 0), 0, max(size - sides[0], 0)))
    # Indexing with a row and a column for each pixel broadcasts them, so no index of a patch's size is ever stored.
    batch, offsets = torch.arange(images.shape[0], device=images.device), torch.arange(size, device=images.device)
    patches = images[:, 0][
        batch[:, None, None, None], top[..., None, None] + offsets[:, None], left[..., None, None] + offsets
    ]
    return patches, torch.stack([top, left], 2)
