"""Splitting 400,000 images, and memory against the number of files: python -m tests.benchmarks.scale"""

import argparse
import contextlib
import io
import re
import subprocess
import sys
import tempfile
import time
from itertools import compress
from pathlib import Path
from types import SimpleNamespace

from monai_reshape.bundling import open_job
from monai_reshape.cohorts import read_manifest, split_cohort
from tests.benchmarks import jobs
from tests.benchmarks.films import data_options, write_films
from tests.benchmarks.jobs import print_header, print_row
from tests.benchmarks.label_tables import make_set

IMAGES_PER_COPY = 1000
# Large enough that keeping the pixels in memory would show, with a network so small that it takes little time.
MEMORY_OPTIONS = {
    "backbone": "test_resnet",
    "weights": "random",
    "image_size": 96,
    "epochs": 1,
    "cross_fit": "none",
    "device": "cpu",
}
WITH_STATUS = "from monai_reshape.cli import main; assert not main(); print(open('/proc/self/status').read())"


def bundle_options(**given):
    with contextlib.redirect_stdout(io.StringIO()), open_job("cxr", "train", [], given) as config:
        return config.options


def time_table(folder, images):
    make_set(folder, images)
    # Stands in for the cache, since the files are empty: some patients share an image, which forces a new split.
    cache = SimpleNamespace(fingerprints=[f"{at - 500 * (at % IMAGES_PER_COPY == 500):032x}" for at in range(images)])
    cache.select = lambda kept: SimpleNamespace(fingerprints=list(compress(cache.fingerprints, kept)))
    for table in ("mimic-cxr-2.0.0-chexpert.csv", "plain.csv"):
        options = bundle_options(dataset_dir=str(folder), labels=str(folder / table), target="Edema", cross_fit="none")
        with contextlib.redirect_stdout(io.StringIO()):
            start, cpu = time.perf_counter(), time.process_time()
            cohort = read_manifest(options)
            middle = time.perf_counter()
            rows = split_cohort(cohort, options, cache).images
            end, cpu = time.perf_counter(), time.process_time() - cpu
        assert (len(cohort.images), cohort.images["label"].sum(), rows["split"].nunique()) == (images, images // 5, 4)
        assert rows.groupby("patient")["split"].nunique().max() == 1
        assert cohort.own_split or rows["split"].groupby(cache.fingerprints).nunique().max() == 1
        print_row(table, f"{images:,}", middle - start, end - middle, end - start, cpu)


def peak_memory(folder, files):
    """A full run also ranks the labels, in a buffer that grows up to 8,192 training images; a lean one does not."""
    side = MEMORY_OPTIONS["image_size"]
    write_films(folder, files, (side, side))
    full, lean = (
        jobs.ours("train", folder, **data_options(folder), **MEMORY_OPTIONS, lean=lean) for lean in (False, True)
    )
    sizes = (files * side * side * 2, full.peak_bytes, lean.peak_bytes)
    print_row(f"{files:,}", *(f"{size / 1e6:.0f} MB" for size in sizes), full.seconds, *full.phases.values())


def scoring_memory(folder, counts):
    """The files are hard links to a few hundred."""
    side = MEMORY_OPTIONS["image_size"]
    names = write_films(folder, 500, (side, side))["image"]
    run = jobs.ours("train", folder, **data_options(folder), **MEMORY_OPTIONS).folder
    export = jobs.ours("export", folder, run_dir=run).folder
    for count in counts:
        (many := folder / f"{count} files").mkdir()
        for at in range(count):
            (many / f"{at}.dcm").hardlink_to(folder / "images" / names[at % len(names)])
        job = jobs.ours("inference", folder, run_dir=run, dataset_dir=many)
        command, start = (
            [sys.executable, "-c", WITH_STATUS, "predict", export, many, "-o", f"{many}, scored"],
            time.time(),
        )
        status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peaks = job.peak_bytes / 1e6, int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6
        assert len(job.predictions) == count
        print_row(f"{count:,}", f"{peaks[0]:.0f} MB", job.seconds, f"{peaks[1]:.0f} MB", time.time() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", nargs="*", type=int, default=[40_000, 400_000], help="sizes of the table")
    parser.add_argument("--files", nargs="*", type=int, default=[2_000, 20_000], help="sizes of the training runs")
    parser.add_argument("--scored", nargs="*", type=int, default=[10_000, 100_000], help="files for inference")
    arguments = parser.parse_args()
    print_header("Table", "Images", "Read and checked", "Split, with copies together", "In all", "CPU time")
    for count in arguments.images:
        with tempfile.TemporaryDirectory() as scratch:
            time_table(Path(scratch), count)
    print_header("Files", "Their cache", "Peak memory", "With --lean true", "Time", *jobs.PHASES)
    for count in arguments.files:
        with tempfile.TemporaryDirectory() as scratch:
            peak_memory(Path(scratch), count)
    print_header("Files scored", "Peak of inference.yaml", "Time", "Peak of predict", "Time")
    with tempfile.TemporaryDirectory() as scratch:
        scoring_memory(Path(scratch), arguments.scored)
