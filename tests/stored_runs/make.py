"""Stores small runs of this version, which every later one must open: python -m tests.stored_runs.make

Run it once for each release that changes a stored format. The archives of earlier releases are never made again.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from monai_reshape import __version__
from monai_reshape.data import synthetic_table, write_phantoms
from monai_reshape.networks import RadiographClassifier
from monai_reshape.radiographs import read_radiograph
from tests.workflows.conftest import run

OPTIONS = {
    "cxr": {"backbone": "test_resnet", "frozen": True, "image_size": 32, "epochs": 2, "lr": 0.2, "target": "Opacity"},
    "tabular": {"hidden": [8], "epochs": 2, "target": "Event"},
}


def train(bundle, folder, **more):
    """Train, or resume, the run of `bundle` on the data in `folder`."""
    data = {"labels": folder / f"{bundle}.csv", "output_dir": folder / bundle, "device": "cpu"}
    if bundle == "cxr":
        data |= {"dataset_dir": folder / "images", "cache_dir": folder / "cache", "weights": "backbone.pt"}
    run(f"{bundle}/train", **OPTIONS[bundle], **data, **more)


def write_data(folder):
    (folder / "images").mkdir()
    with tempfile.TemporaryDirectory() as phantoms:
        labels = pd.read_csv(write_phantoms(phantoms, patients=70))
        for name in labels["image"]:
            pixels = read_radiograph(Path(phantoms, name), size=32).pixels
            Image.fromarray(np.uint8(pixels * 255)).save(folder / "images" / f"{Path(name).stem}.png")
    names = labels["image"].map(lambda name: Path(name).stem)
    labels.assign(image=names + ".png", patient=names.str[:4]).to_csv(folder / "cxr.csv", index=False)
    synthetic_table(1500).round(3).to_csv(folder / "tabular.csv", index=False)


def write_backbone(path):
    """Random weights that are nearly all 0, so that the archive stays small."""
    torch.manual_seed(0)
    state = RadiographClassifier("test_resnet", 32).backbone.state_dict()
    for tensor in state.values():
        if tensor.ndim == 4:
            kept = torch.rand(tensor.shape) < 4 / tensor[0].numel()
            tensor.copy_(torch.where(kept, tensor.sign() / 2, 0))
    torch.save(state, path)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"{__version__}.tar.xz")
    if archive.exists():
        sys.exit(f"{archive.name} exists, and is kept as its release wrote it")
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        write_data(folder := Path(name))
        write_backbone(folder / "backbone.pt")
        for bundle in OPTIONS:
            train(bundle, folder)
            shutil.rmtree(folder / bundle / "tensorboard")  # its file's name holds the host's
            config = folder / bundle / "config.yaml"
            config.write_text(config.read_text().replace(str(folder.resolve()), "/example"))
        shutil.rmtree(folder / "cache")
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar", folder)
