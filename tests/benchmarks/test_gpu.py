"""`make gpu`, small and on the CPU."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import distgnn
from benchmarks.gpu import check, internals, timing, worker
from benchmarks.gpu.__main__ import main
from benchmarks.gpu.cases import CASES
from benchmarks.gpu.graphs import graph_file, write_collection
from distgnn.graph.view import Graph
from distgnn.kernels.gpu.self_check import KernelFallback

CPU, ONE = torch.device("cpu"), [check.Group("one", "cpu")]
ABSENT = ["dgl", "optuna", "pooch", "ray"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    worker.main(str(folder), worker.REFERENCE, "cpu", "gcn")
    return folder


def faults_of_gcn(folder):
    shutil.rmtree(folder / "check" / "one", ignore_errors=True)
    worker.main(str(folder), "one", "cpu", "gcn")
    return check.judge(folder, ONE, "gcn").get("one", "")


@pytest.mark.slow
def test_it_passes_without_dgl_or_ray(tmp_path):
    block = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))"
    (tmp_path / "sitecustomize.py").write_text(block)
    options = ["--device=cpu", f"--folder={tmp_path}", "--scale=0.001", "--models=gcn", "--profile"]
    options += ["--peers=torch", "--groups=gloo", "--cases", "sign-streamed", "link-ncn"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "check", "arxiv", *options],
        cwd=check.ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for text in (
        "own communities",
        "2 of 2 cases passed",
        "as fast as torch",
        "Kernels, in a step",
    ):
        assert text in done.stdout


@pytest.mark.slow
def test_every_case_and_size_passes(tmp_path):
    assert main(["--device=cpu", f"--folder={tmp_path}", "--scale=0.001"]) == 0


def steeper(x):
    return x + 0.03 * (x - x.detach())


def rounded(x):
    return x + (x.bfloat16().to(x.dtype) - x).detach()


def without_a_row(x):
    return x * (torch.arange(len(x)) != len(x) - 1)[:, None]


def with_a_warning(x):
    with warnings.catch_warnings(action="ignore"):
        warnings.warn("No Triton here", KernelFallback, 1)
    return x


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (steeper, "gradient is off"),
        (rounded, "outputs is off"),
        (without_a_row, "outputs is off"),
        (lambda x: x * torch.nan, "diverged"),
        (with_a_warning, "No Triton here"),
    ],
)
def test_a_wrong_kernel_or_a_fallback_fails_it(folder, monkeypatch, spoil, fault):
    right = Graph.aggregate
    monkeypatch.setattr(Graph, "aggregate", lambda *given, **keys: spoil(right(*given, **keys)))
    assert fault in faults_of_gcn(folder)


def test_a_resume_that_loses_adams_moments_fails_it(folder, monkeypatch):
    assert not faults_of_gcn(folder)
    right = torch.Tensor.copy_
    monkeypatch.setattr(  # Adam's step counts are the only scalars that a resume copies
        torch.Tensor, "copy_", lambda x, y, **keys: right(x, y, **keys) if x.ndim else x
    )
    assert "update is off" in faults_of_gcn(folder)


def test_a_case_that_ends_its_process_hides_no_other(tmp_path, monkeypatch, capsys):
    def start(folder, group, names, log):
        script = "".join(
            f"mkdir -p {name}; " + ("echo Crash; exit 3; " if name == "gat" else f">{name}/done; ")
            for name in names
        )
        (place := folder / "check" / group.name).mkdir(exist_ok=True)
        return subprocess.Popen(["sh", "-c", script], cwd=place, stdout=log)

    monkeypatch.setattr(check, "_start", start)
    monkeypatch.setattr(check, "_MOST_LANES", 1)
    assert not check.check(tmp_path, [], ["gcn", "gat", "gin"], 600)
    output = capsys.readouterr().out
    assert "2 of 3 cases passed" in output
    assert "gat in reference:\nCrash" in output


def test_every_case_is_a_valid_job_on_the_generated_data(folder):
    write_collection(folder / "data")
    for name, case in CASES.items():
        if name != "edges-lrga":  # whose tours take long to compile
            job = case.job(folder / "data") | {"cache_dir": internals.cache_dir(folder)}
            with internals.partitioning(case.graph(folder / "data")):
                internals.prepare(job)


def test_the_graph_has_the_real_sizes_and_hidden_communities(tmp_path):
    shape = timing.SHAPES["arxiv"]
    graph = np.load(graph_file(shape, tmp_path).path)
    low, high = np.sort(graph["edges"]).T.astype(np.int64)
    assert (low < high).all()
    assert len(np.unique(low * shape.nodes + high)) == len(low) == 1_157_799
    degrees = np.bincount(graph["edges"].ravel())
    assert degrees.max() == 13_161
    assert np.median(degrees) < 0.7 * degrees.mean()
    assert graph["node_features"].shape == (169_343, 128)
    assert graph["train_masks"].mean() == pytest.approx(90_941 / 169_343, abs=1e-3)
    assert np.median(high - low) > 40_000
    assert np.median(np.abs(graph["places"][high] - graph["places"][low])) < 2000


@pytest.mark.parametrize("peer", ["torch", "pyg"])
@pytest.mark.parametrize("model", ["gcn", "lrga"])
def test_a_peer_computes_distgnns_loss_from_its_weights(folder, tmp_path, model, peer):
    job = timing.prepared_jobs(timing.Bench(folder, CPU, 0.001, [model], [], False), "arxiv")[model]
    job["model"]["dropout"] = 0
    run = Path(distgnn.train(job, run_dir=str(tmp_path), train={"epochs": 1, "lr": 1e-12}).run_dir)
    step, module = timing.peer_step(job, peer, CPU)
    weights = load_file(run / "model.safetensors")
    conv = "local.linear" if model == "lrga" else "linear"
    places = {"convs": f"layers.{{}}.{conv}", "norms": "between.{}"}
    places |= {"maps": "layers.{}.maps", "mixes": "layers.{}.mix"}
    for name, parameter in module.named_parameters():
        kind, index, *_, leaf = name.split(".")
        parameter.data.copy_(weights[f"{places[kind].format(index)}.{leaf}"])
    parameters = json.loads((run / "metrics.json").read_text())["parameters"]
    assert sum(p.numel() for p in module.parameters()) == parameters
    loss = json.loads((run / "history.jsonl").read_text())["loss"]
    assert float(step()) == pytest.approx(loss, rel=1e-5)


def test_a_peer_short_of_memory_is_reported_and_fails_nothing(folder, monkeypatch, capsys):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(timing, "peer_step", exhausted)
    assert timing.time_size(timing.Bench(folder, CPU, 0.001, ["gcn"], ["pyg"], False), "arxiv")
    output = capsys.readouterr().out
    assert "pyg      out of memory" in output
    assert "as fast as" not in output
