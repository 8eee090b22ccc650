"""G-NAMRFF for links, term by term: a pair's score, and the whole model over a sample of pairs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from distgnn.data.tables.rows import listed
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.explain.features import Features
from distgnn.explain.ids import find_ids
from distgnn.explain.request import ExplainRequest
from distgnn.explain.terms import INTERCEPT, OTHERS
from distgnn.kernels.adjacency import Array
from distgnn.kernels.paths import PAIR_FEATURES
from distgnn.models.links.additive import AdditiveLinks, CurveSum
from distgnn.models.links.decoders import log_features
from distgnn.prepare.formats import end_ids
from distgnn.progress import Progress
from distgnn.runs.restore import ModelInputs, restored_task
from distgnn.tasks.link import LinkTask

_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLED_WAVES = 2048, 32, 1 << 25
_WAVES_AT_ONCE, _POINTS = 1 << 22, 64
_ENDS = ("source", "target")
_TERMS = pa.schema(
    {"feature": pa.string(), "value": pa.float64()}
    | {f"{end}_filtered": pa.float64() for end in _ENDS}
    | {f"{end}_text": pa.string() for end in _ENDS}
    | {"contribution": pa.float64()}
)


def link_tables(
    inputs: ModelInputs, table: str, request: ExplainRequest, progress: Progress
) -> Iterator[pa.Table]:
    with link_terms(inputs, progress) as terms:
        if table == "importance":
            yield terms.importance()
        elif table == "shapes":
            yield terms.shapes(request.features)
        else:
            for pair in _pairs_named(inputs, request.ids or ()):
                yield terms.contributions(pair, request.top)


@contextmanager
def link_terms(inputs: ModelInputs, progress: Progress) -> Iterator["LinkTerms"]:
    with restored_task(inputs, Communicator(), progress) as task:
        assert isinstance(task, LinkTask)
        yield LinkTerms(task, inputs)


class LinkTerms:
    """One term for each pair feature, and one for each of the user's features at both ends."""

    def __init__(self, task: LinkTask, inputs: ModelInputs) -> None:
        assert isinstance(task.model, AdditiveLinks)
        self._model, self._loader, self._entry = task.model, task.test_pairs, inputs.prepared.graph
        self._features = Features(self._entry.info, 0, False)
        self._of_pair = PAIR_FEATURES[: self._loader.feature_count]
        self._names = [*self._of_pair, *self._features.names]

    def contributions(self, pair: Array, top: int | None) -> pa.Table:
        """Split a pair's score. With `top`, a row sums all but the largest terms."""
        values, filtered, (terms,) = self._terms(pair[None])
        order = np.argsort(-np.abs(terms), kind="stable") if top else np.arange(len(terms))
        rows: list[dict[str, Any]] = [
            {"feature": INTERCEPT, "contribution": float(self._model.intercept)}
        ]
        for at in order[:top]:
            row = {"feature": self._names[at], "contribution": terms[at]}
            if at < len(self._of_pair):
                row["value"] = values[0, at]
            else:
                group = self._features.groups[at - len(self._of_pair)]
                described = self._features.describe(group, filtered[:, 0].T)
                for end, number, text in zip(_ENDS, *described, strict=True):
                    row[f"{end}_filtered"] = None if np.isnan(number) else number
                    row[f"{end}_text"] = text
            rows.append(row)
        if top and top < len(terms):
            rows.append({"feature": OTHERS, "contribution": terms[order[top:]].sum()})
        table = pa.Table.from_pylist(rows, _TERMS)
        for place, (end, node) in enumerate(zip(_ENDS, pair, strict=True)):
            table = table.add_column(
                place, end, end_ids(place, self._entry, np.full(len(rows), node))
            )
        return table

    def importance(self) -> pa.Table:
        """Rank the terms by their mean absolute deviation over edges and as many random pairs."""
        waves = self._model.of_pair.w.shape[1] * max(1, self._model.inputs)
        count = min(_MOST_SAMPLED, max(_FEWEST_SAMPLED, _SAMPLED_WAVES // waves))
        *_, terms = self._terms(self._sample(count))
        sizes = np.abs(terms - terms.mean(0)).mean(0)
        order = np.argsort(-sizes, kind="stable")
        return pa.table({"feature": pa.array(self._names).take(order), "importance": sizes[order]})

    def shapes(self, names: Sequence[str] | None) -> pa.Table:
        """Tabulate the pair features' curves, over the range of such a sample."""
        if unknown := [name for name in names or () if name not in self._of_pair]:
            raise JobError(
                f"A link run has no curve for {listed(unknown)}. It has {listed(self._of_pair)}."
            )
        values = self._loader(self._sample(_MOST_SAMPLED)).features
        ends = torch.quantile(values, values.new_tensor([0, 0.999]), dim=0)
        steps = torch.linspace(0, 1, _POINTS, dtype=values.dtype)[:, None] ** 2  # most are small
        grid = torch.lerp(ends[0], ends[1], steps)
        terms = _terms_of(self._model.of_pair, log_features(grid))
        numbers = [self._of_pair.index(name) for name in dict.fromkeys(names or self._of_pair)]
        return pa.table(
            {
                "feature": pa.array(self._of_pair).take(np.repeat(numbers, _POINTS)),
                "value": grid.numpy().T[numbers].ravel(),
                "contribution": terms.T[numbers].ravel(),
            }
        )

    def _terms(self, ends: Array) -> tuple[Array, Array, Array]:
        """Return the pair features, the ends' filtered features, and a term for each name."""
        model, pairs = self._model, self._loader(ends)
        terms, x = [_terms_of(model.of_pair, log_features(pairs.features))], torch.empty(0)
        if model.inputs:
            u, v = x = model.filtered_ends(self._loader.graph, pairs)
            each = _terms_of(model.of_end, u) + _terms_of(model.of_end, v)
            each += _terms_of(model.of_gap, (u - v).abs())
            terms.append(np.add.reduceat(each, self._features.starts, axis=1))
        return pairs.features.numpy(), x.double().numpy(), np.hstack(terms)

    def _sample(self, count: int) -> Array:
        """Draw so many edges, and as many pairs of any source and any target."""
        random, partition = np.random.default_rng(0), self._loader.graph.partition
        assert partition is not None
        graph = partition.adjacency
        places = random.integers(len(graph.indices), size=count * bool(len(graph.indices)))
        edges = [np.searchsorted(graph.indptr, places, side="right") - 1, graph.indices[places]]
        sides = self._loader.graph.sides
        others = [random.choice(side, count) for side in (sides.sources, sides.targets)]
        drawn = np.vstack([partition.order[np.column_stack(edges)], np.column_stack(others)])
        return drawn[drawn[:, 0] != drawn[:, 1]]


def _terms_of(curves: CurveSum, x: torch.Tensor) -> Array:
    parts = x.to(curves.w.dtype).split(max(1, _WAVES_AT_ONCE // curves.w.numel()))
    return torch.cat([curves.terms(part) for part in parts]).double().numpy()


def _pairs_named(inputs: ModelInputs, ids: Sequence[str]) -> Array:
    if len(ids) % 2:
        raise JobError("A link run explains pairs of nodes. Give --ids A,B, or A,B,C,D for two.")
    pairs = np.column_stack([find_ids(inputs.prepared.graph, ids[end::2], end) for end in (0, 1)])
    return np.array(list(dict.fromkeys(map(tuple, pairs))))
