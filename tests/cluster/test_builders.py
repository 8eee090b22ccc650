"""Hosts that share only S3 build the cache together, and lose only unfinished pieces."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests import small_pieces
from tests.cluster.conftest import BUILDER, PREPARER
from tests.cluster.store import BUCKET
from tests.graphs import losses

pytestmark = pytest.mark.slow

PARTS = 80
SETTINGS = {
    "model": {"name": "sign", "order": 2, "hidden": 8},
    "train": {"epochs": 3, "dtype": "float64"},
}


@pytest.fixture(scope="module")
def tables(store, tmp_path_factory):
    data = small_pieces.write_tables(folder := tmp_path_factory.mktemp("tables"), parts=PARTS)
    store.upload("tables", folder)
    return data, json.loads(json.dumps(data).replace(str(folder), f"s3://{BUCKET}/tables"))


@pytest.fixture
def job(cluster, tables):
    """With a cache of its own, on hosts that make small pieces."""
    job, hosts = cluster.job(), cluster.hosts
    job.cache = f"caches/{job.name}"
    own = {"data": tables[1], "cache_dir": f"s3://{BUCKET}/{job.cache}"}
    job.text = yaml.safe_dump(yaml.safe_load(job.text) | SETTINGS | own)
    for host in hosts:
        shutil.copytree(Path(small_pieces.__file__).parent, host.disk / "site")
    yield job
    for host in hosts:
        shutil.rmtree(host.disk / "site")


@pytest.fixture
def finish_as_one_host(job, store, tables, train, tmp_path):
    def finish():
        status, output = job.finish()
        assert status == 0, output
        alone = train(SETTINGS | {"data": tables[0], "cache_dir": str(tmp_path / "cache")})
        entries = f"{job.cache}/entries"
        manifests = {
            name: store.read(f"{entries}/{name}/entry.json") for name in store.names(entries)
        }
        found = {name: json.loads(text)["digest"] for name, text in manifests.items()}
        assert found == small_pieces.digests(tmp_path / "cache")
        history = map(json.loads, job.read("history.jsonl").splitlines())
        np.testing.assert_allclose([e["loss"] for e in history], losses(alone), rtol=0, atol=1e-8)
        return output

    return finish


def shares(output):
    """For each step, the pieces that each host built."""
    steps = re.findall(r"Pieces of the (\w+): (.*)", output)
    return [(step, list(map(int, re.findall(r"(\d+) on", hosts)))) for step, hosts in steps]


def kill_while_parsing(cluster, job, choose):
    """Return the number of pieces that were finished at least."""

    def finished():
        names, entries = cluster.store.names, f"{job.cache}/entries"
        return sum(len(names(f"{entries}/{name}")) for name in names(entries) if "pieces" in name)

    job.wait_for(lambda: cluster.processes(BUILDER), 1)
    victim = next(host for host in cluster.others if choose(host))
    job.wait_for(lambda: finished() >= 10, 0.05)
    count = finished()
    victim.kill()
    return count


def test_two_hosts_each_parse_sort_and_filter_half(job, finish_as_one_host):
    job.start("cluster.workers=2", attached=True)
    steps = shares(finish_as_one_host())
    assert [step for step, _ in steps] == ["parsing", "sorting", "hop", "hop"]
    assert sum(steps[0][1]) == PARTS - 1  # the first settles how the others are read
    for _, (one, other) in steps:
        assert abs(one - other) <= 1


def test_a_lost_builder_costs_its_unfinished_pieces(cluster, job, finish_as_one_host):
    job.start("cluster.workers=[2,3]", attached=True)
    kill_while_parsing(cluster, job, lambda host: not host.processes(PREPARER))
    output = finish_as_one_host()
    assert output.count("Going on without a builder") == 1
    assert "restart" not in output
    assert sum(shares(output)[0][1]) >= PARTS - 1 - 3
    assert len(shares(output)[-1][1]) == 2


def test_after_the_preparer_is_lost_another_goes_on(cluster, job, finish_as_one_host):
    job.start("cluster.workers=[2,3]", attached=True)
    finished = kill_while_parsing(cluster, job, lambda host: host.processes(PREPARER))
    output = finish_as_one_host()
    assert "restart 1 of" in output
    assert int(re.search(r"Reused (\d+) of", output)[1]) >= finished
