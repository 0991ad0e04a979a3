import argparse

import pytest
import torch
import torchvision
from safetensors.torch import save_file

from monai_reshape.errors import InputError
from monai_reshape.networks import RadiographClassifier, load_pretrained

IMAGES = torch.rand(2, 1, 64, 64, generator=torch.Generator().manual_seed(0))


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def headless(state):
    return {key: value for key, value in state.items() if not key.startswith("fc.")}


def moco(trained, momentum):
    def layout(state):
        head = {"fc.0.weight": torch.zeros(4, 4)}
        other = {key: value + 1 for key, value in state.items()}
        keys = prefixed(f"module.{momentum}.", other) | prefixed(f"module.{trained}.", headless(state) | head)
        return {"epoch": 800, "arch": "resnet", "state_dict": keys | {"module.queue": torch.zeros(3)}}

    return layout


LAYOUTS = {
    "torchvision": lambda state: state,
    "no counters": lambda state: {key: value for key, value in state.items() if "num_batches" not in key},
    "swav": lambda state: prefixed("module.", headless(state) | {"prototypes.weight": torch.zeros(2)}),
    "moco v2": moco("encoder_q", "encoder_k"),
    "moco v3": moco("base_encoder", "momentum_encoder"),
    "compiled": lambda state: {"model": prefixed("_orig_mod.", state), "optimizer": {"state": {0: torch.zeros(1)}}},
}


@pytest.fixture(scope="module")
def reference():
    return torchvision.models.resnet18().eval()


def load(content, tmp_path, backbone="resnet18"):
    torch.save(content, tmp_path / "weights.pth")
    return load_pretrained(RadiographClassifier(backbone, 64), tmp_path / "weights.pth").eval()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_checkpoint_gives_torchvisions_features(layout, reference, tmp_path):
    network = load(LAYOUTS[layout](reference.state_dict()), tmp_path)
    network.head = reference.fc
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    torch.testing.assert_close(
        network(IMAGES), reference(normalise(IMAGES.expand(-1, 3, -1, -1))), atol=1e-4, rtol=1e-4
    )


def test_our_own_file_brings_its_normalisation(tmp_path):
    source = RadiographClassifier("resnet18", 64)
    source.mean.fill_(0.5)
    save_file({key: value.contiguous() for key, value in source.state_dict().items()}, tmp_path / "own.safetensors")
    network = load_pretrained(RadiographClassifier("resnet18", 64), tmp_path / "own.safetensors")
    network.head = source.head
    torch.testing.assert_close(network(IMAGES), source(IMAGES))


def test_nothing_loads_in_part(reference, tmp_path):
    state = reference.state_dict()
    for content, message in [
        ({key: value for key, value in state.items() if key != "layer3.0.conv1.weight"}, "1 missing"),
        (torchvision.models.resnet34().state_dict(), "left over"),
        (state | {"conv1.weight": torch.zeros(64, 1, 7, 7)}, "1 of another shape"),
        ({"student": state, "teacher": state}, "several networks"),
        ({"stem.weight": torch.zeros(1)}, "holds no resnet18"),
        ({"args": argparse.Namespace(), "model": state}, "not safe to load"),
    ]:
        with pytest.raises(InputError, match=message):
            load(content, tmp_path)


def test_wrong_names_are_explained():
    with pytest.raises(InputError, match="did you mean 'densenet121'"):
        RadiographClassifier("densenet-121")
    with pytest.raises(InputError, match="use --backbone resnet50"):
        load_pretrained(RadiographClassifier("resnet18"), "swav")
    with pytest.raises(InputError, match=r"cannot read absent\.pth"):
        load_pretrained(RadiographClassifier("resnet18"), "absent.pth")


@pytest.mark.parametrize(("name", "layout"), [("swav", "swav"), ("moco", "moco v2")])
def test_self_supervised_names_download_safely(name, layout, monkeypatch):
    state, calls = torchvision.models.resnet50().state_dict(), []

    def download(url, **options):
        calls.append((name in url, options["weights_only"]))
        return LAYOUTS[layout](state)

    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", download)
    network = load_pretrained(RadiographClassifier(), name)
    assert torch.equal(network.backbone.layer4[2].conv3.weight, state["layer4.2.conv3.weight"])
    assert calls == [(True, True)]


@pytest.mark.parametrize("backbone", ["densenet121", "vit_tiny_patch16_224", "mobilenetv3_small_050", "convnext_atto"])
def test_other_backbones_take_any_size(backbone):
    assert RadiographClassifier(backbone, (96, 64), outputs=3)(torch.rand(2, 1, 96, 64)).shape == (2, 3)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_frozen_backbone_keeps_its_weights_and_statistics(frozen):
    network = RadiographClassifier("resnet18", 64, frozen=frozen)
    before = {key: value.clone() for key, value in network.state_dict().items()}
    network.train()(IMAGES).sum().backward()
    torch.optim.AdamW(network.parameters()).step()
    changed = {key for key, value in network.state_dict().items() if not torch.equal(value, before[key])}
    assert (changed == {"head.weight", "head.bias"}) == frozen
