import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor
from torch._subclasses import FakeTensorMode
from torch.nn.parallel import DistributedDataParallel

from monai_reshape.errors import InputError
from monai_reshape.losses import LocalizationLoss
from monai_reshape.networks import LocalizingClassifier, RadiographClassifier, load_pretrained
from monai_reshape.networks.global_network import GlobalNetwork
from monai_reshape.networks.patches import greedy_windows, retrieve_patches, top_share_logit
from tests.ranks import run_on_ranks

TARGETS = torch.tensor([[1, 0], [0, 1]])


def small(**options):
    torch.manual_seed(0)
    return LocalizingClassifier(
        **{"backbone": "test_resnet", "cell_size": 16, "patch_size": 32, "patches": 3} | options
    )


def noise(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def windows_by_hand(maps, window, count):
    left = sum((one - one.min()) / (one.max() - one.min()) for one in maps)
    places = [(r, c) for r in range(left.shape[0] - window[0] + 1) for c in range(left.shape[1] - window[1] + 1)]
    for _ in range(count):
        row, column = max(places, key=lambda at: left[at[0] : at[0] + window[0], at[1] : at[1] + window[1]].sum())
        left[row : row + window[0], column : column + window[1]] = 0
        yield [row, column]


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4), st.integers(1, 6))
def test_windows_are_those_of_a_search_by_hand(seed, rows, columns, count):
    maps = noise(3, 2, 13, 11, seed=seed).double()
    expected = [list(windows_by_hand(image.numpy(), (rows, columns), count)) for image in maps]
    assert greedy_windows(maps, (rows, columns), count).tolist() == expected


def test_a_constant_map_gives_windows_side_by_side():
    assert greedy_windows(torch.full((1, 2, 4, 4), 0.3), (2, 2), 4).tolist() == [[[0, 0], [0, 2], [2, 0], [2, 2]]]


def test_each_image_gets_the_patch_around_its_own_peak():
    images, maps = noise(2, 1, 80, 120), torch.zeros(2, 1, 8, 12)
    maps[0, 0, 2:5, 6:9], maps[1, 0, 7, 11] = 1, 1
    patches, corners = retrieve_patches(images, maps, 32, 1)
    assert corners.tolist() == [[[19, 59]], [[48, 88]]]
    assert torch.equal(patches[:, 0], torch.stack([images[0, 0, 19:51, 59:91], images[1, 0, 48:, 88:]]))


@pytest.mark.parametrize(("share", "cells"), [(1e-9, 1), (0.1, 6), (1, 60)])
def test_top_share_is_the_mean_of_the_highest_probabilities(share, cells):
    maps = noise(2, 2, 6, 10) * 8 - 4
    expected = np.sort(maps.sigmoid().flatten(2))[..., -cells:].mean(2)
    np.testing.assert_allclose(top_share_logit(maps, share).sigmoid(), expected, rtol=1e-5)


def test_a_saturated_map_keeps_its_score_and_gradient():
    maps = torch.full((1, 1, 2, 2), -200.0, requires_grad=True)
    score = top_share_logit(maps, 1)
    score.backward()
    assert (score.item(), maps.grad.sum().item()) == pytest.approx((-200, 1), rel=1e-4)


def test_the_published_sizes_with_no_read_of_any_value():
    network, loss = LocalizingClassifier(), LocalizationLoss()
    # Fake tensors have no values, so anything that would wait for a GPU raises.
    with FakeTensorMode(allow_non_fake_inputs=True):
        found = network(torch.empty(4, 1, 2944, 1920))
        loss(found, torch.empty(4, 2)).backward()
    assert [tuple(part.shape) for part in found] == [(4, 2), (4, 2), (4, 2), (4, 2, 46, 30), (4, 6, 2), (4, 6)]


@pytest.mark.parametrize(("shape", "cells"), [((97, 50), (7, 4)), ((20, 200), (2, 13)), ((5, 5), (1, 1))])
def test_any_size_and_a_blank_image(shape, cells):
    images = torch.cat([noise(1, 1, *shape), torch.zeros(1, 1, *shape)])
    found = small().eval().localize(MetaTensor(images))
    assert found.maps.shape == (2, 2, *cells)
    assert all(type(part) is torch.Tensor and part.isfinite().all() for part in found)


def test_a_score_depends_on_its_own_image_and_not_on_brightness():
    network, images = small().eval(), noise(3, 1, 96, 64)
    torch.testing.assert_close(network(images)[1:2], network(images[1:2] * 0.5 + 0.2), atol=1e-4, rtol=1e-4)
    assert torch.equal(network(images), network.saliency(images).logits[:, :1])


@pytest.mark.parametrize("cell_size", [8, 16, 64])
def test_a_cell_looks_at_its_own_middle(cell_size):
    network = GlobalNetwork(cell_size).double().eval()
    for name, parameter in network.named_parameters():
        if "norm" not in name:
            torch.nn.init.constant_(parameter, 1 / parameter[0].numel())
    images = (1 + 1e-6 * noise(1, 1, 64, 17 * cell_size).double()).requires_grad_()
    network(images)[0, :, 0, 8].sum().backward()
    weights = images.grad.sum((0, 1, 2))
    centre = (weights * (torch.arange(len(weights)) + 0.5)).sum() / weights.sum()
    assert centre.item() == pytest.approx(8.5 * cell_size, abs=3)


def test_mixed_precision_leaves_the_scores_in_float32():
    network = small()
    with torch.autocast("cpu", torch.bfloat16):
        found = network(noise(2, 1, 96, 64))
        loss = LocalizationLoss()(found, TARGETS)
    loss.backward()
    assert {part.dtype for part in found} == {torch.float32, torch.int64}
    assert not torch.equal(found.maps, found.maps.bfloat16().float())
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def two_steps(rank):
    network, loss = DistributedDataParallel(small()), LocalizationLoss()
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    for step in range(2):
        optimizer.zero_grad()
        loss(network(noise(2, 1, 96, 64, seed=2 * rank + step)), TARGETS).backward()
        optimizer.step()
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()]).numpy()


def test_ranks_stay_alike():
    first, second = run_on_ranks(two_steps)
    assert np.array_equal(first, second)
    assert not np.array_equal(first, torch.cat([parameter.detach().flatten() for parameter in small().parameters()]))


def test_weights_come_from_a_classifier_or_with_the_global_network(tmp_path):
    classifier, source = RadiographClassifier("test_resnet"), small(classes=1)
    source.global_network.stem.weight.data.fill_(3)
    torch.save(classifier.state_dict(), tmp_path / "classifier.pt")
    torch.save(source.state_dict(), tmp_path / "localizer.pt")
    filled = load_pretrained(small(), tmp_path / "classifier.pt")
    torch.testing.assert_close(filled.backbone.state_dict(), classifier.backbone.state_dict())
    assert (load_pretrained(small(), tmp_path / "localizer.pt").global_network.stem.weight == 3).all()
    with pytest.raises(InputError, match="another shape of global_network"):
        load_pretrained(small(cell_size=32), tmp_path / "localizer.pt")


@pytest.mark.parametrize("option", [{"top_share": 2}, {"cell_size": 48}, {"patches": 0}, {"patch_size": 8}])
def test_wrong_options_are_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        small(**option)
