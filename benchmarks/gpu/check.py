"""Run every case on the CPU and in each kind of group, side by side, and compare the results."""

import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import numpy as np
import psutil
import torch

from benchmarks.gpu import compare
from benchmarks.gpu.cases import CASES
from benchmarks.gpu.graphs import write_collection
from benchmarks.gpu.worker import REFERENCE, case_folder

ROOT = Path(__file__).resolve().parents[2]
GROUPS = ("one", "nccl", "gloo")
# Each process holds a CUDA context of some 600 MB.
_MOST_LANES = 4
_LINES_QUOTED = 8


@dataclass(frozen=True)
class Group:
    name: str
    device: str
    ranks: int = 0
    """How many torchrun starts. 0 is one worker without torchrun."""
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def workers(self) -> int:
        return self.ranks or 1


def groups_on(device: str) -> list[Group]:
    if device == "cpu":
        return [Group("one", device), Group("gloo", device, 2)]
    first = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
    return [
        Group("one", device),
        Group("nccl", device, torch.cuda.device_count()),
        Group("gloo", device, 2, first),
    ]


def check(folder: Path, groups: Sequence[Group], names: Sequence[str], timeout: float) -> bool:
    """Print a line for each case. Returns whether all of them agree with the reference."""
    shutil.rmtree(folder / "check", ignore_errors=True)
    (folder / "check").mkdir(parents=True)
    for name in names:  # before the workers, which would all write the same file
        CASES[name].graph(folder / "data")
    write_collection(folder / "data")
    described = ", ".join(f"{g.name} ({g.workers} on {g.device})" for g in groups)
    print(f"\nWorst errors against float64 on the CPU, over the groups {described}", flush=True)
    started = time.monotonic()
    _run_all(folder, [Group(REFERENCE, "cpu"), *groups], names, started + timeout)
    print(f"{'':20}" + "".join(f"{measure:>9}" for measure in compare.MEASURES))
    faults = {name: judge(folder, groups, name) for name in names}
    quoted: dict[str, list[str]] = {}
    for name, by_group in faults.items():
        for group, fault in by_group.items():
            quoted.setdefault(fault, []).append(f"{name} in {group}")
    for fault, places in quoted.items():
        print(f"\n{', '.join(places)}:\n{fault}")
    passed, seconds = sum(not fault for fault in faults.values()), time.monotonic() - started
    print(f"\n{passed} of {len(names)} cases passed in {seconds:.0f} s. Logs: {folder / 'check'}")
    return passed == len(names)


def judge(folder: Path, groups: Sequence[Group], name: str) -> dict[str, str]:
    """Print the case's line. Returns what went wrong, by group."""
    reference, measured = case_folder(folder, REFERENCE, name), []
    faults = {REFERENCE: _failure(reference)}
    for group in groups:
        out = case_folder(folder, group.name, name)
        found = [_failure(out)]
        if (out / "done").exists() and (reference / "done").exists():
            try:
                measured.append(compare.errors(out, reference))
                found += compare.exceeded(measured[-1], CASES[name].dtype)
                found.append(_misplaced(out, group))
            except (OSError, KeyError, ValueError) as error:
                found.append(f"Its files cannot be compared: {error!r}")
        faults[group.name] = "\n".join(filter(None, found))
    faults = {group: fault for group, fault in faults.items() if fault}
    columns = ([row[key] for row in measured if key in row] for key in compare.MEASURES)
    figures = "".join(f"{compare.worst(each):9.0e}" if each else f"{'-':>9}" for each in columns)
    print(f"{name:20}{figures}  {'FAILED in ' + ', '.join(faults) if faults else 'ok'}")
    return faults


def _failure(out: Path) -> str:
    if reports := sorted(out.glob("failure-*")):
        return "\n".join(reports[0].read_text().strip().splitlines()[-_LINES_QUOTED:])
    return "" if (out / "done").exists() else "It did not end within --timeout."


def _misplaced(out: Path, group: Group) -> str:
    metrics = json.loads((out / "run" / "metrics.json").read_text())
    if (metrics["workers"], metrics["device"]) == (group.workers, group.device):
        return ""
    return f"It ran on {metrics['workers']} × {metrics['device']}."


def _run_all(folder: Path, groups: Sequence[Group], names: Sequence[str], deadline: float) -> None:
    """Each group's cases are cut into as many lanes as the cores can serve."""
    cores = len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else os.cpu_count() or 1
    lanes = min(_MOST_LANES, len(names), math.ceil(cores / sum(g.workers for g in groups)))
    stop = Event()
    with ThreadPoolExecutor(lanes * len(groups)) as pool:
        try:
            running = [
                pool.submit(_run_lane, folder, group, lane.tolist(), deadline, stop)
                for group in groups
                for lane in np.array_split(np.array(names), lanes)
            ]
            for lane in running:
                lane.result()
        finally:
            stop.set()


def _run_lane(folder: Path, group: Group, names: list[str], deadline: float, stop: Event) -> None:
    """Where a case ends its process, a new one goes on with the next case."""
    while names:
        log = folder / "check" / f"{group.name}-from-{names[0]}.log"
        with log.open("w") as file, _start(folder, group, names, file.fileno()) as process:
            while process.poll() is None:
                if stop.wait(0.1) or time.monotonic() > deadline:
                    _end(process)
                    return
        begun = [name for name in names if case_folder(folder, group.name, name).exists()]
        if process.returncode:
            for name in begun[-1:] or names:
                (out := case_folder(folder, group.name, name)).mkdir(parents=True, exist_ok=True)
                text = f"{log.read_text(errors='replace')}\nExit status {process.returncode}."
                (out / "failure-of-process").write_text(text)
        names = names[len(begun) :] if begun else []


def _start(folder: Path, group: Group, names: list[str], log: int) -> subprocess.Popen[bytes]:
    command = ["-m", "benchmarks.gpu.worker", str(folder), group.name, group.device, *names]
    if group.ranks:
        meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command = [
            "-m",
            "torch.distributed.run",
            f"--nproc-per-node={group.ranks}",
            *meeting,
            *command,
        ]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback} | os.environ
    environment |= {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", **group.environment}
    return subprocess.Popen(
        [sys.executable, *command], cwd=ROOT, env=environment, stdout=log, stderr=log
    )


def _end(process: subprocess.Popen[bytes]) -> None:
    """A worker that hangs in a collective would not heed a request to stop."""
    try:
        for member in psutil.Process(process.pid).children(recursive=True):
            member.kill()
    except psutil.NoSuchProcess:
        pass
    finally:
        process.kill()
