"""Warm epochs of ResNet-50 at 256, batch 64, on a GPU, against the stock bundle: python -m tests.benchmarks.gpu

The first epochs, which compile and choose kernels, count only in the whole job. To see that it runs without a GPU:
``--device cpu --backbone resnet10t --image_size 32 --batch_size 8 --files 60``.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import torch

from tests.benchmarks import jobs
from tests.benchmarks.films import data_options, write_films
from tests.benchmarks.jobs import print_header, print_row

COLD_EPOCHS, WARM_EPOCHS = 2, 3


def main(files, own, stock, **settings):
    with tempfile.TemporaryDirectory() as scratch:
        table = write_films(Path(scratch), files, (settings["image_size"],) * 2)
        options = data_options(Path(scratch)) | settings | {"epochs": COLD_EPOCHS + WARM_EPOCHS}
        theirs = jobs.stock("train", scratch, **options | {"pretrained": False} | jobs.key_values(stock))
        ours = jobs.ours("train", scratch, **options | {"weights": "random"} | jobs.ONE_PASS | jobs.key_values(own))
        jobs.check_same_training(ours, theirs, table, options["epochs"])
    where = "a CPU" if settings["device"] == "cpu" else torch.cuda.get_device_name()
    print_header(f"{(table['split'] == 'train').sum():,} training images on {where}", "Ours", "Stock", "Ratio")
    measures = {
        "A warm epoch's steps": lambda job: statistics.median(job.steps[COLD_EPOCHS:]),
        "The same with validation and saving": lambda job: statistics.median(job.epochs[COLD_EPOCHS:]),
        "The first epoch": lambda job: job.epochs[0],
        "The whole job": lambda job: job.seconds,
    }
    for name, seconds in measures.items():
        print_row(name, f"{seconds(ours):.2f} s", f"{seconds(theirs):.2f} s", f"{seconds(theirs) / seconds(ours):.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--backbone", default="resnet50")
    parser.add_argument("--image_size", type=int, default=256)
    parser.add_argument("--batch_size", type=int, default=64)
    parser.add_argument("--files", type=int, default=12_800)
    parser.add_argument("--own", nargs="+", default=[], metavar="KEY=VALUE", help="further options of our bundle")
    parser.add_argument("--stock", nargs="+", default=[], metavar="KEY=VALUE", help="and of the stock bundle")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        print("Skipped: this machine has no GPU.")
    else:
        main(**vars(arguments))
