"""Time label propagation and Correct & Smooth on ogbn-arxiv, beside PyG's."""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.inputs import data_overrides
from distgnn import api
from distgnn.cli.display import PlainProgress
from distgnn.config.files import parse_overrides
from distgnn.data.dataset import TRAIN
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DistgnnError
from distgnn.graph.cached import open_view
from distgnn.kernels.backend import set_threads
from distgnn.models.correction import CorrectAndSmooth
from distgnn.models.labelprop import KnownLabels, LabelPropagation, LabelPropConfig
from distgnn.models.stack import StackConfig
from distgnn.prepare.stages import Prepared

_TOLERANCE = 1e-3
Contenders = dict[str, tuple[Callable[[], Tensor], Callable[[], Tensor]]]


def contenders(prepared: Prepared) -> tuple[Contenders, Tensor]:
    """Ours and PyG's for each method, with the default settings, and the ids of our rows.

    PyG is given a CSR matrix, which is much faster than its edge lists. That is built
    beforehand, while our time includes building the operator.
    """
    entry, graph = prepared.graph, open_view(prepared, Communicator(), torch.float32, None)
    is_training, classes = entry["splits"][0] == TRAIN, len(entry.info["classes"])
    known = KnownLabels(graph, entry["labels"], is_training, classes)
    logits = torch.randn(graph.nodes, classes, generator=torch.Generator().manual_seed(0))
    own_logits = logits[graph.ids]
    propagation, base = LabelPropConfig(name="labelprop"), StackConfig(name="mlp")

    targets = np.repeat(np.arange(graph.nodes), np.diff(entry["indptr"]))
    index = torch.tensor(np.stack([entry["indices"], targets]))
    index, weights = gcn_norm(index, num_nodes=graph.nodes, add_self_loops=False)
    with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
        matrix = to_torch_csr_tensor(index, weights, graph.nodes)
    labels, mask = torch.tensor(entry["labels"]).long(), torch.tensor(is_training)
    spread = pyg.LabelPropagation(propagation.iterations, propagation.smoothing)
    mend = pyg.CorrectAndSmooth(base.iterations, base.correction, base.iterations, base.smoothing)
    # Without `weights`, PyG would normalise the matrix a second time.
    methods: Contenders = {
        "label propagation": (
            lambda: LabelPropagation(propagation, known)(graph),
            lambda: spread(labels, matrix, mask, weights),
        ),
        "Correct & Smooth": (
            lambda: CorrectAndSmooth(base, known)(graph, own_logits),
            lambda: mend(logits.softmax(1), labels[mask], mask, matrix, weights),
        ),
    }
    return methods, graph.ids


def timed(function: Callable[[], Tensor]) -> tuple[Tensor, float, float]:
    """The result, and its seconds by the clock and on the processors."""
    started, used = time.perf_counter(), time.process_time()
    return function(), time.perf_counter() - started, time.process_time() - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="such as cache_dir=...")
    parser.add_argument("--data", type=Path, help="a folder with ogbn_arxiv in it")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    overrides = parse_overrides([*data_overrides("ogbn-arxiv", options.data), *options.overrides])
    prepared = api.prepare("ogbn-arxiv-labelprop", overrides, PlainProgress()).prepared
    set_threads(options.threads)
    methods, ids = contenders(prepared)
    methods["label propagation"][0]()  # loads or compiles the kernels
    for method, functions in methods.items():
        (ours, *own_times), (scores, *their_times) = map(timed, functions)
        theirs = scores[ids] / scores[ids].sum(1, keepdim=True)
        gap = (ours.exp() - theirs).nan_to_num().abs().max().item()
        print(f"{method}: probabilities agree within {gap:.0e}")
        for name, (seconds, used) in {"PyG": their_times, "distgnn": own_times}.items():
            speed = their_times[1] / used
            print(f"  {name:8} {seconds:6.2f} s {used:6.2f} s of CPU {speed:5.1f}× as fast")
        if gap > _TOLERANCE:
            sys.exit("PyG gives another result.")


if __name__ == "__main__":
    try:
        main()
    except DistgnnError as error:
        sys.exit(f"Error: {error} Or give --data.")
