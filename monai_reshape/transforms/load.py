"""Transforms that load a radiograph."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from monai_reshape.radiographs import read_radiograph


class LoadRadiograph(Transform):
    """Load a file as a (1, rows, columns) float32 tensor in [0, 1], bone bright."""

    def __init__(
        self, size: int | tuple[int, int] | None = None, equalize: bool = False, dynamic_window: bool = False
    ) -> None:
        self.size, self.equalize, self.dynamic_window = size, equalize, dynamic_window

    def __repr__(self) -> str:
        return f"LoadRadiograph(size={self.size}, equalize={self.equalize}, dynamic_window={self.dynamic_window})"

    def __call__(self, path: str | Path) -> MetaTensor:
        radiograph = read_radiograph(path, self.size, self.equalize, self.dynamic_window)
        return MetaTensor(torch.from_numpy(radiograph.pixels)[None])


class LoadRadiographd(MapTransform):
    """The dictionary form of `LoadRadiograph`."""

    def __init__(self, keys: KeysCollection, allow_missing_keys: bool = False, **options: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.loader = LoadRadiograph(**options)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        loaded = dict(data)
        for key in self.key_iterator(loaded):
            loaded[key] = self.loader(loaded[key])
        return loaded
