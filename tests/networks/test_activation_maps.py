import pytest
import torch

from monai_reshape.errors import InputError
from monai_reshape.networks import RadiographClassifier
from monai_reshape.networks.activation_maps import FINER

IMAGES = torch.rand(2, 1, 128, 96, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("backbone", ["resnet18", "test_convnext", "mobilenetv3_small_050", "test_efficientnet"])
def test_maps_come_with_the_networks_own_logits(backbone):
    network = RadiographClassifier(backbone, (128, 96), outputs=3).eval()
    logits, maps = network.saliency(IMAGES)
    torch.testing.assert_close(logits, network(IMAGES), atol=1e-5, rtol=1e-4)
    assert maps.shape == (2, 3, 4 * FINER, 3 * FINER)


def test_a_resnets_map_is_the_head_applied_to_each_cell():
    network = RadiographClassifier("test_resnet", 128).eval()
    features = []
    network.backbone.layer4.register_forward_hook(lambda *call: features.append(call[2]))
    maps = network.saliency(IMAGES).maps
    cells = network.head(features[0].movedim(1, -1))[..., 0]
    # Beyond the last cell's centre, the map keeps that cell's value.
    torch.testing.assert_close(maps[:, 0, -1, -1], cells[:, -1, -1])
    assert cells.min() - 1e-6 <= maps.min() < maps.max() <= cells.max() + 1e-6


@pytest.mark.parametrize("backbone", ["resnet18", "tf_mobilenetv3_small_minimal_100"])
def test_a_spot_is_drawn_where_it_lies(backbone):
    """With even weights the network only blurs, so the map's centre of mass must be the spot's."""
    network = RadiographClassifier(backbone, 64).double().eval()
    network.mean.zero_()
    for name, parameter in network.named_parameters():
        torch.nn.init.constant_(parameter, 0 if name.endswith("bias") else 1 / parameter[0].numel())
    image = torch.zeros(1, 1, 64, 640, dtype=torch.float64)
    image[..., 256:352] = 1
    profile = network.saliency(image).maps.sum((0, 1, 2))
    centre = (profile * (torch.arange(len(profile)) + 0.5)).sum() / profile.sum() * 640 / len(profile)
    assert centre.item() == pytest.approx(304, abs=2)


@pytest.mark.parametrize("backbone", ["test_vit", "test_vit2"])
def test_a_backbone_without_maps_is_refused(backbone):
    with pytest.raises(InputError, match=f"{backbone} has no class activation maps"):
        RadiographClassifier(backbone, (128, 96)).eval().saliency(IMAGES)


def test_a_head_that_does_not_average_is_refused():
    network = RadiographClassifier("test_resnet").eval()
    network.backbone.reset_classifier(0, "max")
    with pytest.raises(InputError, match="does not average"):
        network.saliency(IMAGES)
