"""From the command to the finished folder, against a stock MONAI bundle: python -m tests.benchmarks.whole_job

Each contender is a new process with all cores and an empty image cache. The files are full-size and uncompressed,
15 MB each, and the operating system holds them in memory for both. `every_config` times our other bundles and configs.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from sklearn.metrics import roc_auc_score

from tests.benchmarks import jobs
from tests.benchmarks.films import TARGET, data_options, write_films
from tests.benchmarks.jobs import CORES, ONE_PASS, PHASES, print_header, print_row

NETWORK = {"backbone": "resnet18", "image_size": 256, "device": "cpu"}
TRAININGS = {"train": {"epochs": 3}, "frozen": {"epochs": 10, "frozen": True}}
ROWS = {"train": "Training, 3 epochs", "frozen": "Frozen backbone, 10 epochs", "inference": "Inference"}
STOCK = "stock"
LEAST_AGREEMENT = 0.9  # the stock chain equalises after the resize, in 256 levels


def training(row, data, table, stock_options, float32):
    options = data_options(data) | NETWORK | TRAININGS[row]
    ran = {STOCK: jobs.stock("train", data, **options | stock_options)}
    ran["ours"] = jobs.ours("train", data, **options, **ONE_PASS)
    if float32:
        ran["ours, --amp false"] = jobs.ours("train", data, **options, **ONE_PASS, amp=False)
    for name in ran.keys() - {STOCK}:
        jobs.check_same_training(ran[name], ran[STOCK], table, options["epochs"])
    return ran


def inference(data, run_dir, flipping_run_dir, stock_options):
    folder = {"dataset_dir": data / "images"}
    options = folder | NETWORK | {"model": as_stock_model(run_dir, data / "stock.pt")}
    # Loader workers and the network compete for the cores, so the stock bundle gets the better of two shares.
    shares = [{"threads": count, "scoring_workers": count} for count in {CORES, max(CORES // 2, 1)}]
    tried = [jobs.stock("inference", data, **options | share | stock_options) for share in shares]
    ran = {STOCK: min(tried, key=lambda job: job.seconds)}
    ran["ours"] = jobs.ours("inference", data, run_dir=run_dir, device="cpu", **folder)
    theirs, own = (job.predictions["score"] for job in ran.values())
    assert set(theirs.index) == set(own.index)
    assert (agreement := own.corr(theirs)) > LEAST_AGREEMENT, f"the scores correlate by only {agreement:.2f}"
    ran["ours, with its default flip"] = jobs.ours("inference", data, run_dir=flipping_run_dir, device="cpu", **folder)
    return ran


def short_run(data, **options):
    return jobs.ours("train", data, **data_options(data), **NETWORK, epochs=1, **options).folder


def as_stock_model(run_dir, path):
    """Save a run's weights for timm's one-channel network, so that both contenders score with one model."""
    own = torch.load(run_dir / "model.pt")
    state = {key.removeprefix("backbone.").replace("head.", "fc."): own[key] for key in own if "." in key}
    # Our colour channel c is the stock network's grey input times scale[c], plus shift[c].
    scale, shift = (part.view(3, 1, 1) for part in (0.226 / own["std"], (0.449 - own["mean"]) / own["std"]))
    state["bn1.running_mean"] -= (state["conv1.weight"] * shift).sum((1, 2, 3))
    state["conv1.weight"] = (state["conv1.weight"] * scale).sum(1, keepdim=True)
    torch.save(state, path)
    return path


def report(row, files, ran, table):
    for name, job in ran.items():
        tested = table[table["split"] == "test"]
        auc = roc_auc_score(tested[TARGET], job.predictions.loc[tested["image"], "score"])
        ratio = f"{ran[STOCK].seconds / job.seconds:.2f}x"
        print_row(ROWS[row], files, name, job.seconds, ratio, *job.phases.values(), job.cpu_seconds, f"{auc:.2f}")


def report_slopes(results, small, large):
    print_header("Each further file", "Contender", "Time", "Ratio")
    for row, by_size in results.items():
        names = [name for name in by_size[small] if name in by_size[large]]
        slopes = {name: (by_size[large][name].seconds - by_size[small][name].seconds) for name in names}
        for name, slope in slopes.items():
            print_row(ROWS[row], name, f"{slope / (large - small) * 1e3:.1f} ms", f"{slopes[STOCK] / slope:.2f}x")


def main(rows, sizes, stock_options):
    results, run_dir, flipping_run_dir = {row: {} for row in rows}, None, None
    print_header("Work", "Files", "Contender", "Time", "Ratio", *PHASES, "CPU time", "Test AUC")
    with tempfile.TemporaryDirectory() as scratch:
        for files in sizes:
            data = Path(scratch, str(files))
            table = write_films(data, files)
            for row in rows:
                if row == "inference":
                    run_dir = run_dir or short_run(data, **ONE_PASS)
                    flipping_run_dir = flipping_run_dir or short_run(data)
                    ran = inference(data, run_dir, flipping_run_dir, stock_options)
                else:
                    ran = training(row, data, table, stock_options, float32=row == "train")
                    run_dir = run_dir or ran["ours"].folder
                results[row][files] = ran
                report(row, files, ran, table)
    if len(sizes) > 1:
        report_slopes(results, sizes[0], sizes[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--files", nargs="+", type=int, default=[60, 400], help="at least 60")
    parser.add_argument("--stock", nargs="+", default=[], metavar="KEY=VALUE", help="such as channels_last=True")
    arguments = parser.parse_args()
    main([row for row in ROWS if row in arguments.rows], sorted(set(arguments.files)), jobs.key_values(arguments.stock))
