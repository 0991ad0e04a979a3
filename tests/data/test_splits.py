import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_reshape.data import split_by_patient
from monai_reshape.data.splits import check_both_classes
from monai_reshape.errors import InputError


def cohort(patients=200):
    patient = np.repeat(np.arange(patients), 1 + np.arange(patients) % 3)
    images = pd.DataFrame({"patient": patient.astype(str), "label": (patient % 10 == 0).astype(int)})
    return images.assign(image=[f"{row}.dcm" for row in images.index])


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 1)), min_size=1, max_size=80), st.integers(0, 9))
def test_a_patient_has_one_split_whatever_the_row_order(rows, seed):
    images = pd.DataFrame(rows, columns=["patient", "label"])
    splits = split_by_patient(images, seed=seed)
    assert (splits.groupby(images["patient"]).nunique() == 1).all()
    assert split_by_patient(images[::-1], seed=seed).sort_index().equals(splits)


def test_each_class_is_divided_by_the_fractions_and_the_seed_matters():
    images = cohort()
    counts = images.groupby(["label", split_by_patient(images)])["patient"].nunique()
    assert counts[1].to_dict() == {"train": 12, "validation": 2, "calibration": 2, "test": 4}
    assert counts[0].to_dict() == {"train": 108, "validation": 18, "calibration": 18, "test": 36}
    assert not split_by_patient(images, seed=1).equals(split_by_patient(images))


def test_given_splits_are_kept_and_the_others_come_from_training():
    images = cohort()
    images["split"] = np.where(images["patient"].astype(int) < 50, "test", "train")
    splits = split_by_patient(images)
    assert (splits == "test").equals(images["split"] == "test")
    assert set(splits) == {"train", "validation", "calibration", "test"}


def test_a_patient_on_both_sides_is_named():
    images = cohort().assign(split="train")
    images.loc[2, "split"] = "test"
    with pytest.raises(InputError, match=r"1 in train \(1.dcm\) and test \(2.dcm\)"):
        split_by_patient(images)


def test_a_split_with_one_class_is_named():
    images = cohort(20)
    with pytest.raises(InputError, match="the train split needs both classes"):
        check_both_classes(images.assign(split=split_by_patient(images)))
