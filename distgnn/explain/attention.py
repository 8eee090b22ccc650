"""LRGA's attention from a few nodes: rows of U Vᵀ / η. The n × n matrix is never formed."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from torch import Tensor, nn
from torch.nn.functional import linear

from distgnn.distributed.communicator import Communicator
from distgnn.explain.ids import in_graph
from distgnn.graph.batch import Batch
from distgnn.graph.view import Graph, Signal
from distgnn.kernels.adjacency import Array
from distgnn.kernels.lowrank_within import ETA_FLOOR
from distgnn.models.lrga import LRGALayer, LRGAMixer
from distgnn.prepare.formats import read_adjacency, user_ids
from distgnn.progress import Progress
from distgnn.tasks.collection import CollectionTask
from distgnn.training.restore import inference, restore_model, restore_task
from distgnn.training.saved_data import ModelInputs

_Rows = tuple[Array, Array, Array, Array]
"""The attending node, the layer, the node that it attends to, and the weight."""


def attention(
    inputs: ModelInputs, numbers: Array, top: int, progress: Progress
) -> Iterator[pa.Table]:
    """For these nodes or, in a collection, for every node of these graphs.

    Attention is global, so each graph takes a whole forward pass.
    """
    entry, valid_edges = inputs.prepared.graph, inputs.prepared.valid_edges
    with inference(inputs.job):
        if inputs.is_collection:
            task = restore_task(inputs, Communicator(), progress)
            assert isinstance(task, CollectionTask)
            batches = (Batch(task.collection, np.array([number])) for number in numbers)
            found = [_watch(task.model, batch, batch.host_ids, top) for batch in batches]
        else:
            restored = restore_model(inputs, Communicator(), progress)
            graph = restored.graph
            if valid_edges:  # as the run scored its test pairs
                graph = graph.with_edges(read_adjacency(valid_edges))
            found = [_watch(restored.model, graph, numbers, top)]
    for number, rows in zip(numbers, found, strict=False):
        asker, layer, node, weight = (np.concatenate(column) for column in zip(*rows, strict=True))
        columns = {"id": user_ids(entry, asker), "layer": layer, "node": user_ids(entry, node)}
        table = pa.table(columns | {"weight": weight})
        yield in_graph(table, entry, number) if inputs.is_collection else table


def _watch(model: nn.Module, graph: Graph, askers: Array, top: int) -> list[_Rows]:
    """Run the model on one graph. The result is in the order askers × layers."""
    found: list[list[_Rows]] = [[] for _ in askers]
    order = graph.host_ids.argsort()
    places = order[np.searchsorted(graph.host_ids, askers, sorter=order)]

    def record(number: int, layer: LRGALayer | LRGAMixer, given: tuple[Graph, Signal]) -> None:
        weights_from = _weights(layer.maps, graph.select(given[1]))
        for rows, asker, place in zip(found, askers, places, strict=True):
            largest = weights_from(place).topk(min(top, len(order)))
            # A node whose U is 0 attends to nobody.
            weights, nodes = (part[largest.values > 0].numpy() for part in largest)
            same = partial(np.full, len(nodes))
            rows.append((same(asker), same(number), graph.host_ids[nodes], weights))

    layers = [part for part in model.modules() if isinstance(part, LRGALayer | LRGAMixer)]
    hooks = [
        layer.register_forward_pre_hook(partial(record, number))
        for number, layer in enumerate(layers, start=1)
    ]
    model(graph)
    for hook in hooks:
        hook.remove()
    return [layer for rows in found for layer in rows]


def _weights(maps: nn.Linear, x: Tensor) -> Callable[[int], Tensor]:
    half = maps.out_features // 2
    u, v = linear(x, maps.weight[:half], maps.bias[:half]).relu_().chunk(2, dim=1)
    eta = u.sum(0) @ v.sum(0) / len(x) + ETA_FLOOR
    return lambda row: v @ u[row] / eta
