"""Check distgnn on this machine's GPUs against the CPU, and time it beside its peers."""

import argparse
import signal
import sys
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

import torch

from benchmarks.gpu import internals
from benchmarks.gpu.cases import CASES
from benchmarks.gpu.check import GROUPS, ROOT, check, groups_on
from benchmarks.gpu.timing import MODELS, PEERS, SHAPES, Bench, prepared_jobs, time_size
from distgnn import DistgnnError

PARTS = ("check", *SHAPES)
_PARTITIONS = {
    "metis": "METIS",
    "communities": "the generated graphs' own communities, since DGL's METIS is not installed",
}


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--folder", type=Path, default=ROOT / "build" / "gpu", help="for graphs, caches and logs")
    add("--cases", nargs="+", default=["*"], help="check: names, or patterns such as 'link-*'")
    add("--groups", nargs="+", choices=GROUPS, default=GROUPS, help="check: where the cases run")
    add("--timeout", type=float, default=540, help="check: seconds until unfinished cases fail")
    add("--models", nargs="+", choices=MODELS, default=MODELS, help="timing; ppa has only lrga")
    add("--peers", nargs="*", choices=PEERS, default=PEERS[:3], help="timing: name none to skip")
    add("--profile", action="store_true", help="timing: list where distgnn's step spends its time")
    add("--scale", type=float, default=1.0, help="timing: this share of the real number of nodes")
    add("--prepare", action="store_true", help="timing: only generate the graphs and cache them")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}. Choose from {', '.join(PARTS)}")
    for pattern in options.cases:
        if not any(fnmatch(name, pattern) for name in CASES):
            parser.error(f"no case matches {pattern}. Choose from {', '.join(CASES)}")
    options.cases = [name for name in CASES if any(fnmatch(name, p) for p in options.cases)]
    if not 0 < options.scale <= 1:
        parser.error(f"--scale is {options.scale:g}, but must be above 0 and at most 1")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} finds no GPU; --device cpu runs without one")
    options.groups = [group for group in groups_on(options.device) if group.name in options.groups]
    if not options.groups:
        parser.error("the group nccl needs a GPU")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    device, folder = torch.device(options.device), options.folder.expanduser().absolute()
    hardware = torch.cuda.get_device_name() if device.type == "cuda" else "the CPU"
    print(f"torch {torch.__version__} on {hardware}")
    print(f"Partitions: {_PARTITIONS[internals.partitioner()]}", flush=True)
    bench = Bench(folder, device, options.scale, options.models, options.peers, options.profile)
    failed = []
    for part in options.parts or (SHAPES if options.prepare else PARTS):
        if part == "check":
            if not check(folder, options.groups, options.cases, options.timeout):
                failed.append(part)
        elif options.prepare:
            prepared_jobs(bench, part)
        elif not time_size(bench, part):
            failed.append(part)
    if failed:
        print(f"\nFailed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except (DistgnnError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
