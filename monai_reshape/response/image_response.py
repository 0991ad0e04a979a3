"""The default response without labels: how far one preconditioned step on an image moves the reference."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import torch
from torch import Tensor

from monai_reshape.errors import InputError
from monai_reshape.response.features import Features, rows_of

MIN_REFERENCE = 4
TRUSTED_SHARE = 0.75
TRIMMING_ROUNDS = 3


@dataclass(frozen=True)
class ImageResponse:
    """Scores images against a reference, of which it keeps means and second moments only.

    Take a linear read-out of a layer's centred inputs f, and let S be their scatter matrix over the n reference images
    plus its mean eigenvalue on the diagonal. A unit step on one image, preconditioned by S, changes the read-out of
    the reference by a sum of squares of ``1/n + f' S⁻¹ f``, the image's leverage. The score is minus the mean over
    the layers of the leverage, each divided by its median in the reference: about -1 is typical.

    Attributes:
        layers: {layer: its ``mean``, ``whitening`` (a root of S⁻¹), ``count`` (n) and ``median``}, all tensors.
    """

    layers: Mapping[str, Mapping[str, Tensor]]

    @classmethod
    def fit(cls, reference: Features, suspects: Tensor | None = None) -> tuple["ImageResponse", Tensor]:
        """Return the scorer, and each reference image's score as if that image had been left out.

        Args:
            reference: the features of the reference images.
            suspects: a mask of those that may be foreign themselves. The most unusual quarter of these is set aside,
                in a few rounds, since the images of a second domain would otherwise vouch for one another.
        """
        count = len(next(iter(reference.values())))
        if count < MIN_REFERENCE:
            raise InputError(f"the reference needs at least {MIN_REFERENCE} different images, got {count}")
        rows = torch.arange(0) if suspects is None else suspects.nonzero()[:, 0]
        trusted, spared = torch.ones(count, dtype=torch.bool), ceil(TRUSTED_SHARE * len(rows))
        for _ in range(TRIMMING_ROUNDS if spared < len(rows) else 0):
            scores = cls._fit(reference, trusted)[1]
            trusted[rows] = False
            trusted[rows[scores[rows].argsort(descending=True, stable=True)[:spared]]] = True
        return cls._fit(reference, trusted)

    @classmethod
    def _fit(cls, reference: Features, trusted: Tensor) -> tuple["ImageResponse", Tensor]:
        layers, relative = {}, []
        for layer, values in rows_of(reference, trusted).items():
            mean = values.mean(0)
            centred = values - mean
            scatter = (centred.T @ centred).double()
            if not scatter.isfinite().all():
                raise InputError(f"the inputs of layer {layer!r} are not finite; has training diverged?")
            identity = torch.eye(len(scatter)).to(scatter)
            root = torch.linalg.cholesky(scatter + (scatter.diagonal().mean() or 1.0) * identity)
            whitening = torch.linalg.solve_triangular(root, identity, upper=False).T.to(values).contiguous()
            moments = {"mean": mean, "whitening": whitening, "count": torch.tensor(len(values))}
            leverage = _leverage(moments, reference[layer])
            leverage[trusted] /= (1 - leverage[trusted]).clamp(min=1e-12)  # Sherman and Morrison
            layers[layer] = moments | {"median": leverage.median()}
            relative.append(leverage / layers[layer]["median"])
        return cls(layers), -torch.stack(relative).mean(0)

    def to(self, device: torch.device | str) -> "ImageResponse":
        """Return this scorer with its tensors on `device`."""
        return ImageResponse({layer: {k: v.to(device) for k, v in own.items()} for layer, own in self.layers.items()})

    def __call__(self, features: Features) -> Tensor:
        """Return the scores of new images: float64, on the CPU."""
        relative = [_leverage(own, features[layer]) / own["median"].item() for layer, own in self.layers.items()]
        return -torch.stack(relative).mean(0)


def _leverage(moments: Mapping[str, Tensor], values: Tensor) -> Tensor:
    whitened = (values.to(moments["mean"]) - moments["mean"]) @ moments["whitening"]
    return whitened.square().sum(1).cpu().double() + 1 / moments["count"].item()
