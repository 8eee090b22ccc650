import pytest
import typer
from typer.testing import CliRunner

from distgnn.cli.plan import plan
from distgnn.errors import JobError


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(plan)
    return lambda command: CliRunner().invoke(app, command, catch_exceptions=False).output


def _table(output):
    return [line.split() for line in output.splitlines() if line[:1].isdigit()]


def test_prints_a_row_for_each_worker_and_trains_nothing(run, tmp_path):
    output = run("demo-lrga cluster.workers=3")
    assert [row[0] for row in _table(output)] == ["0", "1", "2"]
    assert sum(int(row[1].replace(",", "")) for row in _table(output)) == 3000
    assert "peak memory" in output
    assert "Scaled" not in output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_its_advice_fits(run):
    command = "demo-lrga model.layers=5 --nodes 10000000 --memory 8GiB"
    output = run(command)
    assert "Scaled to 10,000,000 nodes" in output
    assert "at most 8.6 GB each" in output
    advice = [line[line.index("cluster.") :] for line in output.splitlines() if "cluster." in line]
    tables = [_table(run(f"{command} {settings}")) for settings in advice]
    assert len(tables[0]) > len(tables[1]) > 1  # recomputing saves workers
    assert all(row[-1] == "GB" and float(row[-2]) <= 8.6 for table in tables for row in table)
    assert "no number up to 64" in run("demo-lrga --memory 100MB")


def test_a_range_of_workers(run):
    needed = " ".join(_table(run("demo-lrga"))[0][-2:])
    output = run("demo-lrga cluster.workers=[1,4]")
    assert len(_table(output)) == 4
    assert f"On 1 worker, the least allowed, the largest needs {needed}." in output


def test_a_collection_is_planned_by_its_batches(run):
    job = "cluster-lrga data.max_graphs=12 cluster.device=cpu train.batch_size=4"
    alone, shared = (_table(run(f"{job} cluster.workers={count}")) for count in (1, 2))
    assert len(shared) == 2
    assert int(shared[0][1]) == pytest.approx(int(alone[0][1]) / 2, abs=1)
    assert float(shared[0][-2]) < float(alone[0][-2])
    with pytest.raises(JobError, match="this is a collection"):
        run(f"{job} --memory 1GB")


@pytest.mark.parametrize("size", ["16", "lots", "0GB", "-1GB", "1e9GB"])
def test_memory_needs_a_size_and_a_unit(run, size):
    with pytest.raises(JobError, match="such as 16GB"):
        run(f"demo-lrga --memory={size}")
