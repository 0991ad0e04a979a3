import pytest
import torch
from torch import nn

from monai_reshape.errors import InputError
from monai_reshape.networks.activation_maps import Saliency
from monai_reshape.networks.averaging import Ensemble, base_networks, with_tta


class Brightness(nn.Module):
    """Its map is the image at a coarser grid, and its logit the top left pixel."""

    def __init__(self, cell=1):
        super().__init__()
        self.pool = nn.AvgPool2d(cell)

    def forward(self, images):
        return images[:, :, 0, 0]

    def saliency(self, images):
        return Saliency(self(images), self.pool(images))


def test_flips_average_the_logits_and_leave_a_spot_where_it_is():
    images = torch.rand(3, 1, 4, 6)
    network = with_tta(Brightness(), "flip")
    logits, maps = network.saliency(images)
    torch.testing.assert_close(logits, (images[:, :, 0, 0] + images[:, :, 0, -1]) / 2)
    torch.testing.assert_close(network(images), logits)
    torch.testing.assert_close(maps, images)


def test_an_ensemble_joins_maps_of_different_resolutions():
    images = torch.zeros(1, 1, 8, 12)
    images[..., 2, 9] = 1
    fine, coarse = Brightness(), Brightness(2)
    network = Ensemble([with_tta(coarse, "flip"), fine])
    assert network.saliency(images).maps.argmax() == images.argmax()
    assert base_networks(network) == [coarse, fine]


def test_an_unknown_augmentation_is_refused():
    with pytest.raises(InputError, match="none, flip"):
        with_tta(Brightness(), "rotate")
