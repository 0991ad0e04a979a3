"""Splitting a cohort, so that no patient and no copy of an image is on both sides."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from monai_reshape import ranks, stats
from monai_reshape.cohorts.cohort import NO_FOLD, Cohort
from monai_reshape.cohorts.identities import join_patients
from monai_reshape.data.splits import fold_by_patient, split_by_patient
from monai_reshape.errors import InputError, count, listing
from monai_reshape.options import Options
from monai_reshape.reports.formatting import target
from monai_reshape.tables.leaks import repeats_are_chance

SPLITS_BY_USE = ["train", "validation", "calibration", "test"]  # from the most used to the least
FOLDS = 5
# With this many false alarms expected among its patients, the exact rule spends about three quarters of those allowed.
AMPLE_FALSE_ALARMS = 50


def split_cohort(manifest: Cohort, options: Options, inputs: Any = None) -> Cohort:
    """Return the cases of `manifest` in their splits and, with cross-fitting, their folds.

    Args:
        manifest: labelled cases. A split that they have is kept, and the others are drawn from its training patients.
        options: of training.
        inputs: the `ImageCache` of images; the rows of a table bring their own.
    """
    cohort = replace(manifest, images=manifest.images.copy(), excluded=dict(manifest.excluded))
    cohort.inputs = manifest.inputs if inputs is None else inputs
    join_copies(cohort)
    draw_splits(cohort, options)
    show_splits(cohort)
    if cohort.noun == "row":
        note_too_few_negatives(cohort, options)
    return cohort


def join_copies(cohort: Cohort) -> None:
    """Count patients who share an identical image or row as one. Across a table's own split, keep one side's copy."""
    copies = pd.Series(pd.factorize(np.array(cohort.inputs.fingerprints, dtype=object))[0])
    if copies.is_unique:
        return
    if cohort.noun == "row" and repeats_are_chance(cohort.inputs.values):
        cohort.repeats_are_chance = True
        cohort.note("The features have so few values that identical rows count as different cases, not as copies.")
        return
    if "split" in cohort.images:
        use = cohort.images["split"].map(SPLITS_BY_USE.index)
        kept = (use == use.groupby(copies).transform("max")).to_numpy()
        if dropped := cohort.images.loc[~kept, "image"].tolist():
            cohort.note(
                f"Left out, since the table's own split holds out an identical copy of each: "
                f"{count(len(dropped), cohort.noun)} ({listing(dropped)})."
            )
        cohort.keep(kept, "copy of a held-out case")
        copies = copies[kept].reset_index(drop=True)
    # Only the patients who have a copy are joined: a table may have a million others.
    patients = cohort.images["patient"]
    involved = patients.isin(patients[copies.duplicated(keep=False)])
    joined = join_patients(patients[involved], copies[involved])
    if merged := patients[involved].nunique() - joined.nunique():
        who = "patient" if cohort.patients_known else cohort.noun
        cohort.note(f"Identical {cohort.noun}s stay in one split: {count(merged, who)} each count as another one.")
        cohort.images.loc[involved, "patient"] = joined


def draw_splits(cohort: Cohort, options: Options) -> None:
    """Fill in ``split`` and, with cross-fitting, ``fold``; raise if a split could not do its job."""
    rows, task = cohort.images, cohort.task
    folds = cross_fit_folds(cohort, options)
    fractions = {name: getattr(options, f"{name}_fraction") for name in SPLITS_BY_USE[1:]}
    if folds:
        fractions = {"test": fractions["test"]}
    elif zero := [
        name for name in ("validation", "test") if not fractions[name] and name not in set(rows.get("split", ()))
    ]:
        mend = ", unless --cross_fit gives a number of folds" * ("cross_fit" in options.model_fields_set)
        raise InputError(f"--{zero[0]}_fraction must lie between 0 and 1{mend}")
    rows["split"] = task.draw_splits(rows, _drawer(cohort, fractions, options))
    if unused := int((rows["split"] == "").sum()):
        cohort.note(f"{unused:,} abnormal images outside the table's test split are not used.")
        cohort.keep(rows["split"] != "", "abnormal, outside the test split")
    if folds:
        training = cohort.images[cohort.within("train")]
        drawn = fold_by_patient(training.assign(label=task.strata(training)), folds, options.split_seed or 0)
        cohort.images["fold"] = drawn.reindex(cohort.images.index, fill_value=NO_FOLD)
    for part in [cohort.fold(number) for number in range(folds)] or [cohort]:
        task.check_splits(part.cases, ("train", "validation", *["test"] * bool(not folds or part.within("test").any())))
        if (size := part.within("validation").sum()) < ranks.world_size():
            raise InputError(
                f"{size} validation {part.noun}s are too few for {ranks.world_size()} processes; start fewer"
            )


def _drawer(cohort: Cohort, fractions: dict[str, float], options: Options) -> Callable[[pd.DataFrame], pd.Series]:
    seed, folds = options.split_seed or 0, options.folds
    if options.fold >= (folds or 1):
        raise InputError(f"--fold counts from 0, and must be below --folds ({folds}); got {options.fold}")
    if folds and cohort.own_split:
        raise InputError("--folds would replace the table's own split; to allow that, add --split_column none")

    def draw(rows: pd.DataFrame) -> pd.Series:
        rows = rows.assign(label=cohort.task.strata(rows))
        if not folds:
            return split_by_patient(rows, fractions, seed)
        tested = fold_by_patient(rows, folds, seed) == options.fold
        # The fractions stay shares of all patients, and each fold draws other validation patients.
        shares = {name: share * folds / (folds - 1) for name, share in fractions.items()} | {"test": 0}
        return split_by_patient(rows.assign(split=np.where(tested, "test", "train")), shares, seed + options.fold + 1)

    return draw


def cross_fit_folds(cohort: Cohort, options: Options) -> int:
    """Return the number of folds to train, or 0 for one split."""
    held_out = {"validation", "calibration"} & set(cohort.images.get("split", ()))
    if isinstance(options.cross_fit, int) and held_out:
        raise InputError(
            f"--cross_fit would replace the table's own {held_out.pop()} split; name those patients train in the "
            "table, or add --split_column none"
        )
    if options.cross_fit != "auto" or held_out or options.folds:
        return options.cross_fit if isinstance(options.cross_fit, int) else 0
    tested = cohort.own_split and cohort.within("test").any()
    rows = cohort.cases[cohort.within("train")] if cohort.own_split else cohort.cases
    labels = [rows[column] for column in cohort.task.label_columns]
    available = 1 if tested else 1 - options.test_fraction
    aims = [(0, options.specificity), *([(1, options.sensitivity)] if options.sensitivity else [])]
    if max(rows.loc[column == 1, "patient"].nunique() for column in labels) * available < 2 * FOLDS:
        return 0  # some fold could lack a positive
    helps = not options.test_fraction and not tested
    for label, aim in aims:
        patients = int(np.median([rows.loc[column == label, "patient"].nunique() for column in labels]))
        single, pooled = round(patients * options.calibration_fraction), round(patients * available)
        if single * (1 - aim) < AMPLE_FALSE_ALARMS and pooled >= stats.negatives_needed(aim, options.confidence):
            helps = True
            cohort.note(
                f"One split would set the threshold on about {single:,} {('negative', 'positive')[label]} patients, so "
                f"{FOLDS} folds are trained, and about {pooled:,} set it. "
                "Its promise is approximate; --cross_fit none keeps the exact rule."
            )
    return FOLDS if helps else 0


def show_splits(cohort: Cohort) -> None:
    """Print each split's size."""
    for split, rows in sorted(cohort.images.groupby("split"), key=lambda item: -len(item[1])):
        patients = f" of {count(rows['patient'].nunique(), 'patient')}" * cohort.patients_known
        positives = (rows[cohort.task.label_columns] == 1).any(axis=1).sum()
        folds = f", in {cohort.folds} folds" * bool(cohort.folds and split == "train")
        ranks.say(f"{split:>12}: {count(len(rows), cohort.noun)}{patients}, {positives:,} positive{folds}")


def note_too_few_negatives(cohort: Cohort, options: Options) -> None:
    """Name the specificities that the test split cannot show, even with no false alarm."""
    test = cohort.images[cohort.judged]
    negatives = max(test.loc[test[column] == 0, "patient"].nunique() for column in cohort.task.label_columns)
    for specificity in sorted({*options.reported_specificities, options.specificity}):
        if negatives < (needed := stats.negatives_needed(specificity, options.confidence)):
            cohort.note(
                f"Too few negatives for {target(specificity)} specificity: the test split has {negatives:,}, and "
                f"showing it takes {needed:,}. The sensitivity given there rests on the few highest negative scores."
            )
