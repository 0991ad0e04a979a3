"""Starting and ending a bundle's process: device, process group, seed."""

import atexit
import ctypes
import gc
import os
import platform
from datetime import timedelta

import pandas as pd
import torch
import torch.distributed as dist
from monai.utils import set_determinism
from torch.nn.parallel import DistributedDataParallel

from monai_reshape import ranks
from monai_reshape.errors import InputError
from monai_reshape.workflows.config import from_command_line

GROUP_TIMEOUT = timedelta(minutes=60)  # a rank may wait this long while another writes the report or fills its cache
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # of glibc's malloc.h


def local_device(name: str = "auto") -> torch.device:
    """Return this rank's GPU for ``auto`` (if there is one) and ``cuda``, or else the device named."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    except RuntimeError:
        raise InputError(f"--device must be auto, cpu, cuda or cuda:N, got {name!r}") from None
    if name.startswith("cuda:") and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        raise InputError(f"--device {name} would put every process on one GPU; use --device cuda")
    if device.type not in ("cpu", "cuda") and not torch.get_device_module(device).is_available():
        raise InputError(f"this machine has no {device} device; use --device auto")
    if device.type == "cuda" and device.index >= torch.cuda.device_count():
        raise InputError(
            f"there is no {device}: this machine has {torch.cuda.device_count()} GPUs; "
            "start fewer processes, or use --device cpu"
        )
    return device


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. It would return them at each step, and a fifth of CPU training is page faults."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def start(device: torch.device | str, seed: int = 0) -> None:
    """Join the process group under ``torchrun`` (NCCL on GPUs, gloo otherwise), and seed every generator."""
    on_gpu = torch.device(device).type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device)
        # TF32 would round the scores that the threshold is set on; training has mixed precision instead.
        torch.backends.cudnn.allow_tf32 = False
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        dist.init_process_group("nccl" if on_gpu else "gloo", timeout=GROUP_TIMEOUT)
    pd.set_option("mode.string_storage", "python")  # Arrow's strings cannot hold a file name that is not UTF-8
    set_determinism(seed)
    if from_command_line():  # these change the whole process, so a program that calls a bundle is left alone
        keep_freed_memory()
        atexit.register(gc.freeze)  # or the interpreter spends its last second collecting MONAI's modules


def stop() -> None:
    """Leave the process group, once every rank is done."""
    if ranks.world_size() > 1:
        dist.barrier()
        dist.destroy_process_group()


def distributed(network: torch.nn.Module) -> torch.nn.Module:
    """Return `network`, wrapped so that its gradients are averaged if there are several ranks."""
    return DistributedDataParallel(network) if ranks.world_size() > 1 else network
