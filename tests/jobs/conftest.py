import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from monai.bundle import ConfigWorkflow
from scipy.special import expit, logit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_reshape.data import write_phantoms
from monai_reshape.errors import InputError, causes

BUNDLES = Path(__file__).parents[2] / "bundles"
CONFIGS = BUNDLES / "cxr/configs"


def config_files(config):
    """`train+paper` is two configs of the cxr bundle, and `mammo/train` one of another."""
    bundle, _, names = config.rpartition("/")
    return [str(BUNDLES / (bundle or "cxr") / f"configs/{name}.yaml") for name in names.split("+")]


def run(config, **options):
    """Run a shipped config in this process; an `InputError` comes out unwrapped."""
    options = {key: str(value) if isinstance(value, Path) else value for key, value in options.items()}
    workflow = ConfigWorkflow(config_files(config), **options)
    try:
        workflow.initialize()
        workflow.run()
        workflow.finalize()
    except RuntimeError as error:
        raise InputError.behind(error) or causes(error)[-1] from None
    return workflow


def command(config, processes=1, **options):
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc_per_node={processes}"] * (processes > 1)
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    return [sys.executable, *launcher, "-m", "monai.bundle", "run", f"--config_file={config_files(config)}", *words]


def run_command(config, processes=1, fresh=False, **options):
    """Run the command line. Unless `fresh`, it is forked past the imports, and its two streams are one."""
    if fresh:
        return subprocess.run(command(config, processes, **options), capture_output=True, text=True, timeout=300)
    from tests.faults.jobs import Job  # which imports this module

    job = Job(config, launch=["--standalone", f"--nproc_per_node={processes}"] * (processes > 1), **options)
    return subprocess.CompletedProcess(config, job.wait(), job.output, job.output)


def just_above(score):
    """The threshold that `score` sets: 0.001 higher in log-odds."""
    return pytest.approx(expit(logit(score) + 1e-3), abs=1e-5)


def table(folder, name="predictions"):
    return pd.read_csv(folder / f"{name}.csv")


def stored(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def events(folder):
    return EventAccumulator(str(folder / "tensorboard"), size_guidance={"images": 0}).Reload()


def same_weights(first, second):
    first, second = (torch.load(folder / "model.pt", weights_only=True) for folder in (first, second))
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """The options of a short run on a few phantoms."""
    folder = tmp_path_factory.mktemp("phantoms")
    return {
        "dataset_dir": folder,
        "labels": write_phantoms(folder, patients=90),
        "cache_dir": tmp_path_factory.mktemp("cache"),
        "target": "Opacity",
        "backbone": "test_resnet",
        "weights": "random",
        "image_size": 48,
        "epochs": 3,
        "cross_fit": "none",
        "batch_size": 16,
        "device": "cpu",
    }


@pytest.fixture(scope="session")
def trained(quick, tmp_path_factory):
    """A finished run."""
    folder = tmp_path_factory.mktemp("runs") / "run"
    run("train", **quick, output_dir=folder)
    return folder
