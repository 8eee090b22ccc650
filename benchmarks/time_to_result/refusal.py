"""How soon a mistyped key is refused, beside `import torch`, in processor time of a new process.

python -m benchmarks.time_to_result.refusal [--turns 5]
"""

import argparse
import resource
import statistics
import subprocess
import sys

from benchmarks.time_to_result import compile_sources

LIMIT = 0.5
_TORCH = ["-c", "import torch"]
_MISTYPED = ["-m", "distgnn", "train", "demo-lrga", "train.epoch=3"]


def seconds(arguments: list[str], refusal: str | None = None) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    ended = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if refusal not in ended.stderr if refusal else ended.returncode:
        sys.exit(f"python {' '.join(arguments)} did not end as expected:\n{ended.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5, help="timed, after one that is not")
    count = parser.parse_args().turns + 1
    compile_sources()
    turns = [(seconds(_TORCH), seconds(_MISTYPED, "Unknown key")) for _ in range(count)]
    torch, refused = map(statistics.median, zip(*turns[1:], strict=True))
    print(f"import torch: {torch:.2f} s. Refused after {refused:.2f} s, or {refused / torch:.2f}×.")
    if refused > LIMIT * torch:
        sys.exit(f"That is more than {LIMIT}×.")
