"""One way to measure every contender: its steps' median time, its peak memory, and a profile."""

import cProfile
import pstats
import statistics
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

_WARM_UP, _FEWEST, _MOST, _PROFILED = 2, 5, 300, 3
_GPU_SECONDS = 1.0
_TOP_KERNELS, _TOP_FUNCTIONS = 22, 8


@dataclass
class Figures:
    milliseconds: float
    peak_mb: float | None
    """What torch has allocated on the GPU. None on the CPU."""
    profile: list[str]


Meter = Generator[None, float, Figures]
"""It is sent the seconds of one epoch after another, until it returns."""


def allocated(device: torch.device) -> int:
    return torch.cuda.memory_allocated() if device.type == "cuda" else 0


def meter(device: torch.device, steps: int, others: int, profiled: bool) -> Meter:
    """An epoch has `steps` steps. `others` is the GPU memory that is not this contender's."""
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    yield from _skip(_WARM_UP)
    times: list[float] = []
    while len(times) < _FEWEST or (on_gpu and sum(times) < _GPU_SECONDS and len(times) < _MOST):
        times.append((yield))
    peak = (torch.cuda.max_memory_allocated() - others) / 2**20 if on_gpu else None
    figures = Figures(1000 * statistics.median(times) / steps, peak, [])
    if profiled:
        with profile(activities=[ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * on_gpu]) as trace:
            yield from _skip(_PROFILED)
        with cProfile.Profile() as host:
            yield from _skip(_PROFILED)
        count = _PROFILED * steps
        figures.profile = [*_kernels(trace, on_gpu, count), *_functions(host, count)]
    return figures


def _skip(epochs: int) -> Generator[None, Any, None]:
    for _ in range(epochs):
        _ = yield


def _kernels(trace: profile, on_gpu: bool, steps: int) -> list[str]:
    kind = DeviceType.CUDA if on_gpu else DeviceType.CPU
    rows = [
        (e.self_device_time_total if on_gpu else e.self_cpu_time_total, e.count, e.key)
        for e in trace.key_averages()
        if e.device_type == kind and not getattr(e, "is_user_annotation", False)
    ]
    rows.append((sum(row[0] for row in rows), sum(row[1] for row in rows), "all of them"))
    return ["Kernels, in a step:"] + [
        _row(microseconds / 1e3 / steps, calls / steps, _short(name))
        for microseconds, calls, name in sorted(rows, reverse=True)[: 1 + _TOP_KERNELS]
    ]


def _functions(host: cProfile.Profile, steps: int) -> list[str]:
    stats = vars(pstats.Stats(host))["stats"]
    rows = [
        (own, calls, f"{name} {Path(file).name}:{line}" if line else name)
        for (file, line, name), (_, calls, own, *_) in stats.items()
    ]
    rows.append((sum(row[0] for row in rows), sum(row[1] for row in rows), "all of them"))
    return ["The host's functions under a profiler, with its waits for the GPU:"] + [
        _row(1e3 * seconds / steps, calls / steps, name)
        for seconds, calls, name in sorted(rows, reverse=True)[: 1 + _TOP_FUNCTIONS]
    ]


def _row(milliseconds: float, calls: float, name: str) -> str:
    return f"{milliseconds:9.3f} ms {calls:6.0f}× {name[:96]}"


def _short(kernel: str) -> str:
    for noise in ("void ", "at::native::", "(anonymous namespace)::", "at::"):
        kernel = kernel.replace(noise, "")
    return kernel
