import pytest
import torch
import torch.nn.functional as F

from monai_reshape.errors import InputError
from monai_reshape.losses import AUCReshapingLoss, LocalizationLoss
from monai_reshape.networks import Localization

TARGET = torch.tensor([[1.0, 0], [0, 1], [0, 0], [1, 1], [0, 0], [0, 0]])


def outputs(classes=2):
    torch.manual_seed(0)
    return Localization(*torch.randn(3, 6, classes), torch.randn(6, classes, 46, 30), None, None)


def test_without_boosts_it_is_the_published_loss():
    found, beta = outputs(), 1.6e-4
    terms = sum(F.binary_cross_entropy(logits.sigmoid(), TARGET, reduction="sum") for logits in found[:3])
    expected = (terms + beta * found.maps.sigmoid().sum()) / len(TARGET)
    torch.testing.assert_close(LocalizationLoss(boosts=0, sparsity=beta * 46 * 30)(found, TARGET), expected)


def test_only_the_first_fused_score_is_reshaped():
    found = outputs()
    fused = [AUCReshapingLoss(boosts=boost)(found.logits[:, 0], TARGET[:, 0]) for boost in (1, 0)]
    whole = [LocalizationLoss(boosts=boost)(found, TARGET) for boost in (1, 0)]
    assert fused[0] > fused[1]
    torch.testing.assert_close(whole[0] - whole[1], fused[0] - fused[1])


def test_class_weights_reach_all_three_scores():
    found, labels = outputs(classes=1), TARGET[:, 0].long()
    weights = torch.tensor([1.0, 5.0])
    expected = sum(F.cross_entropy(F.pad(logits, (1, 0)), labels, weights) for logits in found[:3])
    torch.testing.assert_close(LocalizationLoss(boosts=0, sparsity=0, class_weights=weights)(found, labels), expected)


def test_wrong_input_is_explained():
    with pytest.raises(InputError, match="a target for each class"):
        LocalizationLoss()(outputs(), TARGET[:, 0])
    with pytest.raises(InputError, match="training mode"):
        LocalizationLoss()(outputs().logits, TARGET)
    with pytest.raises(InputError, match="sparsity"):
        LocalizationLoss(sparsity=-1)
