import copy

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor
from sklearn.linear_model import Ridge
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from monai_reshape.errors import InputError
from monai_reshape.networks import RadiographClassifier
from monai_reshape.response import FineTuning, ImageResponse, NoFeaturesError, response_scores
from monai_reshape.response.label_response import DAMPINGS, LeaveOneOut
from monai_reshape.stats import roc_auc

METHODS = pytest.mark.parametrize("method", ["default", FineTuning(steps=2)], ids=["default", "paper"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def dense(outputs=2):
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(), nn.Linear(16, outputs))


def stepped(reference, sample, damping):
    """Take the preconditioned step on a read-out with a bias, and sum the squared change over the reference."""
    rows = np.c_[reference, np.ones(len(reference))]
    rows = np.r_[rows, np.sqrt(damping) * np.eye(rows.shape[1])[:-1]]  # damping is a row for each feature
    step = np.linalg.solve(rows.T @ rows, np.r_[sample, 1])
    return np.square(rows @ step).sum()


@given(st.integers(4, 12), st.integers(1, 20), st.integers(0, 99))
def test_the_image_response_is_that_of_a_literal_step(count, width, seed):
    reference, sample = np.split(np.random.default_rng(seed).normal(3, 2, (count + 1, width)), [count])
    damping = count * reference.var(0).mean()
    left_out = np.array([stepped(np.delete(reference, row, 0), reference[row], damping) for row in range(count)])
    median = np.sort(left_out)[(count - 1) // 2]
    scorer, own = ImageResponse.fit({"layer": torch.tensor(reference)})
    np.testing.assert_allclose(own, -left_out / median, rtol=1e-6)
    np.testing.assert_allclose(
        scorer({"layer": torch.tensor(sample)}), -stepped(reference, sample[0], damping) / median, rtol=1e-6
    )


@pytest.mark.parametrize("width", [3, 30])
def test_leave_one_out_equals_refitting(width):
    values = torch.randn(12, width, dtype=torch.float64)
    targets, unit = (values[:, :2] > 0).double(), values.var(0, correction=0).mean().item() * 12

    def refitted(damping):
        fits = [
            Ridge(damping * unit).fit(np.delete(values.numpy(), i, 0), np.delete(targets.numpy(), i, 0))
            for i in range(12)
        ]
        return np.concatenate([fit.predict(row[None]) for fit, row in zip(fits, values, strict=True)])

    best = min(map(refitted, DAMPINGS), key=lambda predicted: np.square(predicted - targets.numpy()).sum())
    np.testing.assert_allclose(LeaveOneOut(values).predict(targets), best, atol=1e-8)


@pytest.mark.parametrize("backbone", ["wrn_10_1", "test_vit", "test_convnext"])
def test_turned_and_inverted_images_score_lowest(backbone):
    layout = torch.linspace(0.1, 0.6, 32)[:, None].expand(32, 32)
    reference, samples = (layout + 0.2 * torch.rand(count, 1, 32, 32) for count in (60, 12))
    samples[0], samples[1] = samples[0].flip(1), 1 - samples[1]
    scores = response_scores(RadiographClassifier(backbone, 32), samples, reference)
    assert scores[:2].max() < 3 * scores[2:].min()
    assert scores[2:].median() == pytest.approx(-1, abs=0.3)


def test_a_second_domain_does_not_vouch_for_itself():
    images = torch.randn(500, 8)
    images[:100] = 0.3 * images[:100] + 2.5
    assert roc_auc(-response_scores(dense(), images, images), np.arange(500) < 100) > 0.97


@pytest.mark.parametrize("outputs", [1, 2, 3])
def test_wrong_labels_score_lowest(outputs):
    labels, wrong = torch.arange(300) % max(outputs, 2), torch.arange(300) < 60
    images = torch.randn(300, 8) + 4 * torch.eye(8)[labels]
    scores = response_scores(dense(outputs), images, images, pd.Series((labels + wrong) % max(outputs, 2)))
    assert roc_auc(-scores, wrong) > 0.98
    assert scores.max() <= 0


def test_one_label_is_judged_by_what_the_network_says_of_the_reference():
    network, reference = nn.Linear(8, 1), torch.randn(200, 8)
    network.weight.data = 5 * torch.eye(8)[:1]
    right, wrong = (response_scores(network, 2 * torch.eye(8)[:1], reference, [label]) for label in (1, 0))
    assert wrong < -0.5 and right > -0.05


@pytest.mark.parametrize("labelled", [False, True])
def test_every_form_of_input_gives_the_same_scores(labelled):
    network, images = dense(), torch.randn(40, 8)
    labels = images[:, 0] > 0 if labelled else None
    expected = response_scores(network, images, images, labels)
    dataset = TensorDataset(images, torch.zeros(40))
    for samples, reference in [
        (images.double().numpy(), MetaTensor(images)),
        (DataLoader(dataset, 7), DataLoader([{"image": image} for image in images], 9, shuffle=True)),
        (dataset, torch.cat([images, images[:5]])),
    ]:
        torch.testing.assert_close(response_scores(network, samples, reference, labels), expected, atol=1e-4, rtol=1e-4)


@METHODS
def test_the_network_and_the_random_state_are_left_alone(method):
    network, samples = dense(), torch.randn(6, 8)
    network.insert(0, nn.ReLU(inplace=True))
    network[4].eval()
    network[1].weight.requires_grad_(False)
    before, given, state = copy.deepcopy(network), samples.clone(), torch.get_rng_state()
    response_scores(network, samples, DataLoader(samples * 2, 2, shuffle=True), method=method)
    assert torch.equal(torch.get_rng_state(), state) and torch.equal(samples, given)
    torch.testing.assert_close(network.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert [(m.training, len(m._forward_hooks)) for m in network.modules()] == [
        (m.training, 0) for m in before.modules()
    ]
    assert [(p.requires_grad, p.grad) for p in network.parameters()] == [
        (p.requires_grad, None) for p in before.parameters()
    ]


@METHODS
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0, 1]}, "2 labels and 5 samples"),
        ({"labels": [0] * 6}, "6 labels and 5 samples"),
        ({"labels": [0, 1, 2, 0, 1]}, "from 0 to 1 for this network, got 2"),
        ({"labels": list("abcde")}, "must be numbers"),
        ({"labels": torch.zeros(5, 3)}, "2 outputs, but each sample has 3 labels"),
        ({"samples": DataLoader(torch.rand(5, 8), shuffle=True)}, "shuffle=False"),
        ({"samples": torch.rand(5, 8).index_fill(0, torch.tensor(3), torch.nan)}, "image 3 of the samples"),
        ({"reference": torch.empty(0, 8)}, "no image in the reference"),
        ({"network": nn.ReLU()}, "no parameters"),
        ({"method": "papr"}, "'default', 'paper'"),
    ],
)
def test_wrong_input(method, change, message):
    arguments = {"network": dense(), "samples": torch.rand(5, 8), "reference": torch.rand(9, 8), "method": method}
    with pytest.raises(InputError, match=message):
        response_scores(**arguments | change)


def test_a_network_without_readable_layers():
    with pytest.raises(NoFeaturesError, match="no convolutional or dense layer"):
        response_scores(nn.LayerNorm(8), torch.rand(5, 8), torch.rand(9, 8))


def test_the_wide_residual_network_has_the_papers_last_map():
    assert timm.create_model("wrn_10_4").forward_features(torch.rand(2, 3, 32, 32)).shape == (2, 256, 4, 4)
