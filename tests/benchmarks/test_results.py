import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.results import __main__ as command
from benchmarks.results import measure
from benchmarks.results.page import draw
from benchmarks.results.published import PUBLISHED, SOURCES
from benchmarks.results.records import Record, read_records, write_records
from benchmarks.results.rows import Row, all_rows
from benchmarks.results.sets import FOLDERS, NotAtHand, Place, find
from distgnn.config.files import shipped_jobs
from distgnn.data.known import GENERATED
from distgnn.errors import DistgnnError, TrainingError

ROOT = Path(__file__).parents[2]
GCN = Record(
    "node", "accuracy", 0.8125, 0.005, 5, 200, 1234, 3.0, False, "2020-01-02", "a chip",
    Row("cora-gcn").digest, [],
)  # fmt: skip


def line_of(page, name):
    [line] = [line for line in page.splitlines() if line.startswith(f"| `{name}`")]
    return line


def write_paths(folder, name):
    """Forty paths of three nodes in TU's format, whose class is their first node's label."""
    folder.mkdir(parents=True)
    pairs = [(3 * g + a, 3 * g + b) for g in range(40) for a, b in ((1, 2), (2, 1), (2, 3), (3, 2))]
    tables = {
        "A": [f"{a}, {b}" for a, b in pairs],
        "graph_indicator": [g + 1 for g in range(40) for _ in range(3)],
        "node_labels": [label for g in range(40) for label in (g % 2, 2, 2)],
        "graph_labels": [g % 2 for g in range(40)],
    }
    for table, lines in tables.items():
        (folder / f"{name}_{table}.txt").write_text("".join(f"{line}\n" for line in lines))


@pytest.fixture
def arguments(tmp_path):
    write_paths(tmp_path / "data/tu/NCI1", "NCI1")
    places = {"--data": "data", "--runs": "runs", "--page": "page.md"}
    return [f"cache_dir={tmp_path}/cache", *(f"{k}={tmp_path / v}" for k, v in places.items())]


@pytest.fixture
def trained(monkeypatch):
    """Trains in this process, to spare the imports. Lists the rows that were trained."""
    names = []
    monkeypatch.setattr(command, "train", lambda a: (names.append(a[0]), measure.main(*a)))
    return names


def test_every_shipped_job_on_a_public_set_is_on_the_committed_page():
    page = (ROOT / "docs/results.md").read_text()
    for job in shipped_jobs():
        if not job.startswith("demo-"):
            assert line_of(page, job)
            assert Row(job).set_name in (*FOLDERS, *GENERATED)
    assert page == draw(read_records(ROOT / "docs/results.json")), "run: make results ARGS=--draw"


def test_every_published_figure_has_a_row_and_a_source():
    assert set(PUBLISHED) <= {row.name for row in all_rows([])}
    assert {figure.source for figure in PUBLISHED.values()} == set(SOURCES)


def test_a_stand_in_is_not_the_set_unless_only_unread_features_are_generated(tmp_path):
    folder, cache = tmp_path / "ogbn_arxiv", tmp_path / "cache"
    (folder / "raw").mkdir(parents=True)
    assert find("ogbn-arxiv", [tmp_path], cache, False) == Place(folder)
    (folder / "STAND_IN.txt").write_text("Not the real ogbn-arxiv. Generated: features.\n")
    with pytest.raises(NotAtHand, match="stand-in"):
        find("ogbn-arxiv", [tmp_path], cache, False)
    assert find("ogbn-arxiv", [tmp_path], cache, True) == Place()
    assert find("ogbn-arxiv", [tmp_path], cache, False, reads_features=False).path == folder
    (folder / "STAND_IN.txt").write_text("Generated: edges, features.\n")
    with pytest.raises(NotAtHand, match="stand-in"):
        find("ogbn-arxiv", [tmp_path], cache, False, reads_features=False)


def test_a_download_is_at_hand_only_once_it_is_whole(tmp_path):
    (tmp_path / "downloads/cora").mkdir(parents=True)
    with pytest.raises(NotAtHand, match="planetoid/cora"):
        find("cora", [], tmp_path, False)
    (tmp_path / "downloads/cora/ind.cora.x").touch()
    assert find("cora", [], tmp_path, False) == Place()


