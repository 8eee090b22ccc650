import numpy as np
import pytest
from safetensors.numpy import load_file

from distgnn import api
from distgnn.distributed.clock import Clock, divide
from distgnn.graph.cached import read_partition
from distgnn.prepare.formats import read_adjacency
from distgnn.progress import Progress
from tests.graphs import predictions, write_node_set
from tests.users_tables import table_job


def test_the_shortest_stay_is_exchange_and_the_rest_is_waiting():
    clocks = [Clock(), Clock()]
    for clock, stops in zip(clocks, ([1, 5], [3, 2]), strict=True):
        clock.stops.extend(stops)
        clock.elapsed, clock.blocked = 20, 2 * sum(stops)  # half of the stops are forgotten
    assert divide(clocks) == [
        {"compute": 8, "exchange": 6, "waiting": 6},
        {"compute": 10, "exchange": 6, "waiting": 4},
    ]


def test_each_worker_reports_its_time_and_its_part(train, tmp_path):
    run = train(table_job(tmp_path), cluster__workers=2)
    prepared = api.reopen(run.path, {}, False, Progress()).prepared
    partition, adjacency = read_partition(prepared.partition), read_adjacency(prepared.graph)
    owner = (partition.position >= partition.bounds(2)[1]).astype(int)
    receivers = np.repeat(owner, np.diff(adjacency.indptr))
    assert len(run.metrics["by_worker"]) == 2
    for rank, worker in enumerate(run.metrics["by_worker"]):
        senders = adjacency.indices[receivers == rank]
        foreign = senders[owner[senders] != rank]
        counts = [worker[key] for key in ("nodes", "edges", "cut_edges", "halo_nodes")]
        assert counts == [sum(owner == rank), len(senders), len(foreign), len(set(foreign))]
        times = [worker[f"{kind}_seconds"] for kind in ("compute", "exchange", "waiting")]
        assert min(times[:2]) > 0 and sum(times) == pytest.approx(worker["seconds"])
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "Worker 1" in page and "Partition balance" in page


@pytest.mark.parametrize("counts", [{"workers": 1, "threads": 2}, {"workers": 3, "threads": 1}])
@pytest.mark.parametrize("model", [{"name": "gnamrff"}, {"name": "gat", "lrga_rank": 4}], ids=str)
def test_the_recorded_counts_repeat_a_run_bit_for_bit(train, tmp_path, model, counts):
    data = {"path": write_node_set(tmp_path / "set", nodes=1200, edges=5000, training=700)}
    job = {"data": data, "model": model | {"hidden": 16}, "train": {"epochs": 4}}
    first = train(job | {"cluster": counts})
    assert {key: first.metrics[key] for key in counts} == counts
    runs = first, train(job | {"cluster": counts})
    one, other = (load_file(run.path / "model.safetensors") for run in runs)
    assert {k: v.tobytes() for k, v in one.items()} == {k: v.tobytes() for k, v in other.items()}
    assert predictions(runs[0]).equals(predictions(runs[1]))
