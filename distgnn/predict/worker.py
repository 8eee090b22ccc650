"""What each worker does to answer a question. Only the leader writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from distgnn.cache.entry import Entry
from distgnn.distributed.communicator import Communicator
from distgnn.kernels.adjacency import Adjacency
from distgnn.models.link import Heuristic
from distgnn.predict.nodes import encoded_nodes, node_predictions
from distgnn.predict.output import write_pieces
from distgnn.predict.pairs import scored_pairs
from distgnn.predict.probabilities import every_class
from distgnn.predict.question import Question
from distgnn.predict.top import top_links
from distgnn.prepare.formats import read_adjacency, read_links
from distgnn.progress import Progress
from distgnn.storage.folder import Folder, explaining
from distgnn.tasks.collection import CollectionTask
from distgnn.training.columns import as_table
from distgnn.training.restore import inference, restore_model, restore_task
from distgnn.training.saved_data import ModelInputs


@dataclass(frozen=True)
class Errand:
    """The same for every worker."""

    inputs: ModelInputs
    question: Question
    pairs: Entry | None
    csv: bool


def answer(
    errand: Errand, folder: Folder, name: str, comm: Communicator, progress: Progress, _: Event
) -> int:
    """Write the answer to the file `name`. The leader returns the number of its rows."""
    inputs = errand.inputs
    with inference(inputs.job):
        pieces = _pieces(errand, comm, progress)
        if not comm.is_main:
            return sum(1 for _ in pieces)  # it is given none, but must do its share of each
        graph = inputs.prepared.graph
        tables = (as_table(_unlabelled(piece) if inputs.new else piece, graph) for piece in pieces)
        with explaining("--out", folder.address), folder.writing(name) as draft:
            return write_pieces(draft, tables, errand.csv)


def _pieces(errand: Errand, comm: Communicator, progress: Progress) -> Iterator[dict[str, Any]]:
    inputs, question, prepared = errand.inputs, errand.question, errand.inputs.prepared
    if inputs.is_collection:
        task = restore_task(inputs, comm, progress)
        assert isinstance(task, CollectionTask)
        yield task.predictions(every_class(prepared.graph) if question.probabilities else None)
        return
    if inputs.job.task == "link" and question == Question():
        yield restore_task(inputs, comm, progress).predictions()
        return
    restored = restore_model(inputs, comm, progress)
    graph, model = restored.graph, restored.model
    if prepared.valid_edges:  # as the run scored its test pairs
        graph = graph.with_edges(read_adjacency(prepared.valid_edges))
    if inputs.job.task == "node":
        yield from node_predictions(restored, prepared.graph, question)
    elif errand.pairs:
        yield from scored_pairs(graph, model(graph), errand.pairs["pairs"])
    elif question.top:
        near = question.near or isinstance(model, Heuristic)  # which scores all others 0
        yield from top_links(graph, model, _known(prepared.graph), question.top, near, progress)
    else:
        yield from encoded_nodes(graph, model)


def _known(graph: Entry) -> list[Adjacency]:
    known = [read_adjacency(graph)]
    if "metrics" in graph.info:  # a link set, whose held-out links are not among its edges
        split = read_links(graph)
        known.append(
            Adjacency.from_edges(np.concatenate([split.valid, split.test]), known[0].nodes)
        )
    return known


def _unlabelled(columns: dict[str, Any]) -> dict[str, Any]:
    return {
        name: values
        for name, values in columns.items()
        if name.partition("_")[0] not in ("split", "label")
    }
