"""Time a training step of the shipped jobs, in distgnn's own trainer and in its peers."""

import gc
import json
import logging
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import nn

import distgnn
from benchmarks import peers
from benchmarks.gpu import internals
from benchmarks.gpu.check import ROOT
from benchmarks.gpu.graphs import Shape, graph_file
from benchmarks.gpu.meter import Figures, Meter, allocated, meter
from benchmarks.literal import literal_step

_HELD_OUT = 0.001
SHAPES = {
    "arxiv": Shape("arxiv", 169_343, 1_157_799, 13_161, 128, 40, 0.537),
    "products": Shape("products", 2_449_029, 61_859_012, 17_481, 100, 47, 0.0803),
    # Its 21,231,931 training edges, and a few more to hold out.
    "ppa": Shape("ppa", 576_289, round(21_231_931 / (1 - 2 * _HELD_OUT)), 3241, 58, 2, 0.5),
}
MODELS = ("gcn", "lrga", "gnamrff")
PEERS = ("torch", "pyg", "formula", "compiled")
_LINK_STEPS, _ENDLESS = 4, 1_000_000

Job = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    folder: Path
    device: torch.device
    scale: float
    models: Sequence[str]
    peers: Sequence[str]
    profile: bool


def prepared_jobs(bench: Bench, size: str) -> dict[str, Job]:
    """The shipped job of each model, on a generated graph that is in the cache."""
    models = [model for model in bench.models if size != "ppa" or model == "lrga"]
    if not models:
        return {}
    shape, started = SHAPES[size].scaled(bench.scale), time.monotonic()
    graph = graph_file(shape, bench.folder / "data")
    generated, jobs = time.monotonic(), {}
    for model in models:
        name = f"{'ogbl' if size == 'ppa' else 'ogbn'}-{size}-{model}"
        job = jobs[model] = yaml.safe_load((ROOT / "jobs" / f"{name}.yaml").read_text())
        job |= {"data": {"path": str(graph.path)}, "cache_dir": internals.cache_dir(bench.folder)}
        job["cluster"] = {"device": bench.device.type}
        job["train"] |= dict.fromkeys(("epochs", "eval_every", "checkpoint_every"), _ENDLESS)
        if "weight_decay" in job["train"]:  # YAML 1.1 reads 5e-4 as text
            job["train"]["weight_decay"] = float(job["train"]["weight_decay"])
        if size == "ppa":
            job["task"], job["data"]["split"] = "link", [1 - 2 * _HELD_OUT, _HELD_OUT, _HELD_OUT]
            batch = max(1, round(job["train"]["batch_size"] * bench.scale))
            job["train"] |= {"steps": _LINK_STEPS, "batch_size": batch, "metric": "auc"}
        with internals.partitioning(graph):
            internals.prepare(job)
    print(
        f"\n{size}: {shape.nodes:,} nodes, {shape.edges:,} edges. Generating took "
        f"{generated - started:.0f} s, and preparing {time.monotonic() - generated:.0f} s.",
        flush=True,
    )
    return jobs


def time_size(bench: Bench, size: str) -> bool:
    """Print a line for each contender. Returns whether all ran, or were peers short of memory."""
    sound = True
    for model, job in prepared_jobs(bench, size).items():
        contenders = {
            peer: partial(_time_peer, bench, job, peer)
            for peer in bench.peers
            if (peer == "formula") == (model == "gnamrff")
        }
        contenders["distgnn"] = partial(_time_distgnn, bench, job)
        results: dict[str, Figures] = {}
        for name, contender in contenders.items():
            label = f"{size:9}{model:8}{name:9}"
            try:
                figures = contender()
            except Exception as error:
                if name != "distgnn" and isinstance(error, torch.OutOfMemoryError):
                    print(f"{label}out of memory", flush=True)
                else:
                    print(f"{label}FAILED\n{traceback.format_exc(-4)}", flush=True)
                    sound = False
                continue
            print(label + _line(figures, results if name == "distgnn" else {}), flush=True)
            results[name] = figures
        record = {name: asdict(figures) for name, figures in results.items()}
        (bench.folder / f"{size}-{model}.json").write_text(json.dumps(record, indent=2))
    return sound


def _line(figures: Figures, others: Mapping[str, Figures]) -> str:
    line = f"{figures.milliseconds:9.2f} ms"
    if figures.peak_mb is not None:
        line += f"{figures.peak_mb:9,.0f} MiB"
    if others:
        best = min(others, key=lambda name: others[name].milliseconds)
        line += f"  {others[best].milliseconds / figures.milliseconds:.2f}× as fast as {best}"
    return "\n    ".join([line, *figures.profile])


def peer_step(job: Job, peer: str, device: torch.device) -> tuple[peers.Step, nn.Module]:
    model, data = job["model"], internals.peer_data(job, device)
    if peer == "formula":
        return literal_step(data, model["frequencies"], model["bandwidth"])
    sizes = {key: model[key] for key in ("layers", "hidden", "dropout")}
    if job.get("task") == "link":
        return peers.link_step(peer, data, model["lrga_rank"], job["train"]["batch_size"], **sizes)
    return peers.node_step(peer, data, model.get("lrga_rank", 0), **sizes)


def _time_peer(bench: Bench, job: Job, peer: str) -> Figures:
    others, steps = _tidy(bench.device), job["train"].get("steps", 1)
    step, _ = peer_step(job, peer, bench.device)
    next(gauge := meter(bench.device, steps, others, profiled=False))
    while True:
        started = time.perf_counter()
        for _step in range(steps):
            step()
        _synchronize(bench.device)
        if figures := _tell(gauge, time.perf_counter() - started):
            return figures


class _Measured(BaseException):
    """Ends a run before it evaluates or writes results, which are not timed."""


def _time_distgnn(bench: Bench, job: Job) -> Figures:
    others, steps = _tidy(bench.device), job["train"].get("steps", 1)
    next(gauge := meter(bench.device, steps, others, bench.profile))

    def after_epoch(record: Mapping[str, Any]) -> None:
        started = time.perf_counter()
        _synchronize(bench.device)  # whatever the trainer has left queued counts too
        if figures := _tell(gauge, record["seconds"] + time.perf_counter() - started):
            raise _Measured(figures)

    with (
        tempfile.TemporaryDirectory(dir=bench.folder) as run_dir,
        internals.recorded_fallbacks() as fallbacks,
        _watching_epochs(after_epoch),
    ):
        try:
            distgnn.train(job, run_dir=run_dir)
        except _Measured as end:
            if not fallbacks:
                return end.args[0]
    raise RuntimeError("\n".join(fallbacks) or "The run ended before it was measured.")


@contextmanager
def _watching_epochs(callback: Callable[[Mapping[str, Any]], None]) -> Iterator[None]:
    """`distgnn.train` logs each epoch's record."""

    class Watcher(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if isinstance(record.args, Mapping) and "seconds" in record.args:
                callback(record.args)

    logger, watcher = logging.getLogger("distgnn"), Watcher()
    before = logger.level, logger.propagate
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.addHandler(watcher)
    try:
        yield
    finally:
        logger.removeHandler(watcher)
        logger.setLevel(before[0])
        logger.propagate = before[1]


def _tell(gauge: Meter, seconds: float) -> Figures | None:
    try:
        gauge.send(seconds)
    except StopIteration as end:
        return end.value
    return None


def _synchronize(device: torch.device) -> None:
    torch.get_device_module(device).synchronize()


def _tidy(device: torch.device) -> int:
    """Free what the last contender held. Returns the GPU memory that is still taken."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
    return allocated(device)
