"""LRGA's attention from a few nodes: rows of U Vᵀ / η. The n × n matrix is never formed."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa
from torch import nn

from distgnn.distributed.communicator import Communicator
from distgnn.explain.ids import in_graph
from distgnn.graph.view import Graph, Signal
from distgnn.kernels.adjacency import Array
from distgnn.models.layers.lrga import LowRankAttention, attention_layers
from distgnn.prepare.formats import user_ids
from distgnn.progress import Progress
from distgnn.runs.restore import ModelInputs, restored_task

_Rows = tuple[Array, Array, Array, Array]
"""The attending node, the layer, the node that it attends to, and the weight."""


def attention(
    inputs: ModelInputs, numbers: Array, top: int, progress: Progress
) -> Iterator[pa.Table]:
    """Yield the attention of these nodes or, in a collection, of every node of these graphs.

    Attention is global, so each graph takes a whole forward pass.
    """
    entry = inputs.prepared.graph
    with restored_task(inputs, Communicator(), progress) as task:
        found = [_record(task.model, graph, nodes, top) for graph, nodes in task.views(numbers)]
    for number, rows in zip(numbers, found, strict=False):
        query, layer, node, weight = (np.concatenate(column) for column in zip(*rows, strict=True))
        columns = {"id": user_ids(entry, query), "layer": layer, "node": user_ids(entry, node)}
        table = pa.table(columns | {"weight": weight})
        yield in_graph(table, entry, number) if inputs.data.level else table


def _record(model: nn.Module, graph: Graph, queries: Array, top: int) -> list[_Rows]:
    """Run the model on one graph. The result is in the order queries × layers."""
    found: list[list[_Rows]] = [[] for _ in queries]
    order = graph.host_ids.argsort()
    places = order[np.searchsorted(graph.host_ids, queries, sorter=order)]

    def record(number: int, layer: LowRankAttention, given: tuple[Graph, Signal]) -> None:
        weights_from = layer.weights_from(graph.select(given[1]))
        for rows, query, place in zip(found, queries, places, strict=True):
            largest = weights_from(place).topk(min(top, len(order)))
            # A node whose U is 0 attends to nobody. A NaN sorts first, and stays to be refused.
            weights, nodes = (part[largest.values != 0].numpy() for part in largest)
            same = partial(np.full, len(nodes))
            rows.append((same(query), same(number), graph.host_ids[nodes], weights))

    with ExitStack() as hooks:
        for number, layer in enumerate(attention_layers(model), start=1):
            hooks.enter_context(layer.register_forward_pre_hook(partial(record, number)))
        model(graph)
    return [layer for rows in found for layer in rows]
