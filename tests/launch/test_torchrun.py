"""Real torchrun, in a network namespace of its own: its store asks DNS about each client."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import distgnn
from distgnn.config.job import ClusterConfig
from distgnn.launch import resources
from distgnn.launch import torchrun as launch
from distgnn.progress import Progress
from tests.cluster.hosts import DISK, Network, can_make_hosts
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
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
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


TWO_CALLS = """
import json, os, warnings
from threading import Event
from distgnn.config.job import ClusterConfig
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.launch import torchrun
from distgnn.progress import Progress

def interfaces(comm, *_):
    if comm.rank:
        warnings.warn(f"No kernel for sums on cuda:1. See /tmp/{comm.rank}", KernelFallback)
    comm.barrier()
    warnings.warn(f"No kernel for sums on cuda:{comm.rank}. Once more", KernelFallback)
    return comm.all_gather_object(os.environ["GLOO_SOCKET_IFNAME"])

def ranks(comm, *_):
    return comm.all_gather_object(comm.rank)

cluster = ClusterConfig(device="cpu", timeout=60)
run = lambda work: torchrun.run(lambda launch: launch(cluster)(work, Progress(), Event()))
print(json.dumps([run(interfaces), run(ranks)]))
"""


@pytest.mark.slow
def test_two_hosts_whose_names_mean_loopback_launch_twice_and_warn_once(tmp_path):
    if not can_make_hosts():
        pytest.skip("hosts need unshare, ip and the right to make namespaces")
    package = str(Path(distgnn.__file__).parents[1])
    network = Network(tmp_path, {"PYTHONPATH": package, "OMP_NUM_THREADS": "1"})
    try:
        main, other = hosts = [network.add("main"), network.add("other")]
        started = []
        for rank, host in enumerate(hosts):
            # As Debian and Ubuntu write it.
            names = {"localhost": "127.0.0.1", main.name: main.address, other.name: other.address}
            lines = (f"{ip} {name}\n" for name, ip in (names | {host.name: "127.0.1.1"}).items())
            (host.disk / "hosts").write_text("".join(lines))
            host.must("mount", "--bind", f"{DISK}/hosts", "/etc/hosts")
            (host.disk / "script.py").write_text(TWO_CALLS)
            where = ["--nnodes=2", f"--node-rank={rank}", f"--master-addr={main.name}"]
            command = [sys.executable, "-m", "torch.distributed.run", *where, f"{DISK}/script.py"]
            started.append(host.start(*command))
        outputs, errors = zip(*(rank.communicate(timeout=240) for rank in started), strict=True)
    finally:
        network.close()
    assert [rank.returncode for rank in started] == [0, 0], errors
    assert [json.loads(output) for output in outputs] == [[["eth0", "eth0"], [0, 1]]] * 2
    assert [text.count("KernelFallback: No kernel for sums") for text in errors] == [0, 1]


@pytest.mark.parametrize(
    ("gpus", "local_rank", "others_share", "expected"),
    [
        (2, 1, False, ("cuda:1", None)),
        (1, 0, False, ("cuda:0", None)),
        (2, 3, False, ("cuda:1", "gloo")),
        (2, 0, True, ("cuda:0", "gloo")),
    ],
)
def test_all_ranks_take_gloo_if_any_two_share_a_gpu(
    monkeypatch, gpus, local_rank, others_share, expected
):
    for module in (launch, resources):
        monkeypatch.setattr(module, "find_gpus", lambda: resources.Gpus(gpus))
    for name in ("open_device", "set_threads", "use_interface_of", "_own_address"):
        monkeypatch.setattr(launch, name, lambda _: None)
    monkeypatch.setattr(launch, "process_group", lambda *given: nullcontext(given[3:5]))
    monkeypatch.setenv("LOCAL_RANK", str(local_rank))
    store = SimpleNamespace(rank=0, world_size=4, all_gather=lambda _, own: [own, others_share])
    device, backend = launch._run_rank(
        store, ClusterConfig(device="cuda"), lambda comm, *_: comm, Progress(), None
    )
    assert (str(device), backend) == expected
