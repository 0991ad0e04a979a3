"""Finding the same picture on both sides of a split, also after it was resized, recompressed, inverted or mirrored."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

SIDE = 32
SAME_PICTURE = 0.94  # different NIH and mini-MIAS images stay below 0.89; re-encoded copies reach 0.95 or more
ROWS_AT_ONCE = 512


def sketches(batches: Iterable[Tensor]) -> Tensor:
    """Return (N, 32, 32) of unit length: the detail of each image (N, C, rows, columns), without the broad anatomy."""
    parts = []
    for images in batches:
        small = F.interpolate(images.mean(1, keepdim=True), (SIDE, SIDE), mode="bilinear", antialias=True)
        detail = small - F.avg_pool2d(small, 3, stride=1, padding=1, count_include_pad=False)
        # The root keeps strong edges that all images share, such as a film's border, from outweighing the rest.
        detail = detail.sign() * (detail.abs() - 1e-5).clamp(min=0).sqrt()
        parts.append(F.normalize(detail.flatten(1)).view(-1, SIDE, SIDE))
    return torch.cat(parts)


def copies_across_splits(sketches: Tensor, splits: Any, least: float = SAME_PICTURE) -> pd.DataFrame:
    """Pair images with their closest match in a larger split, where the `sketches` correlate by `least` or more.

    Returns:
        The positions ``first`` (in the larger split) and ``second``, and their ``similarity``; the highest first.

    Example:
        >>> images = torch.rand(4, 1, 64, 64)
        >>> images[3] = 1 - images[1].flip(-1)
        >>> copies_across_splits(sketches([images]), ["train"] * 3 + ["test"])[["first", "second"]].to_numpy().tolist()
        [[1, 3]]
    """
    splits = pd.Series(splits)
    by_size = {split: place for place, split in enumerate(splits.value_counts().index)}
    order = torch.tensor(splits.map(by_size).to_numpy())
    pairs: list[tuple[int, int, float]] = []
    for place in range(1, len(by_size)):
        others = (order < place).nonzero()[:, 0]
        known = sketches[others].flatten(1).T
        for rows in (order == place).nonzero()[:, 0].split(ROWS_AT_ONCE):
            straight, mirrored = ((view.flatten(1) @ known).abs_() for view in (sketches[rows], sketches[rows].flip(2)))
            similarity, nearest = straight.maximum(mirrored).max(1)
            same = similarity >= least
            pairs += zip(
                others[nearest[same]].tolist(), rows[same].tolist(), similarity[same].clamp(max=1).tolist(), strict=True
            )
    table = pd.DataFrame(pairs, columns=["first", "second", "similarity"]).astype({"first": int, "second": int})
    return table.sort_values(["similarity", "second"], ascending=[False, True], ignore_index=True)
