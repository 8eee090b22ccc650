"""Time each hot operation, forward and backward, beside its floor."""

import argparse
import time

import torch

from benchmarks.floors.operations import OPERATIONS
from benchmarks.peers import Step
from distgnn.kernels.backend import set_threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="time only the operations named with one of these")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=7, help="timed calls, after one untimed")
    options = parser.parse_args()
    names = [name for name in OPERATIONS if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"no such operation. There are: {'; '.join(OPERATIONS)}")
    if min(options.threads, options.repeats) < 1:
        parser.error("--threads and --repeats must be at least 1")
    set_threads(options.threads)
    # On one thread, processor time leaves out the machine's other work.
    clock = time.process_time if options.threads == 1 else time.perf_counter

    def milliseconds(step: Step) -> float:
        started = clock()
        step()
        return 1e3 * (clock() - started)

    print(f"{'Operation':34} {'ms':>7} {'floor':>7} {'ratio':>6}  The floor")
    for name in names:
        torch.manual_seed(0)
        *steps, floor_is = OPERATIONS[name]()
        rounds = [list(map(milliseconds, steps)) for _ in range(1 + options.repeats)]
        ours, floor = map(min, zip(*rounds[1:], strict=True))
        print(f"{name:34} {ours:7.1f} {floor:7.1f} {ours / floor:6.2f}  {floor_is}", flush=True)


if __name__ == "__main__":
    main()
