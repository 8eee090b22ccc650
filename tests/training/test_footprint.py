"""The listed tensors against those that training really takes from its arenas."""

import weakref

import pytest

from distgnn.kernels import buffers, lowrank
from distgnn.models import sign
from distgnn.planner.activations import moments
from distgnn.planner.shares import Census
from distgnn.planner.workload import Workload
from tests.graphs import write_node_set
from tests.planning import prepared


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    path = write_node_set(tmp_path_factory.mktemp("footprint") / "set", 2000, 6000, training=1000)
    return {"data": {"path": path}, "model": {"name": "gcn", "hidden": 64}, "train": {"epochs": 2}}


@pytest.fixture
def alive(monkeypatch):
    """The bytes of all live arena tensors, after each allocation."""
    sizes, totals, take = {}, [], buffers.Arena.take

    def recorded(arena, shape, dtype):
        tensor = take(arena, shape, dtype)
        sizes[tensor.data_ptr()] = tensor.nbytes
        weakref.finalize(tensor.untyped_storage(), sizes.pop, tensor.data_ptr(), None)
        totals.append(sum(sizes.values()))
        return tensor

    monkeypatch.setattr(buffers.Arena, "take", recorded)
    # So that a small graph's tensors are treated as a large one's are.
    monkeypatch.setattr(buffers, "SMALLEST_POOLED_BYTES", 1 << 12)
    monkeypatch.setattr(lowrank, "_ROWS_AT_ONCE", 128)
    monkeypatch.setattr(sign, "_VALUES_AT_ONCE", 1 << 14)
    return totals


LINK = {"task": "link", "train__batch_size": 512, "train__steps": 1, "train__metric": "auc"}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model__layers": 6},
        {"model__layers": 6, "cluster__recompute": True},
        {"model__norm": "none", "model__input_dropout": 0.1},
        {"model__name": "sage"},
        {"model__name": "mlp"},
        {"model__lrga_rank": 16},
        {"model__lrga_rank": 16, "cluster__recompute": True},
        {"model__lrga_rank": 16, "model__name": "sage", "model__dropout": 0},
        {"model__name": "gnamrff"},
        {"model__name": "sign"},
        {"model__name": "sign", "model__layers": 3, "model__input_dropout": 0.1},
        {"model__name": "sign", "model__layers": 2, "cluster__recompute": True},
        {"model__name": "labelprop"},
        {"model__name": "mlp", "model__hidden": 2, "model__correct_and_smooth": True},
        {"model__name": "sign", "model__hidden": 2, "model__correct_and_smooth": True},
        {**LINK, "model__lrga_rank": 16, "model__dropout": 0},
        {**LINK, "model__decoder": "ncn"},
    ],
    ids=str,
)
def test_the_fullest_moment_is_the_real_one(job, train, alive, settings):
    inputs = prepared(job, **settings)
    census = Census(inputs.job, inputs.prepared)
    work = Workload(inputs.job, inputs.prepared, census.size)
    listed = moments(work, census.share(0, 1, census.size), "cluster__recompute" in settings)
    alive.clear()
    train(job, **settings)
    assert 4 * max(map(sum, listed)) == pytest.approx(max(alive), rel=0.1)
