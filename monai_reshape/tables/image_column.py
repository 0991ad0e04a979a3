"""Which column names the images, and which file each row means."""

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, listing
from monai_reshape.tables.cells import fold
from monai_reshape.tables.columns import columns_named, find_column, rows_of, source_of
from monai_reshape.tables.image_index import ImageIndex, refuse_ambiguous
from monai_reshape.tables.image_names import ID_COLUMNS, IMAGE_COLUMNS, PATH_COLUMNS, has_image_extension
from monai_reshape.tables.patients import patient_id_columns
from monai_reshape.tables.sources import Source, layout_images

_SAMPLE = 200


def image_names(source: Source, index: ImageIndex, given: str | None) -> tuple[str | None, pd.Series]:
    """Return the column that names the images (None if a layout composes the names of several), and each row's name."""
    frame, template = source.frame, source.layout.image
    if given is None and template:
        single = columns_named(frame, [template.strip("{}")])
        return next(iter(single), None), layout_images(frame, source.layout)
    column = find_column(frame, _likely_columns(source, index) if given is None else [], given, "image_column")
    return column, frame[column]


def _likely_columns(source: Source, index: ImageIndex) -> list[str]:
    """Return the best-named columns that lead to files; several only if they lead to different ones."""
    sample = source.frame.iloc[:: len(source.frame) // _SAMPLE + 1]
    with_extensions = [c for c in sample.columns if "mask" not in fold(c) and any(map(has_image_extension, sample[c]))]
    paths, ids = columns_named(sample, PATH_COLUMNS), columns_named(sample, ID_COLUMNS)
    for tier in (paths, with_extensions, ids, patient_id_columns(sample)):
        leads = {}
        for column in tier:
            found = index.find(set(sample[column]), source.folder)
            leads[column] = [found[name] for name in sample[column]]
        counts = {column: sum(len(files) == 1 for files in rows) for column, rows in leads.items()}
        if any(any(rows) for rows in leads.values()):
            best = max(tier, key=lambda column: (counts[column], any(leads[column])))
            return [best, *(c for c in tier if counts[c] == counts[best] > 0 and leads[c] != leads[best])]
        if tier and tier in (paths, with_extensions):
            if tier is paths and set(with_extensions) - set(paths):
                continue
            return tier[:1]  # files are plainly meant, so an id such as a row number must not stand in for them
    # A column called "name" that leads to no file may hold people's names, which no message should show.
    return [column for column in ids if fold(column) != "name"][:1] or [IMAGE_COLUMNS[0]]


def resolve_images(source: Source, names: pd.Series, index: ImageIndex) -> np.ndarray:
    """Return each row's file relative to the data folder, or ``""`` where there is none."""
    if (unnamed := (names == "").to_numpy()).any():
        raise InputError(f"{rows_of(source.frame, unnamed)}: no image is named; fill it in or delete the row")
    found = index.find(names.unique(), source.folder, source.layout.renamed_files)
    refuse_ambiguous(source_of(source.frame), found)
    return np.array(["".join(found[name]) for name in names], dtype=object)


def missing_images(rows: pd.DataFrame, index: ImageIndex) -> str:
    """Return the message about the rows whose ``image`` is empty."""
    lost = rows["name"][rows["image"] == ""].drop_duplicates()
    total = rows["name"].nunique()
    if len(lost) == total:
        return (
            f"{source_of(rows)}: none of its {total} images is in {index.folder}: the table has names like "
            f"{lost.iloc[0]!r}, the folder like {index.files[0]!r}; check dataset_dir and image_column"
        )
    examples = listing([f"{name} ({rows.attrs.get('unit', 'row')} {row})" for row, name in lost.items()])
    return (
        f"{source_of(rows)}: {len(lost)} of {total} images are not in {index.folder}: {examples}; "
        "correct the names, or set missing to drop"
    )
