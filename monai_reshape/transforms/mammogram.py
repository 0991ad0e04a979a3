"""Loading a mammogram as a MetaTensor of the breast alone."""

from collections.abc import Hashable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection, PathLike
from monai.data import MetaTensor, get_track_meta
from monai.transforms import MapTransform, Transform
from monai.utils import MetaKeys

from monai_reshape.radiographs import ReadOptions
from monai_reshape.radiographs.mammogram import read_mammogram
from monai_reshape.transforms.load import _meta


class LoadMammogram(ReadOptions, Transform):
    """Load a mammogram as `LoadRadiograph` does, but cut to the breast, with the chest wall at the left."""

    def __call__(self, path: PathLike) -> torch.Tensor:
        mammogram = read_mammogram(Path(path), **asdict(self))
        pixels = torch.from_numpy(mammogram.pixels[None])
        if not get_track_meta():
            return pixels
        meta = _meta(mammogram, path)
        del meta[MetaKeys.AFFINE]
        placement = np.diag([*mammogram.scale, 1, 1])
        placement[:2, 3] = mammogram.offset
        return MetaTensor(pixels, affine=meta[MetaKeys.ORIGINAL_AFFINE] @ placement, meta=meta)


class LoadMammogramd(MapTransform):
    """Replace the path under each of `keys` with its mammogram. The other arguments are those of `LoadMammogram`."""

    def __init__(self, keys: KeysCollection, *args: Any, allow_missing_keys: bool = False, **options: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.loader = LoadMammogram(*args, **options)

    def __repr__(self) -> str:
        return f"LoadMammogramd(keys={self.keys}, loader={self.loader})"

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        loaded = dict(data)
        for key in self.key_iterator(loaded):
            loaded[key] = self.loader(loaded[key])
        return loaded
