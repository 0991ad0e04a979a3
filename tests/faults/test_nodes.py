"""``torchrun`` on one node and on two, all on the loopback interface."""

import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from tests.faults.jobs import PATIENCE, Job, during_epoch, nodes, same_results

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface as Linux does")


@pytest.fixture(scope="module")
def two_ranks(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_ranks")
    Job("train", launch=nodes(1, 2)[0], **small, output_dir=folder).succeeds()
    return folder


def on_two_nodes(options, folder, prepare=None, **extra):
    return [
        Job(
            "train",
            prepare,
            launch,
            **options | {"cache_dir": folder / f"cache{at}"},
            output_dir=folder / "run",
            **extra,
        )
        for at, launch in enumerate(nodes(2, 1))
    ]


def test_two_nodes_with_their_own_caches_equal_two_ranks_on_one(small, unbroken, two_ranks, tmp_path):
    for job in on_two_nodes(small, tmp_path):
        job.succeeds()
    assert same_results(two_ranks, tmp_path / "run")
    assert not same_results(unbroken, tmp_path / "run")
    first, second = (next(tmp_path.glob(f"cache{at}/*/pixels")).read_bytes() for at in range(2))
    assert first and first == second


def terminate_torchrun():
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(PATIENCE)


def test_sigterm_to_torchrun_stops_every_rank_and_the_run_resumes_exactly(small, two_ranks, tmp_path):
    job = Job("train", partial(during_epoch, 2, terminate_torchrun), nodes(1, 2)[0], **small, output_dir=tmp_path)
    assert job.wait() != 0
    assert any("stopped by SIGTERM" in line for line in job.errors), job.output
    assert all(line.endswith("with --resume.") for line in job.errors)
    resumed = Job("train", launch=nodes(1, 2)[0], **small, output_dir=tmp_path, resume=True)
    assert "Resuming after epoch 1 of 3" in resumed.succeeds()
    assert same_results(two_ranks, tmp_path)


def test_when_a_rank_is_killed_the_other_node_exits_and_says_why(small, tmp_path):
    """The ranks are fresh interpreters here, since those can hang on their way out, where forks do not."""
    survivor, victim = on_two_nodes(small | {"epochs": 10_000}, tmp_path, fresh=True)
    for _ in range(PATIENCE * 20):
        if "Epoch 2/" in survivor.output or not survivor.process.is_alive():
            break
        time.sleep(0.05)
    for children in Path(f"/proc/{victim.process.pid}/task").glob("*/children"):
        for rank in children.read_text().split():
            os.kill(int(rank), signal.SIGKILL)
    assert victim.wait() != 0 and survivor.wait() != 0
    (message,) = survivor.errors
    assert "another process of this job has stopped" in message and "with --resume" in message


def test_after_losing_rank_zero_two_nodes_resume_exactly(small, two_ranks, tmp_path):
    victim, survivor = on_two_nodes(small, tmp_path, partial(during_epoch, 3, partial(signal.raise_signal, 9)))
    assert victim.wait() != 0 and survivor.wait() != 0
    assert "another process of this job has stopped" in survivor.errors[0]
    for job in on_two_nodes(small, tmp_path, resume=True):
        job.succeeds()
    assert same_results(two_ranks, tmp_path / "run")
