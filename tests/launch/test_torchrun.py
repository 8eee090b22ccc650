"""Real torchrun, in a network namespace of its own: its store asks DNS about each client."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from tests.graphs import losses, write_node_set

OFFLINE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]


@pytest.fixture
def job(tmp_path):
    return {
        "data": {"path": write_node_set(tmp_path / "set")},
        "model": {"name": "gcn", "hidden": 12},
        "train": {"epochs": 6, "dtype": "float64"},
        "cluster": {"device": "cpu"},
    }


@pytest.fixture
def torchrun(tmp_path, job):
    try:
        subprocess.run([*OFFLINE, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("a private network namespace needs unshare, ip and the right to use them")
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job | {"run_dir": str(tmp_path / "ranks")}))
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--master-addr=127.0.0.1", "--master-port=29500"]
    command = [*OFFLINE, *launcher, *meeting, "-m", "distgnn", "train", tmp_path / "job.yaml"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return lambda *overrides: subprocess.run(
        [*command, *overrides], env=environment, capture_output=True, text=True, timeout=240
    )


def test_two_ranks_train_as_one_worker_does_and_one_of_them_talks(torchrun, train, job, tmp_path):
    alone, done = train(job), torchrun()
    assert done.returncode == 0, done.stderr
    ranks = SimpleNamespace(path=tmp_path / "ranks")
    np.testing.assert_allclose(losses(ranks), losses(alone), rtol=0, atol=1e-8)
    assert done.stdout.count("2 on cpu") == done.stdout.count("epoch 6/6") == 1
    assert yaml.safe_load((ranks.path / "job.yaml").read_text())["cluster"]["workers"] == 2


@pytest.mark.slow
def test_an_error_ends_all_ranks_with_one_message(torchrun):
    done = torchrun("train.lr=1.0e+300")
    assert done.returncode != 0
    assert done.stderr.count("training diverged") == 1
    assert "[rank" not in done.stderr  # how torch marks a worker's traceback
