"""From the command to the finished folder, against a stock MONAI bundle: python -m tests.benchmarks.whole_job

Each contender is a new process with all cores and an empty image cache. The files are full-size and uncompressed,
15 MB each, and the operating system holds them in memory for both. `every_config` times our other bundles and configs.
``--run`` scores with a real run of ResNet-18, on its own test images enlarged, since the first pass gains by how many
cases lie far from the thresholds.
"""

import argparse
import shutil
import tempfile
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from monai_reshape.runs import RunFolder
from tests.benchmarks import jobs
from tests.benchmarks.films import data_options, write_films
from tests.benchmarks.jobs import CORES, ONE_PASS, print_header, print_row

NETWORK = {"backbone": "resnet18", "image_size": 256, "device": "cpu"}
TRAININGS = {"train": {"epochs": 3}, "frozen": {"epochs": 10, "frozen": True}}
ROWS = {
    "train": "Training, 3 epochs",
    "frozen": "Frozen backbone, 10 epochs",
    "inference": "Inference",
    "one": "One file",
}
STOCK = "stock"
LEAST_AGREEMENT = 0.6  # the stock chain equalises after the resize, and scores with one member and no flips


def training(row, data, table, stock_options):
    options = data_options(data) | NETWORK | TRAININGS[row]
    ran = {STOCK: jobs.stock("train", data, **options | stock_options)}
    ran["ours"] = jobs.ours("train", data, **options, **ONE_PASS)
    jobs.check_same_training(ran["ours"], ran[STOCK], table, options["epochs"])
    return ran


def inference(data, folder, run, exports, stock_options):
    ran = {STOCK: jobs.stock("inference", data, dataset_dir=folder, **stock_options)}
    ran["inference.yaml"] = jobs.ours(
        "inference", data, run_dir=run.path, device="cpu", dataset_dir=folder, first_pass=True
    )
    ran |= {name: jobs.predict(export, folder, data) for name, export in exports.items()}
    own, quick, theirs = (ran[name].predictions for name in ("inference.yaml", "predict", STOCK))
    assert own["decision"].equals(quick["decision"]) and set(theirs.index) == set(own.index)
    agreement = len(theirs) == 1 or own["score"].groupby("image").first().corr(theirs["score"])
    assert agreement > LEAST_AGREEMENT, f"the scores correlate by only {agreement:.2f}"
    return ran


def best_stock_options(data, folder, run):
    """Loader workers and the network compete for the cores, so the stock bundle gets the better of two shares."""
    options = NETWORK | {"image_size": run.record.input_shape[1], "model": as_stock_model(run, data / "stock.pt")}
    shares = [options | {"threads": count, "scoring_workers": count} for count in {CORES, max(CORES // 2, 1)}]
    return min(shares, key=lambda share: jobs.stock("inference", data, dataset_dir=folder, **share).seconds)


def exports_of(run, data):
    """One model is also timed without its flips, for which the export sets a threshold of its own."""
    ways = {"predict": {}} | ({"predict, exported with --tta none": ONE_PASS} if run.record.members == 1 else {})
    return {
        name: jobs.ours("export", data, run_dir=run.path, first_pass=True, **options).folder
        for name, options in ways.items()
    }


def as_stock_model(run, path):
    """Save a run's first member and output for timm's one-channel network, so that both contenders score alike."""
    own = (run.model.member(0) if run.record.members > 1 else run.model).weights
    own = own | {key: own[key][:1] for key in ("head.weight", "head.bias")}
    state = {key.removeprefix("backbone.").replace("head.", "fc."): own[key] for key in own if "." in key}
    # Our colour channel c is the stock network's grey input times scale[c], plus shift[c].
    scale, shift = (part.view(3, 1, 1) for part in (0.226 / own["std"], (0.449 - own["mean"]) / own["std"]))
    state["bn1.running_mean"] = state["bn1.running_mean"] - (state["conv1.weight"] * shift).sum((1, 2, 3))
    state["conv1.weight"] = (state["conv1.weight"] * scale).sum(1, keepdim=True)
    torch.save(state, path)
    return path


def main(rows, sizes, repeats, stock_options, run_dir):
    print_header("Work", "Files", "Contender", "Median time", "Ratio", "Range", "CPU time")
    run, exports, sources = run_dir and RunFolder(run_dir), {}, []
    if run:
        cohort = run.cohort()
        sources = list(compress(cohort.files, cohort.within("test")))
    with tempfile.TemporaryDirectory() as scratch:
        for files in sizes:
            data = Path(scratch, str(files))
            table = write_films(data, files, sources=sources)
            (data / "one").mkdir()
            shutil.copy(data / "images" / table["image"][0], data / "one")
            for row in [row for row in rows if row != "one" or files == sizes[0]]:
                if row in TRAININGS:
                    tries = [training(row, data, table, stock_options) for _ in range(repeats)]
                else:
                    run = run or RunFolder(jobs.ours("train", data, **data_options(data), **NETWORK, epochs=3).folder)
                    exports = exports or exports_of(run, data)
                    folder = data / ("one" if row == "one" else "images")
                    stock = best_stock_options(data, folder, run) | stock_options
                    tries = [inference(data, folder, run, exports, stock) for _ in range(repeats)]
                seconds = pd.DataFrame([{name: job.seconds for name, job in ran.items()} for ran in tries])
                for name, own in seconds.items():
                    ratio, cpu = (
                        seconds[STOCK].median() / own.median(),
                        np.median([ran[name].cpu_seconds for ran in tries]),
                    )
                    spread = f"{own.min():.1f} to {own.max():.1f} s"
                    print_row(ROWS[row], 1 if row == "one" else files, name, own.median(), f"{ratio:.2f}x", spread, cpu)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--files", nargs="+", type=int, default=[60, 400], help="at least 60")
    parser.add_argument("--stock", nargs="+", default=[], metavar="KEY=VALUE", help="such as channels_last=True")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--run", type=Path, help="for the rows of inference; by default a short one on the films")
    arguments = parser.parse_args()
    main(
        [row for row in ROWS if row in arguments.rows],
        sorted(set(arguments.files)),
        arguments.repeats,
        jobs.key_values(arguments.stock),
        arguments.run,
    )
