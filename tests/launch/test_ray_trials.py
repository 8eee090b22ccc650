"""`distgnn tune` on a real Ray. Its logic is tested without one, in tests/tuning."""

import signal
import warnings
from functools import partial
from threading import Event

import pandas as pd
import pytest
import yaml

from distgnn import api
from distgnn.errors import ClusterError
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.launch.ray.client import run_on_ray
from distgnn.launch.ray.request import Request
from distgnn.progress import Progress
from tests.cluster.hosts import wait_for
from tests.launch.command import assert_only_loopback, start, tracing
from tests.users_tables import table_job

MODEL = """
import os, pathlib, torch

class Net(torch.nn.Linear):
    def __init__(self, inputs, outputs, fate="lives"):
        super().__init__(inputs, outputs)
        with open({log!r}, "a") as log:
            print(os.getpid(), file=log)
        if fate == "raises":
            raise ValueError("no luck")
        once = pathlib.Path({log!r} + ".died")
        if fate == "dies" or (fate == "dies once" and not once.exists()):
            if fate == "dies once":
                once.touch()
            os._exit(1)

    def forward(self, graph, x):
        return super().forward(x)
"""


def write_job(tmp_path, search, own=False):
    job = table_job(tmp_path) | {"search": search, "run_dir": "ray", "cluster": {"device": "cpu"}}
    job["model"] = {"name": "fated:Net"} if own else {"name": "gnamrff", "frequencies": 4}
    (tmp_path / "fated.py").write_text(MODEL.format(log=str(tmp_path / "pids")))
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    return job


def finish(process, family):
    try:
        _, errors = process.communicate(timeout=400)
    finally:
        process.kill()
    assert (process.returncode, errors, family()) == (0, "", [])


def trials(folder):
    return pd.read_csv(folder / "trials.csv").drop(columns=["seconds", "epoch_seconds"])


def test_trials_share_a_process_outlive_a_failure_and_contact_only_loopback(tmp_path):
    write_job(tmp_path, {"grid": {"model.args.fate": ["lives", "raises", "thrives"]}}, own=True)
    wrapper = [*tracing(tmp_path), "env", "OMP_NUM_THREADS=1"]
    finish(*start(tmp_path, "tune", "job.yaml", wrapper=wrapper))
    table = trials(tmp_path / "ray")
    assert list(table.state) == ["complete", "failed", "complete"]
    assert "no luck" in table.error[1]
    assert len(set((tmp_path / "pids").read_text().split())) == 1
    assert not list((tmp_path / "home").iterdir())
    assert_only_loopback(tmp_path)


@pytest.mark.slow
def test_a_trial_whose_worker_dies_is_started_again_and_then_given_up(tmp_path):
    write_job(tmp_path, {"grid": {"model.args.fate": ["dies", "dies once", "lives"]}}, own=True)
    finish(*start(tmp_path, "tune", "job.yaml", "cluster.restarts=1"))
    table = trials(tmp_path / "ray")
    assert list(table.state) == ["failed", "complete", "complete"]
    assert "worker was lost" in table.error[0]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_search_on_two_workers_stops_cleanly_and_resumes_on_one(tmp_path, number):
    job = write_job(tmp_path, {"trials": 25, "parallel": 1})
    process, family = start(tmp_path, "tune", "job.yaml", "cluster.workers=2")
    table = tmp_path / "ray/trials.csv"
    try:
        wait_for(lambda: table.exists() and table.read_text().count("\n") > 3, 300, 0.02)
        process.send_signal(number)
        _, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert number == signal.SIGKILL or (process.returncode, errors[:8]) == (130, "Stopped.")
    wait_for(lambda: not family(), 30)
    assert not (tmp_path / "ray/best.yaml").exists()
    finish(*start(tmp_path, "tune", "job.yaml"))
    api.tune(job, {"run_dir": str(tmp_path / "alone")}, Progress())
    pd.testing.assert_frame_equal(trials(tmp_path / "ray"), trials(tmp_path / "alone"))


def trial_of_two_ranks(fate, comm, *_):
    """Rank 0 stands for one that waits in NCCL, which does not notice that a peer has left."""
    if comm.rank == 1:
        warnings.warn(f"No kernel for sums on cuda:1. It is {fate}", KernelFallback, stacklevel=1)
    if fate == "lives":
        return comm.all_gather_object(comm.rank)
    if comm.rank == 1:
        raise ValueError("no luck") if fate == "raises" else ClusterError("NCCL says no")
    Event().wait()


class ListedTrials:
    def __init__(self, *fates):
        self._waiting, self.remaining, self.outcomes = list(enumerate(fates)), len(fates), []

    def ready(self):
        while self._waiting:
            number, fate = self._waiting.pop(0)
            yield number, partial(trial_of_two_ranks, fate)

    def record(self, number, outcome):
        self.outcomes.append(outcome)


@pytest.mark.slow
def test_one_ranks_error_ends_its_trial_and_a_set_up_error_the_search():
    request = Request(None, 2, 2, False, 1, wait=0, restarts=5, timeout=600, parallel_trials=1)
    listed, log = ListedTrials("raises", "lives", "cannot connect"), []
    with pytest.warns(KernelFallback) as shown, pytest.raises(ClusterError, match="NCCL says no"):
        run_on_ray(request, listed, Progress(), Event(), log.append)
    failure, result = listed.outcomes
    assert str(failure).endswith("ValueError: no luck")
    assert result == [0, 1]
    assert log[0].count(b"ValueError: no luck") == 1  # it was not tried again
    assert [str(w.message) for w in shown if w.category is KernelFallback] == [
        "No kernel for sums on cuda:1. It is raises"
    ]
