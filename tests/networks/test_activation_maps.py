import numpy as np
import pytest
import torch
from torch import nn

from monai_reshape.errors import InputError
from monai_reshape.networks import RadiographClassifier
from monai_reshape.networks.activation_maps import CELL_SIZE, SPAN, activation_maps
from monai_reshape.networks.averaging import FlipAveraged

IMAGES = torch.rand(2, 1, 128, 96, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "backbone", ["resnet18", "test_convnext", "mobilenetv3_small_050", "test_efficientnet", "test_vit", "test_vit2"]
)
@pytest.mark.parametrize("frozen", [False, True])
def test_maps_peak_at_the_networks_own_logits(backbone, frozen):
    network = RadiographClassifier(backbone, (128, 96), outputs=3, frozen=frozen).eval()
    network.head.bias.data = torch.tensor([-3.0, 0, 12])
    with torch.no_grad():
        logits, maps = network.saliency(IMAGES)
    torch.testing.assert_close(logits, network(IMAGES), atol=1e-5, rtol=1e-4)
    assert maps.shape == (2, 3, 128 // CELL_SIZE, 96 // CELL_SIZE)
    torch.testing.assert_close(maps.amax((2, 3)), logits)
    torch.testing.assert_close(maps.mean((2, 3)), logits.clamp(max=0) - SPAN, atol=1e-4, rtol=0)
    torch.testing.assert_close(network.saliency(IMAGES[1:]).maps, maps[1:], atol=0.05, rtol=0)
    assert all(parameter.grad is None for parameter in network.parameters())


class TwoSpots(nn.Module):
    """Its logit rises with the upper left quarter's brightness, and falls with the lower right's."""

    def __init__(self):
        super().__init__()
        self.shrink = nn.Sequential(*(nn.AvgPool2d(2) for _ in range(4)))

    def forward(self, images):
        cells = self.shrink(images)
        return cells[:, :, :4, :3].sum((2, 3)) - cells[:, :, 4:, 3:].sum((2, 3))


def peak(maps):
    return (np.array(np.unravel_index(maps.argmax().item(), maps.shape[2:])) + 0.5) * CELL_SIZE


def test_a_map_shows_what_raises_the_log_odds_that_are_asked_for():
    image = torch.zeros(1, 1, 128, 96)
    image[..., 16:32, 16:32] = image[..., 96:112, 64:80] = 1
    image[..., 96:112, 16:32] = 5  # the brightest spot, which the network ignores
    assert peak(activation_maps(TwoSpots(), image).maps) == pytest.approx([24, 24], abs=3)
    assert peak(activation_maps(TwoSpots(), image, torch.neg).maps) == pytest.approx([104, 72], abs=3)


def test_flips_map_the_absence_of_a_finding_as_a_network_with_the_opposite_head_does():
    network = FlipAveraged(RadiographClassifier("test_resnet", (128, 96))).eval()
    absent = network.saliency(IMAGES, torch.neg).maps
    for parameter in network.members[0].head.parameters():
        parameter.data.neg_()
    torch.testing.assert_close(absent, network.saliency(IMAGES).maps)


@pytest.mark.parametrize("backbone", ["resnet18", "tf_mobilenetv3_small_minimal_100"])
def test_a_spot_is_drawn_where_it_lies(backbone):
    """With even weights the network only blurs, so the map's centre of mass must be the spot's."""
    network = RadiographClassifier(backbone, 64).double().eval()
    network.mean.zero_()
    for name, parameter in network.named_parameters():
        torch.nn.init.constant_(parameter, 0 if name.endswith("bias") else 1 / parameter[0].numel())
    image = torch.zeros(1, 1, 64, 640, dtype=torch.float64)
    image[..., 256:352] = 1
    profile = (maps := network.saliency(image).maps).sub(maps.min()).sum((0, 1, 2))
    centre = (profile * (torch.arange(len(profile)) + 0.5)).sum() / profile.sum() * CELL_SIZE
    assert centre.item() == pytest.approx(304, abs=2)


def test_a_network_that_never_shrinks_its_input_is_refused():
    with pytest.raises(InputError, match="no activation maps"):
        activation_maps(nn.Sequential(nn.Flatten(), nn.Linear(128 * 96, 1)), IMAGES)
