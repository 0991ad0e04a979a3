"""Filling a backbone with pretrained weights: all of it, or an error."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import timm
import torch
from monai.utils import ensure_tuple
from safetensors.torch import load_file
from torch import Tensor

from monai_reshape.errors import InputError, listing
from monai_reshape.networks.backbone import BackboneNetwork, create_backbone

# ResNet-50 checkpoints by Meta, under CC BY-NC 4.0.
SELF_SUPERVISED = {
    "swav": "https://dl.fbaipublicfiles.com/deepcluster/swav_800ep_pretrain.pth.tar",
    "moco": "https://dl.fbaipublicfiles.com/moco/moco_checkpoints/moco_v2_800ep/moco_v2_800ep_pretrain.pth.tar",
}
# MoCo stores the backbone twice; this is the copy that was trained, in v2 and v3.
TRAINED_COPIES = ("encoder_q.", "base_encoder.")
FILE_SUFFIXES = {".pt", ".pth", ".tar", ".ckpt", ".bin", ".safetensors"}

Network = TypeVar("Network", bound=BackboneNetwork)


def read_checkpoint(path: str | Path) -> Any:
    """Load a file of tensors and built-in types on the CPU, without running any code from it."""
    try:
        if Path(path).suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # damaged files raise almost anything
        raise InputError(
            f"{path} is damaged, or holds objects other than tensors, which are not safe to load; "
            "save the network's state_dict() alone"
        ) from error


def load_pretrained(network: Network, weights: str | Path) -> Network:
    """Fill the backbone of `network`, and return `network`. The head stays as it is.

    Args:
        network: a `RadiographClassifier` or a `LocalizingClassifier`. From a file of its own class, the first also
            takes the input normalisation, and the second the global network.
        weights: ``random`` (change nothing), ``imagenet`` (see `imagenet_name`), ``swav``,
            ``moco``, a hub name such as ``timm/resnet50.a1_in1k``, or a file. A file may nest the backbone under any
            keys and prefixes, but its tensors must be named as timm names them, which for ResNet and DenseNet is also
            torchvision's way.

    Raises:
        InputError: unless the source has exactly the backbone's tensors, in their shapes.
    """
    named = str(weights).lower() in ("random", "imagenet", *SELF_SUPERVISED)
    weights = str(weights).lower() if named else str(Path(weights).expanduser())
    if weights == "random":
        return network
    tensors = _flatten(_fetch(network, weights))
    prefix = _find_prefix(network, tensors, weights)
    found = {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
    own = network.backbone.state_dict()
    _check_fit(network, own, found, weights)
    network.backbone.load_state_dict({key: found.get(key, tensor) for key, tensor in own.items()})
    if prefix.endswith("backbone."):  # one of our own networks
        _fill_other_parts(network, tensors, prefix.removesuffix("backbone."), weights)
    return network


def imagenet_name(architecture: str) -> str:
    """Return timm's name for torchvision's first ImageNet weights or, if there are none, for its own default.

    For ResNets timm prefers the ``a1`` weights, which classify ImageNet better but need three times the usual rate.
    """
    name = f"{architecture}.tv_in1k"
    return name if name in timm.list_pretrained() else architecture


def _fill_other_parts(network: BackboneNetwork, tensors: dict[str, Tensor], prefix: str, source: str) -> None:
    parts = tuple(prefix + part for part in network.pretrained_parts)
    found = {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(parts)}
    own = {key: tensor.shape for key, tensor in network.state_dict().items() if (prefix + key).startswith(parts)}
    if found and {key: tensor.shape for key, tensor in found.items()} != own:
        raise InputError(
            f"{source} has another shape of {listing(network.pretrained_parts)}; use the options it was trained with"
        )
    network.load_state_dict(found, strict=False)


def _fetch(network: BackboneNetwork, weights: str) -> Any:
    if weights not in ("imagenet", *SELF_SUPERVISED) and (
        Path(weights).exists() or Path(weights).suffix in FILE_SUFFIXES
    ):
        return read_checkpoint(weights)
    if weights in SELF_SUPERVISED and network.architecture != "resnet50":
        raise InputError(f"--weights {weights} is a ResNet-50, not a {network.architecture}; use --backbone resnet50")
    try:
        if weights in SELF_SUPERVISED:
            return torch.hub.load_state_dict_from_url(SELF_SUPERVISED[weights], map_location="cpu", weights_only=True)
        name = imagenet_name(network.architecture) if weights == "imagenet" else weights.removeprefix("hf-hub:")
        source = create_backbone(f"hf-hub:{name}" if "/" in name else name, network.image_size, pretrained=True)
    except Exception as error:  # each hub and HTTP library has its own
        raise InputError(
            f"cannot get the weights {weights!r} for {network.architecture} ({str(error).strip().splitlines()[0]}); "
            "--weights takes imagenet, random, swav, moco, a hub name or a file"
        ) from error
    return {"backbone": source.state_dict()} | {n: torch.tensor(source.pretrained_cfg[n]) for n in ("mean", "std")}


def _flatten(content: Any, prefix: str = "") -> dict[str, Tensor]:
    if not isinstance(content, Mapping):
        return {prefix.removesuffix("."): content} if isinstance(content, Tensor) else {}
    return {k: v for key, value in content.items() for k, v in _flatten(value, f"{prefix}{key}.").items()}


def _needed(state: Mapping[str, Tensor]) -> list[str]:
    return [key for key in state if not key.endswith("num_batches_tracked")]  # a counter that older files lack


def _find_prefix(network: BackboneNetwork, tensors: dict[str, Tensor], source: str) -> str:
    needed = _needed(network.backbone.state_dict())
    prefixes = [key.removesuffix(needed[0]) for key in tensors if key.endswith(needed[0])]
    matches = {prefix: sum(prefix + key in tensors for key in needed) for prefix in prefixes}
    if not matches:
        raise InputError(
            f"{source} holds no {network.architecture}: no key ends in {needed[0]!r} "
            f"(it has {listing(list(tensors)[:3]) or 'no tensors'} ...); check --backbone"
        )
    best = [prefix for prefix, count in matches.items() if count == max(matches.values())]
    best = [prefix for prefix in best if prefix.endswith(TRAINED_COPIES)] or best
    if len(best) > 1:
        raise InputError(f"{source} holds several networks, under {listing(best)}; save the one you want on its own")
    return best[0]


def _check_fit(network: BackboneNetwork, own: dict[str, Tensor], found: dict[str, Tensor], source: str) -> None:
    # A ResNet-34 has every tensor of a ResNet-18, so surplus tensors inside the backbone's stages matter too.
    stages = {key.split(".")[0] for key in own}
    heads = tuple(f"{name}." for name in ensure_tuple(network.backbone.pretrained_cfg.get("classifier")))
    faults = {
        "missing": [key for key in _needed(own) if key not in found],
        "of another shape": [key for key in own if key in found and found[key].shape != own[key].shape],
        "left over": [
            key
            for key in _needed(found)
            if key not in own and key.split(".")[0] in stages and not key.startswith(heads)
        ],
    }
    if any(faults.values()):
        counts = ", ".join(f"{len(keys)} {fault} (such as {keys[0]})" for fault, keys in faults.items() if keys)
        raise InputError(f"{source} does not fit a {network.architecture}; tensors: {counts}. Check --backbone")
