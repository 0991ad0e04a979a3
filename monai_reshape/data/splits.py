"""Splitting a table of images by patient."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from monai_reshape.errors import InputError, listing

FRACTIONS = {"validation": 0.1, "calibration": 0.1, "test": 0.2}


def split_by_patient(images: pd.DataFrame, fractions: Mapping[str, float] = FRACTIONS, seed: int = 0) -> pd.Series:
    """Return each image's split, with all images of a patient in the same one.

    Patients are stratified by the labels they have. The result depends on the seed, not on the order of the rows.

    Args:
        images: the columns ``patient`` and ``label``, and optionally ``split``. Given splits are kept, and those that
            are absent are drawn from the given training patients.
        fractions: the share of the patients being split that goes to each held-out split.
        seed: of the draw.

    Example:
        >>> images = pd.DataFrame({"patient": np.arange(200) // 2, "label": np.arange(200) < 40})
        >>> images.groupby(split_by_patient(images))["label"].sum().to_dict()
        {'calibration': 4, 'test': 8, 'train': 24, 'validation': 4}
    """
    splits = images["split"].copy() if "split" in images else pd.Series("train", index=images.index, name="split")
    _check_patients_apart(images.assign(split=splits))
    present = set(splits)
    wanted = {name: fraction for name, fraction in fractions.items() if name not in present and fraction > 0}
    if sum(wanted.values()) >= 1:
        raise InputError(f"the fractions {wanted} leave no patient for training; lower them")
    pool = images[splits == "train"]
    strata = pool.groupby("patient")["label"].max()
    random = np.random.default_rng(seed)
    drawn: dict[object, str] = {}
    for _, stratum in strata.groupby(strata):
        patients = random.permutation(stratum.index.to_numpy())
        # Rounding up to one keeps a rare class in every split for as long as it has patients to spare.
        ends = np.cumsum([max(round(fraction * len(patients)), 1) for fraction in wanted.values()], dtype=int)
        for name, members in zip([*wanted, "train"], np.split(patients, ends), strict=True):
            drawn |= dict.fromkeys(members, name)
    splits[splits == "train"] = pool["patient"].map(drawn)
    return splits


def fold_by_patient(images: pd.DataFrame, folds: int, seed: int = 0) -> pd.Series:
    """Return each image's fold, from 0, with all images of a patient in the same one.

    Patients are stratified as in `split_by_patient`, and the folds differ by at most one patient.
    """
    strata = images.groupby("patient")["label"].max()
    dealt = strata.iloc[np.random.default_rng(seed).permutation(len(strata))].sort_values(kind="stable")
    return images["patient"].map(pd.Series(np.arange(len(dealt)) % folds, dealt.index)).rename("fold")


def _check_patients_apart(images: pd.DataFrame) -> None:
    firsts = images.drop_duplicates(["patient", "split"])
    shared = firsts[firsts["patient"].duplicated(keep=False)]
    if len(shared):
        places = shared["split"] + (" (" + shared["image"] + ")" if "image" in shared else "")
        patients = [
            f"{patient} in {where}" for patient, where in places.groupby(shared["patient"]).agg(" and ".join).items()
        ]
        raise InputError(
            f"{len(patients)} patient(s) are in more than one split: {listing(patients, '; ')}. "
            "Give each patient one split in the table, or draw a new split with --split_column none"
        )


def check_both_classes(images: pd.DataFrame, splits: tuple[str, ...] = ("train", "validation", "test")) -> None:
    """Raise unless each of `splits` holds a positive and a negative image."""
    for split in splits:
        labels = images.loc[images["split"] == split, "label"]
        if labels.nunique() < 2:
            raise InputError(
                f"the {split} split needs both classes, but has {int(labels.sum())} positive and "
                f"{int((labels == 0).sum())} negative images (all splits: {int(images['label'].sum())} positive of "
                f"{len(images)} images, {images['patient'].nunique()} patients); check --target, the patient ids and "
                "the table's split, or add patients of the rarer class"
            )
