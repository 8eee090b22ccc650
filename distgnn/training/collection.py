"""From a job and the cache entries of a collection to one worker's task."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from distgnn.cache.entry import Entry
from distgnn.config.job import Job
from distgnn.data.dataset import TRAIN, UNLABELLED
from distgnn.distributed.communicator import Communicator
from distgnn.graph.batch import Collection
from distgnn.graph.hops import Hops
from distgnn.kernels.adjacency import Array
from distgnn.models.gnamrff import Gnamrff, GnamrffConfig
from distgnn.models.layers import LayerConfig
from distgnn.models.network import Features, Network
from distgnn.models.pooled import Pooled
from distgnn.prepare.formats import read_adjacency
from distgnn.prepare.stages import Prepared
from distgnn.tasks.collection import CollectionTask, Labels
from distgnn.tasks.targets import METRICS, target_of


def collection_task(
    job: Job, prepared: Prepared, comm: Communicator, seed: int, split: Array
) -> CollectionTask:
    """`split` has a code for each graph. To predict alone, all may be UNUSED."""
    entry, info, dtype = prepared.graph, prepared.graph.info, getattr(torch, job.train.stored_dtype)
    filtered = {norm: [hop["hop"] for hop in hops] for norm, hops in prepared.hops.items()}
    hops = Hops(entry["features"], filtered, stay_mapped=True)
    arrays = entry["starts"], read_adjacency(entry), hops, entry["edge_features"]
    with torch.random.fork_rng(devices=[]):  # on the CPU, so that every worker draws the same
        torch.default_generator.manual_seed(seed)
        model = collection_model(job, info).to(comm.device, dtype)
    kind, values, known = info["label_kind"], labels_of(entry), entry["labels"] != UNLABELLED
    metric = job.train.metric or METRICS[kind][0]
    training = values[known & (row_split(entry, split) == TRAIN)]
    target = target_of(kind, info["classes"], model, training, metric)
    labels = Labels(info["level"], values, known, target, metric)
    assert job.train.batch_size is not None
    return CollectionTask(
        Collection(*arrays, comm, dtype), model, labels, split, job.train.batch_size, seed
    )


def collection_model(job: Job, info: Mapping[str, Any]) -> nn.Module:
    options, outputs = job.model, len(info["classes"])
    if isinstance(options, GnamrffConfig):
        kind = Pooled if info["level"] == "graph" else Gnamrff
        return kind(options, info["features"], outputs)
    assert isinstance(options, LayerConfig)
    nodes = Features(info["features"], info["one_hot"])
    edges = Features(info["edge_features"] or 1, info["edge_one_hot"])
    network = Network(options, nodes, edges, outputs, info["level"])
    network.recompute = bool(job.cluster.recompute)
    return network


def labels_of(graph: Entry) -> Array:
    has_values = graph.info["label_kind"] in ("multilabel", "regression")
    return graph["label_values" if has_values else "labels"]


def row_split(graph: Entry, split: Array) -> Array:
    """A code for each row of the labels. A collection's nodes and edges take their graph's."""
    level = graph.info.get("level", "graph")
    if level == "graph":
        return split
    starts = graph["starts"] if level == "node" else graph["indptr"][graph["starts"]]
    return np.repeat(split, np.diff(starts))
