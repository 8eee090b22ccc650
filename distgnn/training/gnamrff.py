"""What G-NAMRFF takes from the training nodes of one graph, before it is trained on them."""

from dataclasses import replace

import numpy as np
from torch import nn

from distgnn.cache.entry import Entry
from distgnn.config.job import Job
from distgnn.data.dataset import TRAIN
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.models.first_filter import first_filter
from distgnn.models.gnamrff import Gnamrff
from distgnn.prepare.split import run_split

# Against the summed loss, this is a fixed prior on w, which more labels outweigh.
_DECAY_TIMES_LABELS = 0.1


def with_weight_decay(job: Job, graph: Entry) -> Job:
    """The job with a number for `train.weight_decay`, if it left that to the data."""
    if job.train.weight_decay is not None:
        return job
    decay = 0.0
    on_one_graph = job.task == "node" and "graphs" not in graph.info
    if on_one_graph and job.model.name == "gnamrff" and job.model.hops:
        labelled = int(np.count_nonzero(run_split(graph, job.data, 0) == TRAIN))
        decay = float(f"{_DECAY_TIMES_LABELS / max(1, labelled):.2g}")
    return replace(job, train=replace(job.train, weight_decay=decay))


def start_filter(model: nn.Module, graph: Graph, labels: Array, split: Array) -> None:
    """Other models are left alone, as is one with embeddings. All workers call this together."""
    if isinstance(model, Gnamrff) and len(training := np.flatnonzero(split == TRAIN)):
        model.start_at(first_filter(graph, model.start_order, labels, training), len(training))
