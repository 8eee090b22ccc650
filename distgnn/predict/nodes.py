"""A row for each node, in order of id. The leader holds only one piece of them at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor, nn

from distgnn.cache.entry import Entry
from distgnn.data.dataset import SPLIT_NAMES
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.models.link import LinkModel
from distgnn.models.stack import Stack
from distgnn.predict.probabilities import every_class
from distgnn.predict.question import Question
from distgnn.tasks.targets import Classes
from distgnn.training.restore import Restored

VALUES_AT_ONCE = 1 << 22


def node_predictions(
    restored: Restored, entry: Entry, question: Question
) -> Iterator[dict[str, Any]]:
    graph, target = restored.graph, restored.target
    if question.probabilities:
        target = every_class(entry) or target
    assert target is not None
    labels = entry["labels" if isinstance(target, Classes) else "label_values"]
    outputs, *vectors = (
        _with_vectors(restored.model, graph) if question.vectors else [restored.model(graph)]
    )
    if restored.correction:
        outputs = restored.correction(graph, outputs)
    for ids, (scores, *hidden) in _in_order(graph, [outputs, *vectors]):
        summary = [column.cpu().numpy() for column in target.summarise(scores)]
        columns = {"id": ids, "split": (restored.split[ids] - 1, SPLIT_NAMES[1:])}
        columns |= target.columns(summary, labels[ids])
        if hidden:
            columns["vector"] = hidden[0].cpu().numpy()
        yield columns


def encoded_nodes(graph: Graph, model: nn.Module) -> Iterator[dict[str, Any]]:
    """The vectors that a link model's decoder pairs up."""
    assert isinstance(model, LinkModel)
    for ids, (rows,) in _in_order(graph, [model.encoder(graph)]):
        yield {"id": ids, "vector": rows.cpu().numpy()}


def _with_vectors(model: nn.Module, graph: Graph) -> tuple[Tensor, Tensor]:
    """The outputs, and the input to a stack's last layer. Other models have only their outputs."""
    stack = getattr(model, "model", model)  # inside its embeddings
    if not isinstance(stack, Stack) or len(stack.layers) == 1:
        outputs = model(graph)
        return outputs, outputs
    seen: list[Tensor] = []
    with stack.layers[-1].register_forward_pre_hook(lambda _, given: seen.append(given[1])):
        return model(graph), seen[0]


def _in_order(graph: Graph, matrices: list[Tensor]) -> Iterator[tuple[Array, list[Tensor]]]:
    """All workers go through this together, and only the leader is given anything."""
    ids, order = graph.ids.sort()
    step = max(1, VALUES_AT_ONCE // sum(matrix.shape[1] for matrix in matrices))
    cuts = np.searchsorted(np.sort(graph.host_ids), np.arange(0, graph.nodes + step, step))
    for low, high in pairwise(cuts):
        found, by_id = graph.comm.gather(ids[low:high]).sort()
        rows = [graph.comm.gather(matrix[order[low:high]])[by_id] for matrix in matrices]
        if graph.comm.is_main:
            yield found.cpu().numpy(), rows
