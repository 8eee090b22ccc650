"""Computing the table that `explain` is asked for, a piece at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgnn.explain import curves, spectrum, terms
from distgnn.explain.additive import Additive, is_additive
from distgnn.explain.attention import attention
from distgnn.explain.ids import find_ids, in_graph
from distgnn.explain.links import link_tables
from distgnn.explain.neighbours import neighbours
from distgnn.explain.request import ExplainRequest
from distgnn.kernels.adjacency import Array
from distgnn.progress import Progress
from distgnn.runs.restore import ModelInputs
from distgnn.tasks.overflow import not_finite

_USUAL_TOP, _ROWS_AT_ONCE, _FEATURES_AT_ONCE = 10, 1 << 18, 256
_OF_FILTER = {
    "filter": spectrum.coefficients,
    "response": spectrum.response,
    "robustness": spectrum.robustness,
}


def explanation(
    inputs: ModelInputs, request: ExplainRequest, progress: Progress
) -> Iterator[pa.Table]:
    """Yield the table in at least one piece. It is computed in this process, on the CPU."""
    for piece in _pieces(inputs, request, progress):
        numbers = (column for column in piece.columns if pa.types.is_floating(column.type))
        if not all(pc.all(pc.is_finite(column), min_count=0).as_py() for column in numbers):
            raise not_finite(inputs.prepared.graph)
        yield piece


def _pieces(inputs: ModelInputs, request: ExplainRequest, progress: Progress) -> Iterator[pa.Table]:
    table, entry = request.table_for(inputs.job), inputs.prepared.graph
    if getattr(inputs.job.model, "correct_and_smooth", False):
        progress.note("This explains the model's own outputs, before Correct & Smooth.")
    if inputs.job.task == "link" and is_additive(inputs.job):
        yield from link_tables(inputs, table, request, progress)
        return
    if table in _OF_FILTER:
        if table == "robustness" and entry.info["directed"]:
            progress.note("The bound is empty, since it holds only for undirected graphs.")
        yield _OF_FILTER[table](spectrum.Filter.of(inputs))
        return
    if not request.ids:
        yield from _of_model(Additive(inputs), table, request)
        return
    numbers = find_ids(entry, list(dict.fromkeys(request.ids)))
    if table == "attention":
        yield from attention(inputs, numbers, request.top or _USUAL_TOP, progress)
        return
    model = Additive(inputs)
    if not inputs.data.level or model.pooled:
        yield from _of_outputs(model, table, request, numbers)
        return
    for graph in numbers:
        for piece in _of_outputs(model, table, request, model.nodes_of(graph)):
            yield in_graph(piece, entry, graph)


def _of_model(model: Additive, table: str, request: ExplainRequest) -> Iterator[pa.Table]:
    features, sampled = model.features.numbered(request.features), curves.sample(model)
    if table == "importance":
        yield curves.importance(model, sampled)
        return
    for start in range(0, len(features), _FEATURES_AT_ONCE):
        some = features[start : start + _FEATURES_AT_ONCE]
        yield curves.shapes(model, curves.curves(model, sampled, some))


def _of_outputs(
    model: Additive, table: str, request: ExplainRequest, numbers: Array
) -> Iterator[pa.Table]:
    if table == "neighbours":
        inputs = model.features.inputs_named(request.features)
        yield from neighbours(model, numbers, inputs, request.top or _USUAL_TOP)
        return
    step = max(1, _ROWS_AT_ONCE // (len(model.a) * len(model.classes)))
    for some in np.split(numbers, range(step, len(numbers), step)):
        if table == "shares":
            yield terms.shares(model, some)
        else:
            yield terms.contributions(model, some, request.top)
