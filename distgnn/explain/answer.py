"""From an inquiry to its table, a piece at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from distgnn.explain import curves, spectrum, terms
from distgnn.explain.additive import Additive
from distgnn.explain.attention import attention
from distgnn.explain.ids import find_ids
from distgnn.explain.inquiry import Inquiry
from distgnn.explain.neighbours import neighbours
from distgnn.progress import Progress
from distgnn.training.saved_data import ModelInputs

_USUAL_TOP, _ROWS_AT_ONCE, _FEATURES_AT_ONCE = 10, 1 << 18, 256
_OF_FILTER = {
    "filter": spectrum.coefficients,
    "response": spectrum.response,
    "robustness": spectrum.robustness,
}


def explanation(inputs: ModelInputs, inquiry: Inquiry, progress: Progress) -> Iterator[pa.Table]:
    """There is at least one piece. It all runs in this process, on the CPU."""
    table, entry = inquiry.table_for(inputs.job), inputs.prepared.graph
    numbers, top = np.empty(0, np.int64), inquiry.top or _USUAL_TOP
    if inquiry.ids:
        ids = list(dict.fromkeys(inquiry.ids))
        numbers = find_ids(entry, ids, "graph" if inputs.job.task == "graph" else "node")
    if table == "attention":
        yield attention(inputs, numbers, top, progress)
        return
    if table in _OF_FILTER:
        if table == "robustness" and entry.info["directed"]:
            progress.note("The bound is empty, since it holds only for undirected graphs.")
        yield _OF_FILTER[table](spectrum.Filter.of(inputs))
        return
    model = Additive(inputs)
    features = model.numbered(inquiry.features)
    if table == "importance":
        yield curves.importance(model, curves.sample(model))
    elif table == "shapes":
        sampled, names = curves.sample(model), [model.names[number] for number in features]
        for start in range(0, len(names), _FEATURES_AT_ONCE):
            yield curves.shapes(model, sampled, names[start : start + _FEATURES_AT_ONCE])
    elif table == "neighbours":
        yield from neighbours(model, numbers, features, top)
    else:
        step = max(1, _ROWS_AT_ONCE // (len(features) * len(model.classes)))
        for some in np.split(numbers, range(step, len(numbers), step)):
            if table == "shares":
                yield terms.shares(model, some)
            else:
                yield terms.contributions(model, some, inquiry.top)
