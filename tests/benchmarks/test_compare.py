from argparse import Namespace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import compare
from benchmarks.floors.products import floor_step
from benchmarks.inputs import data_overrides
from benchmarks.settings import HIDDEN, JOBS
from distgnn import api
from distgnn.config.files import parse_overrides
from distgnn.distributed.communicator import Communicator
from distgnn.progress import Progress
from distgnn.training.trainer import build_task
from tests.graphs import write_node_set

NODES = 90  # so few that every product is torch's, and can be counted


@pytest.fixture
def sets(tmp_path):
    write_node_set(tmp_path / "ogbn_arxiv", NODES)
    return tmp_path


def operations(step):
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        step()
    return counter.get_total_flops()


@pytest.mark.parametrize("model", ["gcn", "lrga"])
def test_the_floor_replays_the_products_of_a_step(sets, model):
    name, job = JOBS[model]
    job = [*job, *data_overrides(name, sets)]
    inputs = api.prepare(job[0], parse_overrides(job[1:]), Progress())
    task = build_task(inputs.job, inputs.prepared, Communicator(), 0)
    whole = operations(lambda: next(task.losses(1)).backward())
    replayed = operations(floor_step(job)[0])
    assert replayed == whole > NODES * HIDDEN**2


@pytest.mark.slow
@pytest.mark.parametrize("model", ["gcn", "lrga", "gnamrff"])
def test_every_contender_trains_the_same_model(sets, model):
    options = Namespace(data=sets, threads=1, repeats=1, scaling=False)
    rows = dict(compare.contenders(model, options))
    assert list(rows) == [*compare.PEERS[model], "distgnn", "with evaluation"]
    assert len({figures["parameters"] for figures in rows.values()}) == 1
