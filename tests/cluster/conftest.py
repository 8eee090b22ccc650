"""A real Ray head with two more hosts, a laptop and an S3 store, which share nothing else."""

import json
import os
import secrets
import shutil
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import distgnn
from tests.cluster.hosts import DISK, Network, can_make_hosts, wait_for
from tests.cluster.store import BUCKET, Store
from tests.graphs import write_node_set

WORKER, PREPARER, BUILDER = (f"ray::Distgnn{kind}" for kind in ("Worker", "Preparer", "Builder"))
DRIVERS = ("distgnn train", "distgnn.launch.ray.driver")
_PATIENCE = 600


class Cluster:
    def __init__(self, network, store, data):
        self.network, self.data, self.token = network, data, secrets.token_hex(16)
        self.store = store
        network.environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token}
        self.laptop = network.add("laptop")  # it has no keys to the store
        network.environment |= self.store.environment
        self.head, self.others = network.add("head"), []
        self.url = f"http://{self.head.address}:8265"
        # With the least memory, so that another host prepares.
        self._start_ray(self.head, "--head", f"--dashboard-host={self.head.address}", memory=10**9)
        self.store.upload("set", data)
        self.mend()

    def _start_ray(self, host, *options, memory=2 * 10**9):
        sizes = ["--num-cpus=1", f"--memory={memory}", "--object-store-memory=80000000"]
        script = f'"$@" > {DISK}/ray.log 2>&1 < /dev/null'
        command = ["ray", "start", f"--node-ip-address={host.address}", *sizes, *options]
        command.append("--include-log-monitor=false")  # it polls, and cores are few
        done = host.run("sh", "-c", script, "start", *command)
        assert done.returncode == 0, (host.disk / "ray.log").read_text()

    def mend(self):
        """Replace the hosts that were killed."""
        self.others = [host for host in self.others if host.alive]
        while len(self.others) < 2:
            self.others.append(self.network.add("host"))
            self._start_ray(self.others[-1], f"--address={self.head.address}:6379")

    @property
    def hosts(self):
        return [host for host in (self.head, *self.others) if host.alive]

    def processes(self, *words):
        return [process for host in self.hosts for process in host.processes(*words)]

    def wait_until_idle(self):
        """No process of a job is left."""
        of_a_job = (WORKER, PREPARER, BUILDER, *DRIVERS)
        try:
            wait_for(lambda: not self.processes(*of_a_job), 60, 0.5)
        finally:  # so that one failure does not fail the tests after it
            for process in self.processes(*DRIVERS):
                process.kill()

    def job(self, task="node", **train):
        model = {"name": "gcn", "layers": 2, "hidden": 8, "lrga_rank": 2, "embedding": 4}
        train = {"epochs": 6, "dtype": "float64", "checkpoint_every": 2} | train
        if task == "link":
            train = {"batch_size": 80, "metric": "auc"} | train
        return Submission(self, {"task": task, "model": model, "train": train})


class Submission:
    """A job on the laptop, with a run folder of its own in the store."""

    def __init__(self, cluster, settings):
        self._cluster, self.settings, self.name = cluster, settings, uuid.uuid4().hex[:8]
        self.folder = f"runs/{self.name}"
        places = {"data": "set", "cache_dir": "cache", "run_dir": self.folder}
        places = {key: f"s3://{BUCKET}/{place}" for key, place in places.items()}
        job = settings | places | {"data": {"path": places["data"]}, "cluster": {"workers": 3}}
        self.file, self.text = f"{self.name}.yaml", yaml.safe_dump(job)

    def start(self, *overrides, attached=False, command="train", **options):
        """Submit it from the laptop or, if `attached`, run `command` on the head."""
        host, how = self._cluster.laptop, ["submit", self.file, "--address", self._cluster.url]
        if attached:
            host, how = self._cluster.head, [command, self.file, "cluster.address=auto"]
        (host.disk / "home" / self.file).write_text(self.text)
        self._log = host.disk / f"{self.name}-{uuid.uuid4().hex[:4]}.log"
        words = [sys.executable, "-m", "distgnn", *how, *overrides]
        with self._log.open("w") as log:
            self._command = host.start(*words, stdout=log, stderr=log, **options)
        return self

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, condition, every=0.25):
        """Until the condition holds, which must be while the command runs."""
        wait_for(lambda: self._command.poll() is not None or condition(), _PATIENCE, every)
        assert self._command.poll() is None, self.output

    def finish(self):
        status = self._command.wait(_PATIENCE)
        assert "Traceback" not in self.output, self.output
        return status, self.output

    def saved(self):
        """The last epoch with a finished checkpoint."""
        whole = [name for name, finished in self.checkpoints().items() if finished]
        return max((int(name.split("-")[1]) for name in whole), default=0)

    def read(self, name):
        return self._cluster.store.read(f"{self.folder}/{name}")

    def checkpoints(self):
        """Each one's name, with whether it is finished."""
        names, folder = self._cluster.store.names, f"{self.folder}/checkpoints/run-0"
        return {name: "shared.safetensors" in names(f"{folder}/{name}") for name in names(folder)}

    def assert_as_alone(self, train):
        """The result of one uninterrupted worker, with each epoch once."""
        alone = train(self.settings, data__path=str(self._cluster.data), cluster__threads=1)
        history, expected = (
            [json.loads(line) for line in text.splitlines()]
            for text in (self.read("history.jsonl"), (alone.path / "history.jsonl").read_text())
        )
        for key in ("epoch", "loss", "valid", "test"):
            np.testing.assert_allclose(
                *([line[key] for line in lines] for lines in (history, expected)), rtol=0, atol=1e-8
            )
        metrics = SimpleNamespace(**json.loads(self.read("metrics.json")))
        assert metrics.test == pytest.approx(alone.metrics["test"], abs=1e-8)
        return metrics


@pytest.fixture(scope="package")
def network(tmp_path_factory):
    if not shutil.which("weed") or not can_make_hosts():
        reason = "a cluster needs SeaweedFS's weed, unshare, ip and the right to make namespaces"
        (pytest.fail if os.environ.get("DISTGNN_TEST_CLUSTER") else pytest.skip)(reason)
    folder, package = tmp_path_factory.mktemp("cluster"), Path(distgnn.__file__).parent
    environment = {
        "PYTHONPATH": f"{package.parent}:{Path(__file__).parent}:{DISK}/site",
        "NUMBA_CACHE_LOCATOR_CLASSES": "compiled_kernels.Locator",
        "COMPILED_KERNELS": str(package / "kernels/cpu/__pycache__"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "AWS_EC2_METADATA_DISABLED": "true",
        "OMP_NUM_THREADS": "1",
        "REPORTER_UPDATE_INTERVAL_MS": "600000",
        "RAY_enable_metrics_collection": "0",
        # Notice a lost host in about 20 s, not 60.
        "RAY_health_check_period_ms": "1000",
        "RAY_health_check_timeout_ms": "6000",
        "RAY_health_check_failure_threshold": "3",
    }
    network = Network(folder, environment)
    try:
        yield network
    finally:
        network.close()


@pytest.fixture(scope="package")
def store(network):
    store = Store(network.add("store"), shutil.which("weed"))
    store.wait()
    return store


@pytest.fixture(scope="package")
def running_cluster(network, store, tmp_path_factory):
    return Cluster(network, store, Path(write_node_set(tmp_path_factory.mktemp("data") / "set")))


@pytest.fixture
def cluster(running_cluster):
    running_cluster.mend()
    yield running_cluster
    running_cluster.wait_until_idle()