def test_what_may_not_be_the_published_set_is_marked(tmp_path):
    (tmp_path / "zinc/ZINC_train").mkdir(parents=True)
    assert "need not be" in find("zinc", [tmp_path], tmp_path, False).caveat
    assert "Generated" in find("tsp", [], tmp_path, False).caveat


def test_the_page_marks_what_a_reader_must_know():
    short, other = "zinc-lrga train.epochs=3", "zinc-lrga model.name=gin"
    zinc = replace(GCN, task="graph", metric="mae", test=0.5, deviation=None)
    page = draw(
        {
            "cora-gcn": GCN,
            short: replace(zinc, digest=Row.named(short).digest, notes=["<b>"]),
            other: replace(zinc, machine="another"),
        }
    )
    assert "| **81.25 ± 0.50** |  | 5 | 200 | 1,234 | 3 s |" in line_of(page, "cora-gcn")
    assert "**0.500** <sup>3</sup> | 0.367" in line_of(page, short)
    assert "**0.500** <sup>1,2</sup> |  |" in line_of(page, other)
    assert "1. The job's settings have changed since.\n2. This was measured on" in page
    assert "on another.\n3. \\<b\\>" in page
    assert "`make results JOBS=zinc-lrga DOWNLOAD=1`" in line_of(page, "zinc-lrga")


def test_it_goes_on_after_a_failure_and_keeps_the_other_rows(tmp_path, arguments, trained):
    write_records(tmp_path / "page.json", {"cora-gcn": GCN})
    write_paths(tmp_path / "data/tu/PROTEINS", "PROTEINS")
    (tmp_path / "data/tu/PROTEINS/PROTEINS_A.txt").write_text("damaged\n")
    quick = ["train.epochs=2", "train.runs=2", *arguments]
    with pytest.raises(TrainingError, match=r"above: proteins-gnamrff .*, cora-gcn [^,]*$"):
        command.main(["proteins-gnamrff", "cora-gcn", "nci1-gnamrff", *quick])
    name, records = "nci1-gnamrff train.epochs=2", read_records(tmp_path / "page.json")
    assert trained == ["proteins-gnamrff train.epochs=2", name]
    assert records.keys() == {"cora-gcn", name} and records["cora-gcn"] == GCN
    [metrics] = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/metrics.json")]
    line = line_of((tmp_path / "page.md").read_text(), name)
    assert f"{100 * metrics['test']:.2f} ± {100 * metrics['test_std']:.2f}" in line
    assert f"| 2 | 2 | {metrics['parameters']:,} |" in line and "clock" not in line

    command.main(["nci1-gnamrff", *quick])
    assert len(trained) == 2
    command.main(["nci1-gnamrff", "--again", *quick])
    assert len(trained) == 3


def test_with_no_data_it_trains_and_downloads_nothing(tmp_path, arguments, trained):
    shutil.rmtree(tmp_path / "data/tu")
    command.main(arguments)
    assert trained == []
    assert "DOWNLOAD=1" in line_of((tmp_path / "page.md").read_text(), "cora-gcn")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cora-gcnn"], "Did you mean cora-gcn"),
        (["train.epochs=1"], "Name the jobs"),
        (["cora-gcn", "data.path=x"], "cannot be set"),
        (["--data", "no/such/folder"], "is not a folder"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, arguments, words, message):
    with pytest.raises(DistgnnError, match=message):
        command.main([*words, *arguments])
    assert not (tmp_path / "page.md").exists()


@pytest.mark.slow
def test_it_resumes_after_a_kill(tmp_path, arguments):
    words = ["nci1-gnamrff", "train.epochs=50", "train.runs=10", *arguments]
    line = [sys.executable, "-m", "benchmarks.results", *words]
    with subprocess.Popen(line, cwd=ROOT, start_new_session=True) as process:
        while process.poll() is None and not list(tmp_path.glob("runs/*/checkpoints/run-1")):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert read_records(tmp_path / "page.json") == {}
    output = subprocess.check_output(line, cwd=ROOT, text=True)
    assert "run 1/10" not in output and "run 10/10" in output
    assert read_records(tmp_path / "page.json")["nci1-gnamrff train.epochs=50"].runs == 10
