"""Finding and reading the images that a table of scores names."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from monai_reshape import radiographs, tables
from monai_reshape.errors import InputError, listing
from monai_reshape.reports.gallery import ImageLoader


def image_loader(folder: Path, predictions: pd.DataFrame) -> ImageLoader:
    """Return a reader of the files below `folder`, found by path, or by a name that only one of them has."""
    if "image" not in predictions:
        raise InputError("--images needs a column that names each image; choose it with --image-column")
    by_name = defaultdict(list)
    for file in tables.list_files(folder):
        for name in {file, PurePosixPath(file).name, PurePosixPath(file).stem}:
            by_name[name].append(file)
    prefix = f"{folder.resolve().as_posix()}/"

    def find(name: str) -> str | None:
        name = PurePosixPath(name.replace("\\", "/")).as_posix().removeprefix(prefix)
        candidates = by_name.get(name, [])
        return name if name in candidates else candidates[0] if len(candidates) == 1 else None

    if not any(map(find, predictions["image"])):
        raise InputError(
            f"none of the table's images is in {folder}: looked for {listing(list(predictions['image'][:3]))}; "
            "give --images the folder that those paths start from"
        )

    def load(name: str) -> np.ndarray:
        if (file := find(name)) is None:
            raise InputError(f"{name} is not in {folder}")
        return radiographs.read_radiograph(folder / file).pixels

    return load
