"""G-NAMRFF as a sum that can be read: an intercept, and the terms of each feature."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch

from distgnn.cache.matrices import open_matrix
from distgnn.config.job import Job
from distgnn.distributed.communicator import Communicator
from distgnn.explain.features import Features
from distgnn.explain.spectrum import Filter, read_weights
from distgnn.graph.cached import open_table
from distgnn.graph.hops import Hops
from distgnn.kernels.adjacency import Array, Operator
from distgnn.models.embedding import sharded_parameters
from distgnn.models.gnamrff.averages import Averages
from distgnn.prepare.formats import read_adjacency
from distgnn.progress import Progress
from distgnn.runs.restore import ModelInputs, restored_task

_WAVES_AT_ONCE = 1 << 21


def is_additive(job: Job) -> bool:
    """Whether the job's outputs are a sum of terms that each belong to one feature."""
    return "contributions" in job.model.explanations(job.task)


class Additive:
    """A saved G-NAMRFF, evaluated term by term.

    An input has one curve, or one for each hop. Curves are numbered by hop, and then by input. Each
    is read at a filtered value less `centre`, and is 0 at 0, which needs no pass over the data.
    """

    def __init__(self, inputs: ModelInputs) -> None:
        self.inputs, self.entry = inputs, inputs.prepared.graph
        self.weights = weights = read_weights(inputs)
        reading, info, self.pooled = weights.reading, self.entry.info, inputs.data.pooled
        self.filter = Filter.of(inputs, weights)
        self.averaged = reading.averaged
        self.features = Features(info, weights.config.embedding, degree=self.averaged)
        self.classes: list[Any] = info["classes"]
        self.exclusive = info["label_kind"] in ("multiclass", "binary")
        """Whether only the differences between the classes' logits matter."""
        self.hops: list[Any] = list(range(len(reading.mixture))) if reading.by_hop else [None]
        """The hop of each of an input's curves."""
        self.centre = reading.centre.numpy()
        self.mixture = reading.mixture.numpy() / self.filter.gain
        """For each of an input's curves, the weight of each hop in its filtered value."""
        self.a = weights.a * reading.scales.reshape(-1, 1) * self.filter.gain
        self.constant = torch.tensordot(weights.b.cos(), weights.w).numpy() + weights.bias
        """A node's output when all of its terms are 0, without `weights.shift`."""

    def own(self, nodes: Array) -> Array:
        """Read the nodes' own inputs, as [nodes, inputs]."""
        if self.weights.config.embedding:
            return self._learned_hops.features[nodes]
        rows = open_matrix(self.entry, "features", nodes)[nodes]
        if not self.averaged:
            return rows
        return np.column_stack([rows, np.log1p(self.entry.part("degrees", nodes)[nodes])])

    def filtered(self, nodes: Array, dtype: torch.dtype = torch.float64) -> Array:
        """Compute what each curve is read at, as [curves, nodes]. It reads no other rows."""
        hops = self._reader(nodes)
        rows = torch.empty(len(nodes), hops.width, dtype=dtype)
        total = rows.new_zeros(len(self.mixture), *rows.shape)
        for hop, weights in enumerate(self.mixture.T):
            hops.read("symmetric", hop, nodes, rows)
            for curve in np.flatnonzero(weights):
                total[curve].add_(rows, alpha=weights[curve])
        return total.transpose(1, 2).flatten(0, 1).contiguous().numpy()

    def is_empty(self, hop: int | None, nodes: Array) -> Array:
        """Tell for each node whether this hop has nothing to average."""
        if hop is None or not isinstance(hops := self._reader(nodes), Averages):
            return np.zeros(len(nodes), bool)
        return hops.structure(hop, nodes)[1, :, 0] == 0

    def terms(self, filtered: Array, curves: Array | None = None) -> Iterator[Array]:
        """Yield the terms, a chunk of curves at a time.  [curves, n] → [curves, n, C]"""
        x, weights = torch.from_numpy(filtered), self.weights
        numbers = torch.arange(len(x)) if curves is None else torch.from_numpy(curves)
        step = max(1, _WAVES_AT_ONCE // max(1, x.shape[1] * weights.a.shape[1]))
        for values, some in zip(x.split(step), numbers.split(step), strict=True):
            a, b, w = (part[some].to(x.dtype) for part in (self.a, weights.b, weights.w))
            waves = torch.addcmul(b[:, None], values[:, :, None], a[:, None]).cos_()
            yield torch.bmm(waves.sub_(b.cos()[:, None]), w).numpy()

    def curves_of(self, inputs: range | Array) -> Array:
        """Number the curves of these inputs, as [hops, inputs]."""
        return np.arange(len(self.hops))[:, None] * len(self.centre) + np.asarray(inputs)

    def nodes_of(self, graph: int) -> Array:
        return np.arange(*self.entry["starts"][graph : graph + 2])

    def members(self, number: int) -> tuple[Array, float]:
        """Return the nodes behind a node's or a graph's output, and the weight of each."""
        if not self.pooled:
            return np.array([number]), 1.0
        nodes = self.nodes_of(number)
        averaged = self.weights.config.pool == "mean"
        return nodes, 1 / max(1, len(nodes)) if averaged else 1.0

    def _reader(self, nodes: Array) -> Hops:
        """Return the hops as the model reads them, but unscaled. Only these rows may be read."""
        if self.weights.config.embedding:
            return self._learned_hops
        prepared, centre = self.inputs.prepared, self.weights.reading.centre
        tables = [open_table(prepared, hop, "hop", nodes) for hop in prepared.hops["symmetric"]]
        degrees = prepared.degree_hops.part("degree_hops", nodes) if prepared.degree_hops else None
        hops = Hops(
            open_matrix(self.entry, "features", nodes), {"symmetric": tables}, True, degrees
        )
        if not self.averaged:
            return hops
        return Averages.of(hops, centre, centre.new_ones(1 + len(tables), len(centre)))

    @cached_property
    def _learned_hops(self) -> Any:
        """The hops of the features and the learned vectors, which are not in the cache."""
        with restored_task(self.inputs, Communicator(), Progress()) as task:
            (module,) = sharded_parameters(task.model).values()
        vectors = module.embedding.detach()[module.ids.argsort()]
        features = open_matrix(self.entry, "features")[np.arange(len(vectors))]
        x = torch.from_numpy(np.hstack([features, vectors.numpy()]))
        operator = Operator(read_adjacency(self.entry), "symmetric", x.dtype)
        matrix, hops = operator.block(np.arange(len(x)), 0, len(x)), [x]
        for _ in range(self.weights.config.order):
            hops.append(matrix.times(hops[-1]))
        return Hops(x.numpy(), {"symmetric": [hop.numpy() for hop in hops[1:]]})
