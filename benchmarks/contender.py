"""Time one peer, and print its figures under the names that `metrics.json` uses.

python -m benchmarks.contender PEER MODEL THREADS REPEATS DATA.safetensors JOB [KEY=VALUE ...]
"""

import json
import statistics
import sys
import timeit

import torch
from safetensors.torch import load_file

from benchmarks import literal, peers
from benchmarks.settings import RANK
from distgnn.training import memory


def main(peer: str, model: str, threads: str, repeats: str, path: str, *job: str) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(int(threads))
    library = "compiled" if peer == "expert" else peer
    if peer == "floor":
        # The other peers must not pay for these imports.
        from benchmarks.floors.products import floor_step
        from distgnn.kernels.backend import set_threads

        set_threads(int(threads))
        step, module = floor_step(job)
    elif model == "gnamrff":
        step, module = literal.literal_step(load_file(path), compiled=peer == "expert")
    elif model == "link":
        step, module = peers.link_step(library, load_file(path))
    else:
        step, module = peers.node_step(library, load_file(path), RANK if model == "lrga" else 0)
    step()  # in which the expert's script is compiled
    memory.reset_peak()
    seconds = timeit.repeat(step, number=1, repeat=int(repeats))
    figures = {"step_seconds": statistics.median(seconds), "peak_memory_mb": memory.peak_mb()}
    print(json.dumps(figures | {"parameters": sum(p.numel() for p in module.parameters())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
