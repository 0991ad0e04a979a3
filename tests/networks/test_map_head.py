import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression

from monai_reshape.errors import InputError
from monai_reshape.losses import OutlineLoss, pointing_loss
from monai_reshape.networks import LocalizingClassifier, RadiographClassifier, Saliency, load_pretrained, map_fitting
from monai_reshape.networks.cells import place_stages
from monai_reshape.networks.grid import last_stages, stage_maps
from monai_reshape.networks.map_head import KNOTS
from monai_reshape.transforms import RandAugmentBatch


@pytest.mark.parametrize("name", ["resnet18", "test_convnext"])
def test_a_cell_is_drawn_at_the_centre_of_the_pixels_that_move_it(name):
    backbone, shape = RadiographClassifier(name).backbone.eval(), (192, 160)
    for layer in backbone.modules():
        if isinstance(layer, torch.nn.Conv2d):  # symmetric, so that only the strides and paddings can shift a field
            layer.weight.data = layer.weight.data.abs().mean((2, 3), keepdim=True).expand_as(layer.weight).clone()
    stages = list(last_stages(backbone))[:1]
    images = torch.rand(2, 3, *shape, generator=torch.Generator().manual_seed(0)).requires_grad_()
    (stage,), (place,) = stage_maps(backbone, images, stages), place_stages(backbone, stages, (3, *shape))
    rows, columns = place.onto(stage, shape, (24, 20))
    (rows @ stage @ columns.T)[:, :, 11, 9].sum().backward()
    field = images.grad.abs().sum((0, 1)).numpy()
    centre = [np.average(axis + 0.5, weights=field) for axis in np.indices(shape)]
    assert centre == pytest.approx([11.5 * 8, 9.5 * 8], abs=1)


def test_maps_and_attention_are_those_of_the_cells():
    torch.manual_seed(0)
    network = RadiographClassifier("test_resnet", (48, 40), 2, map_head=True).eval()
    head, stages = network.map_head, network.stage_features(torch.rand(1, 1, 48, 40))
    torch.nn.init.normal_(head.weight)
    cells, maps = head.cells(stages, (48, 40), torch.arange(30)), head(stages, (48, 40))
    torch.testing.assert_close(maps[0].flatten(1).T, F.linear(cells, head.weight, head.bias))
    only_one = torch.zeros_like(maps)
    only_one[..., 2, 3] = 100
    torch.testing.assert_close(head.attend(stages, (48, 40), only_one)[0, 1], cells[13, : -(KNOTS**2)])


def test_without_outlines_the_cells_regression_is_scikit_learns():
    random = torch.Generator().manual_seed(0)
    positive, negative = (torch.randn(count, 40, generator=random) + shift for count, shift in [(50, 0.3), (200, -0.2)])
    weight = map_fitting._fit([positive], [], [negative]).numpy()
    cells = torch.cat([positive, negative]).numpy()
    variance = cells.var(0, ddof=1)
    scale = np.repeat([1, 3], [4, 36]) / np.sqrt(variance + 0.01 * variance.mean())
    peer = LogisticRegression(C=1 / (2 * map_fitting.PENALTY), tol=1e-8)
    peer.fit(cells * scale, np.arange(250) < 50, np.repeat([1 / 50, 1 / 200], [50, 200]))
    np.testing.assert_allclose(weight, peer.coef_[0] * scale, atol=2e-3)


def test_outlines_teach_what_differs_within_an_image_over_what_marks_the_ill():
    random = torch.Generator().manual_seed(0)
    inside, around, normal = (torch.randn(100, 16, 40, generator=random) for _ in range(3))
    inside[..., :2] += 2
    around[..., 1] += 2  # the second feature is raised all over a positive image
    taught, untaught = (map_fitting._fit(list(inside), list(rest), list(normal)).numpy() for rest in (around, []))
    assert taught[0] > 2 * taught[1] and untaught[0] == pytest.approx(untaught[1], rel=0.15)


def test_positives_without_an_outline_count_only_for_a_finding_that_has_none():
    labels, outlined = np.array([[1, 1], [1, 0], [0, -1]]), np.array([[True, False], [False, False], [False, False]])
    assert map_fitting.choose_examples(labels, outlined).tolist() == [[1, 1], [-1, 0], [0, -1]]
    assert map_fitting.choose_examples(np.array([[1], [-1]]), np.ones((2, 1), bool)).tolist() == [[1], [-1]]


def test_the_pointing_loss_is_a_divergence_and_skips_what_has_no_outline():
    maps, masks = torch.randn(2, 1, 2, 3, requires_grad=True), torch.zeros(2, 1, 4, 6)
    masks[0, 0, :2, :3] = 1
    expected = entropy([2, 1, 0, 0, 0, 0], softmax(maps[0].detach().flatten().numpy()))
    assert pointing_loss(maps, masks)[:, 0].tolist() == pytest.approx([expected, 0], abs=1e-6)
    OutlineLoss(lambda logits, _: logits.sum())(
        Saliency(torch.zeros(2, 1), maps), (torch.tensor([1, -1]), masks)
    ).backward()
    assert maps.grad[0].any() and not maps.grad[1].any()


@pytest.mark.parametrize("amounts", [{}, {"degrees": 30, "zoom": 0.2, "shift": 0.1, "erase": 1}])
def test_masks_of_another_size_follow_their_images(amounts):
    images = torch.zeros(16, 1, 96, 64)
    images[..., 16:56, 8:32] = 1
    augment = RandAugmentBatch(flip=0.5, intensity=0, **amounts)
    moved, masks = augment.set_random_state(0).with_masks(images, F.avg_pool2d(images, (4, 2)))
    assert (F.avg_pool2d(moved, (4, 2)) - masks).abs().sum((1, 2, 3)).max() < 0.08 * 120
    assert (moved - images).abs().sum() > 0.3 * images.sum()
    assert torch.equal(moved, augment.set_random_state(0)(images))


def test_weights_fill_the_global_backbone_and_a_whole_network_keeps_its_own(tmp_path):
    def network():
        return LocalizingClassifier("test_resnet", cell_size=16, patch_size=32, patches=1, global_network="backbone")

    def stem(part):
        return next(part.parameters())

    source = network()
    torch.save(source.backbone.state_dict(), tmp_path / "backbone.pt")
    torch.save(source.state_dict(), tmp_path / "whole.pt")
    for name, expected in [("backbone", source.backbone), ("whole", source.global_network.encoder)]:
        filled = load_pretrained(network(), tmp_path / f"{name}.pt")
        assert torch.equal(stem(filled.global_network.encoder), stem(expected))
    assert filled.localize(torch.rand(2, 1, 100, 64)).maps.shape == (2, 2, 7, 4)
    with pytest.raises(InputError, match="one size only"):
        LocalizingClassifier("test_vit", patch_size=32, global_network="backbone")
