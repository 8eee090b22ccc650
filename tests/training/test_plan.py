import numpy as np
import pytest

from distgnn.errors import JobError
from distgnn.graph.cached import read_partition
from tests import planning
from tests.graphs import random_edges, write_node_set
from tests.planning import planner, prepared

NODES, EDGES = 400, 900


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    path = write_node_set(tmp_path_factory.mktemp("plan") / "set", NODES, EDGES, training=60)
    return {"data": {"path": path}, "model": {"name": "gcn"}, "cluster": {"device": "cpu"}}


@pytest.mark.parametrize("workers", [1, 2, 3, 40])
def test_counts_match_sets_of_original_ids(job, workers):
    neighbours = [set() for _ in range(NODES)]
    for u, v in random_edges(NODES, EDGES).tolist():
        if u != v:
            neighbours[u].add(v)
            neighbours[v].add(u)
    partition = read_partition(prepared(job).prepared.partition)
    expected = []
    for ids in np.split(partition.order, partition.bounds(workers)[1:-1]):
        reached = set().union(*(neighbours[node] for node in ids))
        edges = sum(len(neighbours[node]) for node in ids)
        expected.append((len(ids), edges, len(reached - set(ids.tolist()))))
    assert [(w.nodes, w.edges, w.halo) for w in planner(job).plan(workers).workers] == expected


def test_a_model_without_neighbours_shares_nodes_evenly(job):
    planned = planner(job, model__name="gnamrff").plan(3)
    assert [w.nodes for w in planned.workers] == [20 + 57 + 57, 20 + 57 + 57, 20 + 56 + 56]
    assert {(w.edges, w.halo) for w in planned.workers} == {(0, 0)}
    assert planned.traffic.halos == [0, 0, 0]


def _sent_in_an_epoch(train, gloo, job, settings):
    """What each of three workers sends in two epochs beyond what it sends in one."""
    totals = []
    for epochs in (1, 2):
        for process in gloo._processes:
            process.submit(planning.start_meter).result()
        try:
            run = train(
                job, **settings, cluster__workers=3, train__epochs=epochs, train__eval_every=9
            )
        finally:
            totals.append([p.submit(planning.stop_meter).result() for p in gloo._processes])
    return [longer - shorter for shorter, longer in zip(*totals, strict=True)], run


LINK = {"task": "link", "train__batch_size": 128, "train__metric": "auc"}


@pytest.mark.parametrize(
    "settings",
    [
        {"model": {"hidden": 8}},
        {"model": {"hidden": 8, "input_dropout": 0.1, "layers": 4}, "cluster__recompute": True},
        {"model": {"name": "sage", "hidden": 4, "embedding": 3}, "cluster__recompute": True},
        {"model": {"hidden": 8, "lrga_rank": 2}, "cluster__recompute": True},
        {"model": {"hidden": 8}, "train__dtype": "bfloat16"},
        {"model": {"name": "gnamrff", "embedding": 2, "frequencies": 4, "order": 2}},
        {"model": {"hidden": 8}, **LINK, "train__hide_edges": True},
    ],
    ids=str,
)
def test_traffic_is_what_real_workers_send(job, train, gloo, settings):
    sent, run = _sent_in_an_epoch(train, gloo, job, settings)
    planned = planner(job, **settings).plan(3)
    assert planned.traffic.halos == [counts["halo"] for counts in sent]
    assert all(counts["halo"] for counts in sent)
    pairs = np.mean([counts["pairs"] for counts in sent])
    assert planned.traffic.pairs == pytest.approx(pairs, rel=0.25)
    if "task" not in settings:
        embeddings = NODES * settings["model"].get("embedding", 0)
        assert planned.traffic.gradients == 4 * (run.metrics["parameters"] - embeddings)


def test_rows_that_attention_fetches_are_halo_traffic(job, train, gloo):
    settings = {"model": {"name": "gat", "hidden": 8}}
    sent, _ = _sent_in_an_epoch(train, gloo, job, settings)
    planned = planner(job, **settings).plan(3).traffic
    assert (planned.halos, planned.pairs) == ([counts["values"] for counts in sent], 0)


def test_labelprops_traffic_is_that_of_its_spreading(job, train, gloo):
    settings = {"model": {"name": "labelprop", "iterations": 4}}
    for process in gloo._processes:
        process.submit(planning.start_meter).result()
    try:
        train(job, **settings, cluster__workers=3)
    finally:
        sent = [p.submit(planning.stop_meter).result()["halo"] for p in gloo._processes]
    assert all(sent) and planner(job, **settings).plan(3).traffic.halos == sent


def test_scaling_keeps_proportions(job):
    small, large = planner(job).plan(3), planner(job, {"nodes": 1000 * NODES}).plan(3)
    assert large.traffic.halos == [1000 * sent for sent in small.traffic.halos]
    for before, after in zip(small.workers, large.workers, strict=True):
        for figure in ("nodes", "edges", "halo"):
            assert getattr(after, figure) == 1000 * getattr(before, figure)


def test_more_edges_fill_the_halo_but_never_overfill_it(job):
    usual = planner(job, {"nodes": 10**6}).plan(3).workers
    dense = planner(job, {"nodes": 10**6, "edges": 10**9}).plan(3).workers
    assert sum(w.edges for w in dense) == pytest.approx(2 * 10**9, abs=3)
    for before, after in zip(usual, dense, strict=True):
        assert before.halo < after.halo <= 10**6 - after.nodes


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.slow
def test_fewest_fits_and_no_fewer_do(job, recompute):
    large = planner(job, {"nodes": 10**7}, model__lrga_rank=50, cluster__recompute=recompute)
    memory = 16 * 10**9
    fewest = large.fewest(memory, recompute)
    needs = [max(w.needed for w in large.plan(n).workers) for n in range(1, fewest + 1)]
    assert needs[-1] <= memory < min(needs[:-1])
    assert large.fewest(10**8, recompute) is None


@pytest.mark.parametrize(
    ("sizes", "settings", "message"),
    [
        ({"nodes": 2**31}, {}, "--nodes"),
        ({"nodes": 10, "edges": 46}, {}, "at most 45"),
        ({"training": NODES + 1}, {}, "--train-nodes"),
        ({"classes": 5}, LINK, "for node tasks"),
        ({"features": 10**15}, {}, "does not fit"),
    ],
)
def test_impossible_sizes_are_refused(job, sizes, settings, message):
    with pytest.raises(JobError, match=message):
        planner(job, sizes, **settings)
