"""The count of a step's bytes sees what it is there to catch."""

import pytest

from benchmarks import traffic
from benchmarks.gpu.graphs import Shape, graph_file
from distgnn.distributed import halo
from distgnn.kernels import norm

# At products' density, so small a graph would have every node in every halo.
SPARSE = Shape("sparse", 4000, 30_000, 300, features=100, classes=47, train_share=0.08)


@pytest.fixture
def run(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "traffic"
    options = [f"--data={graph_file(SPARSE, folder).path}", f"--folder={folder}"]
    return lambda *models: traffic.main([*options, "--models", *models])


def test_the_kernels_write_less_than_plain_torch(run, capsys):
    assert run("gcn", "gat", "gnamrff") == 0
    assert len(capsys.readouterr().out.splitlines()) == 2 + 3 * 2


def test_dropout_without_its_kernel_fails_it(run, monkeypatch):
    monkeypatch.setattr(norm, "triton_serves", lambda *_: False)
    assert run("mlp") == 1


def test_a_halo_in_many_pieces_fails_it(run, monkeypatch):
    monkeypatch.setattr(halo, "_gpu_transfer_rows", lambda _: 1)
    assert run("gcn") == 1
