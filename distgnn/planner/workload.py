"""What a training step of a job's model does on a graph of some size, without running it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from distgnn.config.job import Job
from distgnn.errors import JobError
from distgnn.kernels.adjacency import Array
from distgnn.kernels.pairs import common_neighbours
from distgnn.models.gnamrff import GnamrffConfig
from distgnn.models.labelprop import LabelPropConfig
from distgnn.models.link import HeuristicConfig, LinkModel
from distgnn.models.sign import SignConfig
from distgnn.models.stack import StackConfig
from distgnn.planner.shares import Size
from distgnn.prepare.formats import read_adjacency
from distgnn.prepare.stages import Prepared
from distgnn.training.assemble import corrects

_KNOWN = ("gcn", "sage", "mlp", "gnamrff", "sign", "labelprop", "cn", "aa", "ra")
_SAMPLED_ROWS = 4096

Route = Literal["none", "cached", "before", "after"]
"""When a layer aggregates: never, in the cache, or before or after its linear map."""


@dataclass(frozen=True)
class Layer:
    inputs: int
    local: int
    """The width of its convolution's result, which LRGA then mixes into `outputs`."""
    outputs: int
    route: Route
    first: bool
    last: bool
    fixed: bool
    """Whether its input needs no gradient."""
    ends_in_aggregation: bool
    """Backward needs nothing from an aggregation, so recomputing such a layer stops before it."""

    @property
    def exchanged(self) -> int:
        """The width of the halo rows that it needs."""
        return {"before": self.inputs, "after": self.local}.get(self.route, 0)

    @property
    def returns_gradient(self) -> bool:
        return self.route == "after" or (self.route == "before" and not self.fixed)


def is_known(job: Job) -> bool:
    if isinstance(job.model, StackConfig) and (job.model.residual or job.model.norm == "layer"):
        return False
    if isinstance(job.model, SignConfig) and (job.model.embedding or job.task == "link"):
        return False
    return job.model.name in _KNOWN and job.task in ("node", "link")


class Workload:
    """For a job that `is_known`."""

    def __init__(self, job: Job, prepared: Prepared, size: Size) -> None:
        self.job, self.size, self.links = job, size, job.task == "link"
        self.itemsize = np.dtype(job.train.stored_dtype).itemsize
        options, train = job.model, job.train
        self.embedding: int = getattr(options, "embedding", 0)
        self.inputs = size.features + self.embedding
        self.outputs: int = size.classes or getattr(options, "hidden", 0)
        self.cached = not self.embedding and not train.hide_edges
        """Whether a step finds the features' hops in the cache."""
        self.spreads = isinstance(options, LabelPropConfig) or corrects(job)
        """Whether the run ends by spreading labels."""
        self.batch = min(train.batch_size or 0, size.training) if self.links else 0
        self.steps = math.ceil(size.training / self.batch) if self.links else 1
        self.steps = min(self.steps, train.steps or self.steps)
        self.layers = self._layers(options) if isinstance(options, StackConfig) else []
        self.encoder, self.weights = self._built()
        """The model without its embeddings or decoder, and the count of all shared weights."""
        if not self.weights:
            self.steps = 0
        self.feature_range = 0.0
        """About how far G-NAMRFF's tables must reach."""
        if isinstance(options, GnamrffConfig):
            sample = _sample(prepared.graph["features"])
            self.feature_range = float(sample.max(initial=0) - sample.min(initial=0))
        self.common = 0.0
        """The mean number of common neighbours that a training edge brings in."""
        if prepared.links and getattr(options, "decoder", None) == "ncn":
            pairs = _sample(prepared.links["pairs"]).astype(np.int64)
            _, common = common_neighbours(read_adjacency(prepared.links), pairs)
            self.common = len(common) / len(pairs)

    def fetched(self, workers: int) -> int:
        """About how many distinct nodes one worker's part of a batch of links needs.

        It takes them for uniform draws, which only the negatives are, so it errs high.
        """
        draws = self.batch * (4 + self.common) / workers
        return round(-self.size.nodes * math.expm1(-draws / self.size.nodes))

    def _built(self) -> tuple[torch.nn.Module | None, int]:
        options = self.job.model
        if isinstance(options, HeuristicConfig | LabelPropConfig):
            return None, 0
        assert isinstance(options, StackConfig | GnamrffConfig | SignConfig)
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self.job.train.seed)
                encoder = options.build(self.inputs, self.outputs)
                model = LinkModel(encoder, options) if self.links else encoder
        except (MemoryError, RuntimeError) as error:
            raise JobError(
                f"A model from {self.inputs:,} inputs to {self.outputs:,} outputs does not fit "
                "in memory. Lower model.hidden, model.embedding, --features or --classes."
            ) from error
        return encoder, sum(weight.numel() for weight in model.parameters())

    def _layers(self, options: StackConfig) -> list[Layer]:
        layers = []
        for index in range(options.layers):
            first, last = index == 0, index == options.layers - 1
            inputs = self.inputs if first else options.hidden
            outputs = self.outputs if last else options.hidden
            local = options.hidden if options.lrga_rank else outputs
            route: Route = "after"
            # The choice of `Graph.convolve`.
            features = first and not self.embedding and not options.input_dropout
            if not options.uses_edges:
                route = "none"
            elif features and self.cached:
                route = "cached"
            elif inputs < local or (inputs == local and last and not self.links and not features):
                route = "before"
            fixed = first and not self.embedding
            ends = route == "after" and options.name == "gcn" and not options.lrga_rank
            layers.append(Layer(inputs, local, outputs, route, first, last, fixed, ends))
        return layers


def _sample(table: Array) -> Array:
    return table[:: 1 + len(table) // _SAMPLED_ROWS]
