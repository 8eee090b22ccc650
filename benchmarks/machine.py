"""What a figure was measured on, in words."""

import platform
import re
from pathlib import Path


def machine(workers: int = 1, device: str = "cpu", threads: int | None = None) -> str:
    import torch

    if device != "cpu":
        return (
            f"{workers} × {torch.cuda.get_device_name() if torch.cuda.is_available() else device}"
        )
    described = Path("/proc/cpuinfo")
    name = described.exists() and re.search(r"model name\s*: (.+)", described.read_text())
    threads = threads or torch.get_num_threads()
    count, unit = (workers, "worker") if workers > 1 else (threads, "thread")
    return f"{name[1] if name else platform.machine()}, {count} {unit}{'s' * (count > 1)}"
