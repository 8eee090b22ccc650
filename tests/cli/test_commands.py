import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from distgnn.cli.main import main
from tests.damage import contents
from tests.graphs import write_node_set


@pytest.fixture
def distgnn(monkeypatch, capsys, tmp_path):
    """Runs a command. Returns 0 or its error message, and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["distgnn", *command.split()])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, capsys.readouterr().out

    return run


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "distgnn", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "numba", "ray", "pyarrow", "pydantic"}


def test_prepare_train_and_cache(distgnn):
    assert "hops   built" in distgnn("prepare demo-gnamrff")[1]
    status, output = distgnn("train demo-gnamrff train.epochs=3 train.runs=2 run_dir=out")
    assert status == 0
    for expected in ("run 2/2  epoch 3/3", "test accuracy", "±", "graph hit, hops hit", "/out"):
        assert expected in output
    assert "\x1b" not in output
    listing = distgnn("cache")[1]
    assert "hop 4 of demo" in listing
    assert "6 entries" in listing
    assert distgnn("cache remove hops")[0] == 0
    assert "1 entries" in distgnn("cache list")[1]
    assert "no entry 'hops'" in distgnn("cache remove hops")[0]
    own = [Path("cache/distgnn", name) for name in ("entries/diary", "downloads/photos")]
    for folder in own:
        folder.mkdir(parents=True)
    assert distgnn("cache remove --all")[0] == 0
    assert all(folder.exists() for folder in own)
    assert "0 entries" in distgnn("cache")[1]


def first_line(path, text):
    path.write_text(text + "\n" + path.read_text().partition("\n")[2])


@pytest.mark.parametrize(
    ("spoil", "overrides", "words"),
    [
        (None, "model.hiden=3", "model.hidden"),
        (None, "train.lr=fast", "train.lr"),
        (None, "train.lr=1e38", "diverged"),
        (None, "model.hidden=10000000000", "out of memory"),
        (None, "run_dir=~nobody-at-all/a", "run_dir"),
        (None, "data.split=4", "data.split"),
        (None, "run_dir=set/raw/edge.csv/run", "run_dir"),
        (None, "cache_dir=set/raw/edge.csv/cache", "cache_dir"),
        (lambda raw: (raw / "node-label.csv").unlink(), "", "node-label"),
        (lambda raw: (raw / "edge.csv").write_text("0,1\n"), "", "edge.csv"),
        (lambda raw: first_line(raw / "edge.csv", "0,120"), "", "row 1"),
        (lambda raw: first_line(raw / "node-feat.csv", "0,0,nan,0,0,0"), "", "row 1"),
        pytest.param(
            None,
            "cluster.device=cuda",
            "no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_ends_in_one_line(distgnn, spoil, overrides, words):
    write_node_set(Path("set"), suffix=".csv")
    if spoil:
        spoil(Path("set/raw"))
    message, _ = distgnn(f"train demo-lrga data.path=set {overrides}")
    assert message.startswith("Error: ")
    assert words in message
    assert "\n" not in message
    assert not list(Path().rglob("metrics.json"))


def test_data_too_large_for_memory_ends_in_one_line(distgnn, monkeypatch):
    monkeypatch.setattr("distgnn.data.synthetic.demo.read", lambda: bytearray(1 << 60))
    assert distgnn("prepare demo-lrga")[0].startswith("Error: Out of memory")


@pytest.mark.parametrize("full", [False, True], ids=["closed pipe", "full disk"])
def test_a_run_outlives_its_standard_output(distgnn, monkeypatch, full):
    if full and not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    reader, writer = os.pipe()
    os.close(reader)
    with (
        os.fdopen(writer, "w") as pipe,
        Path("/dev/full" if full else os.devnull).open("w") as disk,
    ):
        monkeypatch.setattr(sys, "stdout", disk if full else pipe)
        status, _ = distgnn("train demo-lrga train.epochs=2 run_dir=out")
    assert "standard output: No space left" in status if full else status == 0
    assert Path("out/metrics.json").exists()


@pytest.mark.parametrize(
    "command", ["predict --out a.csv", "explain --out a.parquet", "report --out a.html"]
)
def test_only_distgnns_own_output_is_replaced_without_asking(distgnn, command):
    out, command = Path(command.split()[-1]), f"{command} run"
    distgnn("train demo-gnamrff train.epochs=1 model.order=1 model.frequencies=2 run_dir=run")
    assert distgnn(command)[0] == distgnn(command)[0] == 0
    written = out.read_bytes()
    out.write_text("mine")
    assert "--overwrite" in distgnn(command)[0]
    assert out.read_text() == "mine"
    assert distgnn(f"{command} --overwrite")[0] == distgnn(command)[0] == 0
    assert out.read_bytes() == written


def test_no_output_replaces_an_input(distgnn):
    write_node_set(Path("set"), suffix=".csv")
    Path("set/raw/edge.csv").rename("linked.csv")
    Path("set/raw/edge.csv").symlink_to(Path("linked.csv").absolute())
    distgnn("train demo-lrga train.epochs=1 data.path=set run_dir=run")
    before, split = contents(Path()), next(Path("set/split").rglob("test.csv"))
    for out in (
        "set/raw/node-label.csv",
        "set/raw/new.csv",
        split,
        "linked.csv",
        "run/predictions.parquet",
    ):
        assert "belongs to the run" in distgnn(f"predict run --overwrite --out {out}")[0]
    assert contents(Path()) == before
