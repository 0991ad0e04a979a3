"""Networks that average logits and maps: over an image and its mirror image, or over several networks."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_reshape.errors import InputError
from monai_reshape.networks.activation_maps import Combine, Saliency, unchanged
from monai_reshape.networks.classifier import RadiographClassifier

TTA_CHOICES = ("none", "flip")


class Ensemble(nn.Module):
    """The mean of the logits of `members`, which take the same input. For scoring, in eval mode; not for training.

    Logits are averaged, not probabilities, which lose the order of the highest scores.

    Args:
        members: any modules that return logits of one shape. `saliency` needs each to have that method.
    """

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.localizes = all(getattr(member, "localizes", False) for member in members)
        self.training = members[0].training

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([member(images) for member in self.members]).mean(0)

    def saliency(self, images: Tensor, combine: Combine = unchanged) -> Saliency:
        """Return the mean logits and the mean maps, at the finest of the members' resolutions."""
        return _mean([combined_saliency(member, images, combine) for member in self.members])


class FlipAveraged(Ensemble):
    """The mean of a network's logits for an image and for its left-right mirror image. Maps are mirrored back.

    The image itself goes first, so handlers that record a first pass see what they would see without flips.

    Args:
        network: any module that maps images to logits.

    Example:
        >>> network = FlipAveraged(nn.Sequential(nn.Flatten(), nn.Linear(4, 1)))
        >>> images = torch.rand(3, 1, 2, 2)
        >>> torch.allclose(network(images), network(images.flip(-1)))
        True
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__([network])

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim < 3:
            raise ValueError(f"only images can be mirrored, not features or rows of shape {list(images.shape)}")
        return (self.members[0](images) + self.members[0](images.flip(-1))) / 2

    def saliency(self, images: Tensor, combine: Combine = unchanged) -> Saliency:
        plain, mirrored = (combined_saliency(self.members[0], view, combine) for view in (images, images.flip(-1)))
        return _mean([plain, Saliency(mirrored.logits, mirrored.maps.flip(-1))])


def with_tta(network: nn.Module, tta: str | None) -> nn.Module:
    """Return `network` as it scores under a test-time augmentation: ``none`` or ``flip``. The weights are shared."""
    if tta not in (None, *TTA_CHOICES):
        raise InputError(f"tta must be one of {', '.join(TTA_CHOICES)}; got {tta!r}")
    return FlipAveraged(network) if tta == "flip" else network


def base_networks(network: nn.Module) -> list[nn.Module]:
    """Return the networks that `network` averages, in order; or itself, if it averages none."""
    if not isinstance(network, Ensemble):
        return [network]
    return [base for member in network.members for base in base_networks(member)]


def combined_saliency(network: Any, images: Tensor, combine: Combine) -> Saliency:
    """Return the logits of any network that has a method ``saliency``, and the maps that `combine` asks for."""
    if isinstance(network, Ensemble | RadiographClassifier):  # their maps are not linear in the outputs
        return network.saliency(images, combine)
    if not hasattr(network, "saliency"):
        raise InputError(f"{type(network).__name__} has no method `saliency`, so it gives no maps")
    logits, maps = network.saliency(images)
    return Saliency(logits, combine(maps))


def _mean(found: Sequence[Saliency]) -> Saliency:
    shape = max((each.maps.shape[2:] for each in found), key=lambda sides: sides[0] * sides[1])
    maps = [m if m.shape[2:] == shape else F.interpolate(m, shape, mode="bilinear") for _, m in found]
    return Saliency(torch.stack([each.logits for each in found]).mean(0), torch.stack(maps).mean(0))
