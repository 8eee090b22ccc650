"""How much memory this process has needed."""

import re
import resource
import sys
from contextlib import suppress
from pathlib import Path


def reset_peak() -> None:
    """Forget what came before, such as preparing the data. Only Linux can."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_mb() -> float:
    """The peak resident memory in MiB, mapped files included."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) / 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
