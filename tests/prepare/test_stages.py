import os
from pathlib import Path

import numpy as np
import pytest
import torch

from distgnn import api, pieces
from distgnn.cache.store import Cache
from distgnn.graph.cached import read_partition
from distgnn.progress import Progress
from tests.data.writers import write_ogb_nodes
from tests.graphs import dense_adjacency, dense_operator, losses, random_edges, write_node_set


@pytest.fixture
def job(tmp_path):
    return {
        "data": {"path": write_node_set(tmp_path / "set", suffix=".csv")},
        "model": {"name": "gcn", "hidden": 8},
        "train": {"epochs": 2},
        "cache_dir": str(tmp_path / "cache"),
    }


def entries(job):
    return [listing.label for listing in Cache(Path(job["cache_dir"])).list()]


def test_rate_seed_and_workers_build_nothing(train, job):
    assert train(job).metrics["cache"] == {"graph": "built", "partition": "built", "hops": "built"}
    again = train(job, train__lr=0.1, train__seed=3, cluster__workers=2)
    assert again.metrics["cache"] == {"graph": "hit", "partition": "hit", "hops": "hit"}


def test_a_higher_order_adds_only_its_hops_and_models_share_them(train, job):
    train(job)
    before = entries(job)
    assert train(job, model__name="sign", model__order=1).metrics["cache"]["hops"] == "hit"
    train(job, model__name="gnamrff", model__order=3, model__filter="laplacian")
    assert sorted(label[:5] for label in set(entries(job)) - set(before)) == ["hop 2", "hop 3"]
    assert len(entries(job)) == len(before) + 2


def test_a_changed_file_of_the_same_size_and_time_is_read_again(train, job):
    first, file = train(job), Path(job["data"]["path"]) / "raw/node-feat.csv"
    status = file.stat()
    file.write_text(file.read_text().replace("1", "2"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    second = train(job)
    assert set(second.metrics["cache"].values()) == {"built"}
    assert losses(second) != losses(first)


@pytest.mark.parametrize(("model", "norm"), [("gnamrff", "symmetric"), ("sage", "mean")])
def test_hops_built_in_many_blocks_are_the_dense_powers(job, monkeypatch, model, norm):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 250)
    prepared = api.prepare(
        job, {"model.name": model, "train.dtype": "float64"}, Progress()
    ).prepared
    operator = dense_operator(dense_adjacency(random_edges(120, 300), 120), norm)
    expected = torch.tensor(prepared.graph["features"]).double()
    assert prepared.hops[norm]
    for entry in prepared.hops[norm]:
        expected = operator @ expected
        np.testing.assert_allclose(entry["hop"], expected, atol=1e-13)


def test_one_partition_gives_every_worker_count_a_small_cut_and_even_work(job, tmp_path):
    side = 48
    grid = np.random.default_rng(0).permutation(side**2).reshape(side, side)
    pairs = [(grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1])]
    edges = np.concatenate([np.stack(pair, -1).reshape(-1, 2) for pair in pairs])
    folder = write_ogb_nodes(
        tmp_path / "grid", edges, np.ones((side**2, 1)), grid.ravel() % 2, [0], [1], [2]
    )
    entry = api.prepare(job, {"data.path": str(folder)}, Progress()).prepared.partition
    partition = read_partition(entry)
    for workers in (2, 3, 4, 8):
        sizes = np.diff(partition.bounds(workers))
        owner = np.repeat(np.arange(workers), sizes)[np.argsort(partition.order)]
        # A random assignment would cut half of the edges, or more.
        assert (owner[edges[:, 0]] != owner[edges[:, 1]]).mean() < 0.07
        assert sizes.max() < 1.1 * sizes.mean()
