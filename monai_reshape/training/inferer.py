"""What suits each kind of device: mixed precision and compilation for a trainer, and the batches of an evaluator."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from math import prod
from typing import Any

import torch
from monai.inferers import Inferer

PIXELS_A_THREAD = 2 * 256**2


def training_dtype(device: torch.device) -> torch.dtype | None:
    """Return the half precision that `device` has instructions for: bfloat16 if it can, or float16 on an older GPU."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None


def scoring_batch_size(most: int, input_shape: Sequence[int], device: torch.device) -> int:
    """Return `most`, or fewer images for a CPU: it is a third slower once a batch spills out of its caches."""
    if device.type != "cpu" or len(input_shape) == 1:
        return most
    return min(most, max(1, PIXELS_A_THREAD * torch.get_num_threads() // prod(input_shape[1:])))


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
        halved = self.dtype is not None and inputs.ndim > 2
        with torch.autocast(self.device.type, self.dtype) if halved else nullcontext():
            return (network if self._compiled is None else self._compiled)(inputs, *args, **kwargs)
