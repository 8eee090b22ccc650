"""G-NAMRFF as a sum that can be read: an intercept, and one term for each feature."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import torch

from distgnn.config.job import Job
from distgnn.data.features import Column, feature_names
from distgnn.data.tables.rows import listed, quoted
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.explain.spectrum import Filter, read_weights
from distgnn.kernels.adjacency import Array, Operator
from distgnn.models.embedding import sharded_parameters
from distgnn.prepare.formats import read_adjacency
from distgnn.progress import Progress
from distgnn.runs.restore import ModelInputs, restored_task

_WAVES_AT_ONCE = 1 << 21


def is_additive(job: Job) -> bool:
    """Whether the job's outputs are a sum of one term for each feature."""
    return "contributions" in job.model.explanations(job.task)


class Additive:
    """A saved G-NAMRFF, evaluated term by term.

    A term is 0 where its filtered feature is 0: at a standardised column's mean, or where a word or
    a category is absent from the neighbourhood. That baseline needs no pass over the data.
    """

    def __init__(self, inputs: ModelInputs) -> None:
        self.inputs, self.entry = inputs, inputs.prepared.graph
        self.weights = weights = read_weights(inputs)
        self.filter = Filter.of(inputs, weights)
        info, self.pooled = self.entry.info, inputs.data.pooled
        learned = (f"embedding {index}" for index in range(weights.config.embedding))
        self.names: list[str] = [*info["feature_names"], *learned]
        self.classes: list[Any] = info["classes"]
        self.exclusive = info["label_kind"] in ("multiclass", "binary")
        """Whether only the differences between the classes' logits matter."""
        self.baselines, self.scales = np.zeros(len(self.names)), np.ones(len(self.names))
        """A feature in the user's units is baseline + scale × what the model is given."""
        for start, column in self.columns():
            if column["kind"] == "number":
                self.baselines[start], self.scales[start] = column["mean"], column["scale"]
        self.constant = torch.tensordot(weights.b.cos(), weights.w).numpy()
        """A node's output when all of its terms are 0, without `weights.shift`."""

    def columns(self) -> Iterator[tuple[int, Column]]:
        """Yield the columns of the user's table, each with the number of its first feature."""
        start = 0
        for column in self.entry.info["encoding"]["columns"]:
            yield start, column
            start += len(feature_names(column))

    def numbered(self, features: Sequence[str] | None) -> Array:
        """Look up the named features, or list all. Several may have the same name."""
        if features is None:
            return np.arange(len(self.names))
        numbers: dict[str, list[int]] = {}
        for number, name in enumerate(self.names):
            numbers.setdefault(name, []).append(number)
        for name in features:
            if name not in numbers:
                starting = [known for known in self.names if known.startswith(name)]
                close = starting or get_close_matches(name, self.names)
                raise JobError(
                    f"The model has no feature {quoted(name)}. "
                    + (
                        f"The nearest are {listed(close)}."
                        if close
                        else f"It has {listed(self.names)}."
                    )
                )
        return np.concatenate([numbers[name] for name in dict.fromkeys(features)])

    def hop(self, hop: int, nodes: Array) -> Array:
        """Read these rows of SʰX, and no others."""
        if self.weights.config.embedding:
            return self._learned_hops[hop][nodes]
        if not hop:
            return self.entry.part("features", nodes)[nodes]
        return self.inputs.prepared.hops["symmetric"][hop - 1].part("hop", nodes)[nodes]

    def filtered(self, nodes: Array, dtype: type = np.float64) -> Array:
        """Compute X̃, as [features, nodes]."""
        total: Array = np.zeros((len(nodes), len(self.names)), dtype)
        for hop, coefficient in enumerate(self.filter.hops.astype(dtype)):
            total += np.multiply(self.hop(hop, nodes), coefficient, dtype=dtype)
        return np.ascontiguousarray(total.T)

    def in_units(self, filtered: Array, features: Array | slice = slice(None)) -> Array:
        scales = self.scales[features, None] / self.filter.gain
        return self.baselines[features, None] + scales * filtered

    def terms(self, filtered: Array, features: Array | None = None) -> Iterator[Array]:
        """Yield the terms, a chunk of features at a time.  [features, n] → [features, n, C]"""
        x, weights = torch.from_numpy(filtered), self.weights
        numbers = torch.arange(len(x)) if features is None else torch.from_numpy(features)
        step = max(1, _WAVES_AT_ONCE // max(1, x.shape[1] * weights.a.shape[1]))
        for values, some in zip(x.split(step), numbers.split(step), strict=True):
            a, b, w = (part[some].to(x.dtype) for part in (weights.a, weights.b, weights.w))
            waves = torch.addcmul(b[:, None], values[:, :, None], a[:, None]).cos_()
            yield torch.bmm(waves.sub_(b.cos()[:, None]), w).numpy()

    def nodes_of(self, graph: int) -> Array:
        return np.arange(*self.entry["starts"][graph : graph + 2])

    def members(self, number: int) -> tuple[Array, float]:
        """Return the nodes behind a node's or a graph's output, and the weight of each."""
        if not self.pooled:
            return np.array([number]), 1.0
        nodes = self.nodes_of(number)
        averaged = self.weights.config.pool == "mean"
        return nodes, 1 / max(1, len(nodes)) if averaged else 1.0

    @cached_property
    def _learned_hops(self) -> list[Array]:
        """The hops of the features and the learned vectors, which are not in the cache."""
        with restored_task(self.inputs, Communicator(), Progress()) as task:
            (module,) = sharded_parameters(task.model).values()
        vectors = module.embedding.detach()[module.ids.argsort()]
        x = torch.from_numpy(np.hstack([self.entry["features"], vectors.numpy()]))
        operator = Operator(read_adjacency(self.entry), "symmetric", x.dtype)
        matrix, hops = operator.block(np.arange(len(x)), 0, len(x)), [x]
        for _ in range(self.weights.config.order):
            hops.append(matrix.times(hops[-1]))
        return [hop.numpy() for hop in hops]
