"""What the response score's quality measurements share: data, training, stored results and tables."""

import os
import xml.etree.ElementTree as ElementTree
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from ignite.engine import Engine
from PIL import Image
from scipy import stats as distributions

from monai_reshape.files import atomic_path
from monai_reshape.networks import RadiographClassifier, load_pretrained
from monai_reshape.radiographs import read_radiograph
from monai_reshape.stats import roc_auc

DATA = Path(os.environ["MONAI_RESHAPE_SHARED"]) / "data"
STORE = Path(os.environ.get("MONAI_RESHAPE_RESULTS", "~/.cache/monai_reshape/response-results")).expanduser()
SEEDS = (1, 2, 3)  # the default was chosen with seed 0
torch.set_num_threads(1)


def stored(name, compute):
    """Return `compute()`, from the store if an earlier run got that far."""
    path = STORE / f"{name}.pt"
    if not path.exists():
        result = compute()
        with atomic_path(path) as partial:
            torch.save(result, partial)
    return torch.load(path, weights_only=True)


def resized(images, side):
    return F.interpolate(images, (side, side), mode="bilinear", antialias=True)


def medmnist(name, split):
    """Return grey images (N, 1, 28, 28) and labels."""
    arrays = np.load(DATA / f"medmnist/{name}mnist.npz")
    images = torch.from_numpy(arrays[f"{split}_images"]) / 255
    return (images.mean(3) if images.ndim == 4 else images)[:, None], torch.from_numpy(
        arrays[f"{split}_labels"][:, 0]
    ).long()


def read_files(files, side):
    return torch.stack([torch.from_numpy(read_radiograph(file, size=side).pixels)[None] for file in files])


@cache
def nih_table():
    return pd.read_csv(DATA / "nih-cxr14-256/Data_Entry_2017_v2020.csv")


def nih_images(side):
    files = [DATA / "nih-cxr14-256/images" / name.replace(".png", ".jpg") for name in nih_table()["Image Index"]]
    return stored(f"nih-{side}", lambda: read_files(files, side))


def nih_labels(finding):
    return torch.tensor(nih_table()["Finding Labels"].str.contains(finding).to_numpy()).long()


def nih_split(seed):
    """Return the positions of the training, validation and test images: 70, 10 and 20% of the patients."""
    patients = pd.factorize(nih_table()["Patient ID"])[0]
    draw = np.random.default_rng(seed).random(patients.max() + 1)[patients]
    return [torch.from_numpy(np.flatnonzero(np.digitize(draw, [0.7, 0.8]) == part)) for part in range(3)]


def mammograms(side):
    return stored(f"mias-{side}", lambda: read_files(sorted((DATA / "mini-mias/images").iterdir()), side))


def blood_cells(side, preparation="grey"):
    """Return each boxed cell of BCCD as an image of one channel, and its class: 0 red, 1 white, 2 platelet.

    "grey" and "red channel" stretch the box to the image. "true size" centres it on a black square of 256 pixels.
    """

    def crop():
        cells = []
        for file in sorted((DATA / "bccd/Annotations").iterdir()):
            smear = Image.open(DATA / f"bccd/JPEGImages/{file.stem}.jpg")
            smear = smear.getchannel("R") if preparation == "red channel" else smear.convert("L")
            for cell in ElementTree.parse(file).iter("object"):
                box = [int(cell.findtext(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")]
                if box[2] > box[0] and box[3] > box[1]:
                    picture = smear.crop(box)
                    if preparation == "true size":
                        left, top = (picture.width - 256) // 2, (picture.height - 256) // 2
                        picture = picture.crop((left, top, left + 256, top + 256))
                    pixels = np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))[None]
                    cells.append((pixels / np.float32(255), ["RBC", "WBC", "Platelets"].index(cell.findtext("name"))))
        return [torch.from_numpy(np.array(column)) for column in zip(*cells, strict=True)]

    return stored(f"bccd-{side}-{preparation}", crop)


def small_network(seed):
    torch.manual_seed(seed)
    return RadiographClassifier("wrn_10_1", 28, outputs=2)


def pretrained_network(seed):
    torch.manual_seed(seed)
    return load_pretrained(RadiographClassifier("resnet18", outputs=2), "timm/resnet18.a1_in1k")


def auc(scores, positives):
    return float(roc_auc(np.asarray(scores, dtype=float), np.asarray(positives, dtype=bool)))


def shuffled(count, seed):
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))


def trainer(network, images, labels, batch_size=64, lr=1e-3):
    """Return an engine that trains with Adam in bfloat16, and its loader. Without labels it trains an autoencoder."""
    optimizer = torch.optim.Adam(network.parameters(), lr, fused=True)

    def step(engine, batch):
        network.train()
        with torch.autocast("cpu", torch.bfloat16):
            outputs = network(batch["image"]).float()
        loss = F.mse_loss(outputs, batch["image"]) if labels is None else F.cross_entropy(outputs, batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"pred": outputs.detach()}

    def collate(rows):
        batch = {"image": images[rows], "index": torch.tensor(rows)}
        return batch if labels is None else batch | {"label": labels[rows]}

    lone_last = len(images) % batch_size == 1  # batch normalisation cannot train on one image
    loader = torch.utils.data.DataLoader(range(len(images)), batch_size, True, collate_fn=collate, drop_last=lone_last)
    return Engine(step), loader


def trained(name, network, images, labels, epochs, **options):
    """Train `network`, or load what an earlier run trained."""

    def train():
        engine, loader = trainer(network, images, labels, **options)
        engine.run(loader, epochs)
        return network.state_dict()

    network.load_state_dict(stored(f"network-{name}", train))
    return network.eval()


@torch.no_grad()
def predict(network, images):
    return torch.cat([network(batch) for batch in images.split(128)])


def mean_and_interval(values, digits=3):
    """Write the mean over the seeds with the half-width of its 95% t interval."""
    half = distributions.t.ppf(0.975, len(values) - 1) * distributions.sem(values)
    return f"{np.mean(values):.{digits}f} ± {half:.{digits}f}"


def print_table(title, rows, digits=3):
    """Print {row: [{column: value} for each seed]} as Markdown."""
    columns = list(next(iter(rows.values()))[0])
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, runs in rows.items():
        cells = [mean_and_interval([run[column] for run in runs], digits) for column in columns]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
