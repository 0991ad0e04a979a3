"""Every config of every bundle once, on a small and a larger input: python -m tests.benchmarks.every_config

The networks and images are small and training lasts one epoch, so this shows what a command costs beside its network,
and whether that grows faster than the input. Torch gets one thread, so the CPU time also holds on a busy machine.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape.data import write_mammogram_phantoms
from tests.benchmarks import jobs
from tests.benchmarks.films import data_options, write_films
from tests.benchmarks.jobs import BUNDLES, PHASES, print_header, print_row

SMALL_NETWORK = {"backbone": "resnet10t", "weights": "random"}
SETTINGS = {
    "cxr": SMALL_NETWORK | {"image_size": 64},
    "mammo": SMALL_NETWORK | {"image_size": [96, 64]},
    "mammo_localization": SMALL_NETWORK | {"image_size": [192, 128], "patches": 2, "batch_size": 16},
    "one_class": {"image_size": 32, "width": 16},
    "tabular": {},
}
CONFIGS = ("train", "evaluate", "inference", "audit", "export", "study")
ROWS_AN_IMAGE, FEATURES = 100, 30


def write_input(bundle, folder, images):
    """Write about that many images, or a hundred times as many rows, and return the options that name them."""
    if bundle == "tabular":
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(images * ROWS_AN_IMAGE, FEATURES))).add_prefix("v")
        table.assign(fraud=(table["v0"] + table.pop("v1") > 2).astype(int)).to_csv(folder / "rows.csv", index=False)
        return {"labels": folder / "rows.csv", "target": "fraud"}
    if bundle.startswith("mammo"):
        return {"dataset_dir": folder, "labels": write_mammogram_phantoms(folder, images // 4), "target": "Malignant"}
    write_films(folder, images, (256, 256))
    return data_options(folder) | {"split_column": "none"}


def time_bundle(bundle, configs, folder, images):
    data = write_input(bundle, folder, images)
    training = data | SETTINGS[bundle] | {"epochs": 1}
    scratch = folder.parent
    trained = jobs.ours("train", scratch, bundle, **training)
    source = "labels" if bundle == "tabular" else "dataset_dir"
    options = {"study": training | {"partitions": 2}, "inference": {"run_dir": trained.folder, source: data[source]}}
    for config in configs:
        if (BUNDLES / bundle / "configs" / f"{config}.yaml").exists():
            given = options.get(config, {"run_dir": trained.folder})
            job = trained if config == "train" else jobs.ours(config, scratch, bundle, **given)
            size = f"{images * ROWS_AN_IMAGE:,} rows" if bundle == "tabular" else f"{images:,} images"
            memory = f"{job.peak_bytes / 1e6:.0f} MB"
            print_row(bundle, config, size, job.seconds, job.cpu_seconds, memory, *job.phases.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundles", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--configs", nargs="+", choices=CONFIGS, default=CONFIGS)
    parser.add_argument("--images", nargs="+", type=int, default=[120, 600])
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print_header("Bundle", "Config", "Input", "Time", "CPU time", "Peak memory", *PHASES)
    for name in arguments.bundles:
        for count in arguments.images:
            with tempfile.TemporaryDirectory() as temporary:
                (place := Path(temporary, "data")).mkdir()
                time_bundle(name, arguments.configs, place, count)
