"""What makes training quick on each kind of device: precision, compilation, and where the inputs are kept."""

import hashlib
from collections.abc import Callable
from math import prod
from typing import Any

import torch
from monai.inferers import Inferer

from monai_reshape import ranks
from monai_reshape.data import ImageCache
from monai_reshape.data.batches import Inputs
from monai_reshape.data.device_images import DeviceImages
from monai_reshape.data.features import FeatureCache
from monai_reshape.networks import RadiographClassifier
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.options.training import TrainOptions

GPU_SHARE_FOR_IMAGES = 0.15  # of the free memory; the network needs the rest


def training_dtype(device: torch.device) -> torch.dtype | None:
    """Return the half precision that `device` has instructions for: bfloat16 if it can, or float16 on an older GPU."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None


class TrainingInferer(Inferer):
    """A trainer's inferer that runs the network in mixed precision, and compiled. MONAI's own ``amp`` is for CUDA only.

    Args:
        device: of the network.
        amp: use `training_dtype`. Cached features stay in float32.
        compile: go through `torch.compile`. Validation still runs the network itself.
    """

    def __init__(self, device: torch.device | str, amp: bool = True, compile: bool = False) -> None:
        self.device = torch.device(device)
        self.dtype = training_dtype(self.device) if amp else None
        self.compile = compile
        self._compiled: Callable[..., Any] | None = None

    @property
    def needs_scaler(self) -> bool:
        """The trainer's ``amp``: only float16 needs its gradient scaler, which waits for the GPU at each step."""
        return self.dtype == torch.float16

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        if self.compile and self._compiled is None:
            self._compiled = torch.compile(network)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None and inputs.ndim > 2):
            return (network if self._compiled is None else self._compiled)(inputs, *args, **kwargs)


def feed(options: TrainOptions, network: torch.nn.Module, cache: ImageCache, cohort: Cohort) -> Inputs:
    """Return where training reads its inputs: a frozen backbone's features, a GPU if the images fit, or `cache`."""
    device = next(network.parameters()).device
    if isinstance(network, RadiographClassifier) and network.frozen:
        ranks.say("The backbone is frozen, so the head learns from cached features, without augmentation.")
        key = hashlib.sha256(f"{network.architecture} {device.type}".encode())
        for tensor in (network.mean, network.std, *network.backbone.state_dict().values()):
            key.update(tensor.cpu().numpy().tobytes())
        # A full run ends by passing the other images through the whole network; lean ones share all among their splits.
        needed = None if options.lean else cohort.within("train", "validation")
        return FeatureCache(
            cache, lambda images: network.features(images.to(device)), key.digest(), options.batch_size, needed
        )
    size = 2 * len(cache) * prod(cache.shape)
    if device.type == "cuda" and size < GPU_SHARE_FOR_IMAGES * torch.cuda.mem_get_info(device)[0]:
        return DeviceImages(cache, device)
    return cache
