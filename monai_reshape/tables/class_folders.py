"""A folder per class as a table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from monai_reshape.errors import InputError, did_you_mean, listing
from monai_reshape.tables.cells import fold
from monai_reshape.tables.image_names import has_image_extension, is_mask
from monai_reshape.tables.label_values import label_key
from monai_reshape.tables.split_names import split_named


def read_class_folders(folder: Path, files: Sequence[str], targets: Sequence[str], notes: list[str]) -> pd.DataFrame:
    """Return image, label and split for `files`. The classes are the folders at the depth where the target is."""
    images = [file for file in files if not is_mask(file)]
    if len(images) < len(files):
        notes.append(f"left out {len(files) - len(images)} files in folders of masks")
    splits, levels = {}, {}
    for parent in {image.rpartition("/")[0] for image in images}:
        parts = parent.split("/") if parent else []
        splits[parent] = next(filter(split_named, parts), "")
        levels[parent] = [part for part in parts if not split_named(part)]

    keys = set(map(label_key, targets))
    depths = {parts.index(part) for parts in levels.values() for part in parts if label_key(part) in keys}
    if len(depths) > 1:
        raise InputError(f"{folder} has the target's folders at several depths; point dataset_dir at one set of them")
    if not depths:
        raise InputError(_no_class_folder(folder, list(levels.values()), targets))
    (depth,) = depths

    rows = {}
    for image in images:
        parent = image.rpartition("/")[0]
        label = "".join(levels[parent][depth : depth + 1])
        if label or has_image_extension(image):
            rows[image] = (image, label, splits[parent])
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=["image", "label", "split"], dtype=object)
    frame.attrs.update(source=str(folder), unit="file")
    return frame


def _no_class_folder(folder: Path, levels: Sequence[list[str]], targets: Sequence[str]) -> str:
    for depth in range(max(map(len, levels), default=0)):
        names = sorted({parts[depth] for parts in levels if len(parts) > depth})
        if len(set(map(fold, names))) > 1:
            return (
                f"no labels are given and {folder} has no folder for the target {targets[0]!r}, "
                f"only {listing(names)}{did_you_mean(targets[0], names)}"
            )
    return f"{folder} has no folder for each class; give a table with labels"
