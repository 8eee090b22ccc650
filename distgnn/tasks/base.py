"""What the trainer and `predict` ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.cache.entry import Entry
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError, require
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.models.base import DataInfo
from distgnn.prepare.stages import Needs, Prepared
from distgnn.progress import Progress
from distgnn.tasks.overflow import not_finite
from distgnn.tasks.portfolios.base import Portfolio, Recipe

if TYPE_CHECKING:
    from distgnn.config.job import Job

Columns = dict[str, Any]
"""A table, in the form that `runs.tables.as_table` takes."""
Module = TypeVar("Module", bound=nn.Module)

LINK_KEYS = (
    "data.valid_edges_at_test",
    "model.decoder",
    "model.decoder_layers",
    "model.three_step_paths",
    "train.negatives",
    "train.link_loss",
    "train.steps",
    "train.hide_edges",
)
VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class PredictRequest:
    """The flags of `predict`. With none, it asks for what `predictions.parquet` holds."""

    probabilities: bool = False
    vectors: bool = False
    pairs: str | None = None
    top: int | None = None
    near: bool = False
    all_edges: bool = False
    threshold: float | None = None
    exact: bool = False
    sources: tuple[str, ...] | None = None
    ids: tuple[str, ...] | None = None
    numbers: tuple[int, ...] | None = None
    """The nodes that `ids` names, once they have been looked up."""
    source_numbers: tuple[int, ...] | None = None
    """The nodes that `sources` names, once they have been looked up."""
    cached_pairs: Entry | None = None
    """The file `pairs`, once it has been read into the cache."""

    def __post_init__(self) -> None:
        whole = self.top is None or (type(self.top) is int and self.top >= 1)
        require(whole, "--top", self.top, "a whole number, at least 1")
        require(self.pairs != "", "--pairs", self.pairs, "a table of pairs")
        in_range = self.threshold is None or (
            isinstance(self.threshold, int | float | np.floating) and 0 < self.threshold < 1
        )
        require(in_range, "--threshold", self.threshold, "a probability, above 0 and below 1")
        if self.near and not self.top:
            raise JobError("--near narrows the search of --top. Add --top K.")
        if (self.exact or self.sources is not None) and not self.top:
            raise JobError(f"--{'exact' if self.exact else 'sources'} is for --top. Add --top K.")
        if self.exact and self.near:
            raise JobError("--exact scores all pairs, and --near only some. Leave one out.")
        require(self.sources != (), "--sources", "", "at least one id")
        require(self.ids != (), "--ids", "", "at least one id")

    def allow_only(self, flags: tuple[str, ...], run: str) -> None:
        for name, value in vars(self).items():
            if value and name not in flags:
                raise JobError(f"--{name.replace('_', '-')} does not apply to {run}.")


class Task(ABC):
    """One worker's part of a job. All workers call `build` and each instance method together."""

    batched: ClassVar[bool] = False
    """Whether a step sees a batch of a collection's graphs. If not, `graph` is the whole view."""
    ranks_pairs: ClassVar[bool] = False
    """Whether it ranks pairs of nodes, where others predict labels."""

    graph: Graph
    model: nn.Module
    metric: str
    steps: int
    """The number of steps in an epoch."""
    repeats_step = False
    """Whether an epoch is one step of float32 that a GPU can replay with other dropout masks."""
    _entry: Entry

    # Before any worker starts.

    @classmethod
    @abstractmethod
    def resolve(cls, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        """Fill in the task's defaults, reset the keys that it ignores, and refuse a misfit."""

    @classmethod
    @abstractmethod
    def needs(cls, job: "Job") -> Needs:
        """Say which cache stages the job needs."""

    @classmethod
    @abstractmethod
    def resolve_split(cls, job: "Job", prepared: Prepared, progress: Progress) -> "Job":
        """Do as `resolve` does, for what depends on the split and so on the cache."""

    @classmethod
    @abstractmethod
    def check_request(cls, request: PredictRequest, data: DataInfo, new: bool) -> None:
        """Refuse flags of `predict` that do not apply."""

    @classmethod
    def reach(cls, job: "Job") -> int | None:
        """Say how many edges away a node's prediction reads. None needs the whole graph."""
        return None

    @classmethod
    def portfolio(cls, job: "Job", data: DataInfo, graph: Entry) -> Portfolio:
        """Return the recipes that `model.name: auto` chooses from."""
        return Portfolio((Recipe("gcn", {"name": "gcn"}),))

    # On each worker.

    @classmethod
    def build(
        cls, job: "Job", prepared: Prepared, comm: Communicator, run: int = 0, new: bool = False
    ) -> "Task":
        return cls(job, prepared, comm, run, new)

    @abstractmethod
    def __init__(
        self, job: "Job", prepared: Prepared, comm: Communicator, run: int, new: bool
    ) -> None:
        """Open this worker's data and build the model. `new` data has no labels and no split."""

    def initialize(self) -> None:  # noqa: B027
        """Let the model choose starting weights."""

    @abstractmethod
    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        """Yield this worker's share of the loss, for each step of the epoch from `first` on."""

    @abstractmethod
    def evaluate(self) -> dict[str, float]:
        """Return the `valid` and `test` scores over all workers, or NaN if the model diverged.

        If validation chose a decision threshold, that is returned too, as `threshold`.
        """

    def final_scores(self) -> dict[str, float]:
        """Return the scores after post-processing, if there is any. The weights must be final."""
        return {}

    @abstractmethod
    def predictions(self) -> Columns:
        """Return the columns of `predictions.parquet`. Only the main worker's are complete."""

    @abstractmethod
    def predict(
        self, request: PredictRequest, entry: Entry, progress: Progress
    ) -> Iterator[Columns]:
        """Yield the answer in pieces, which only the main worker writes. `entry` is the graph."""

    def views(self, numbers: Array) -> Iterator[tuple[Graph, Array]]:
        """Yield the views that hold these nodes or graphs, each with the nodes in question."""
        yield self.graph, numbers

    def finite(self, graph: Graph, answers: Tensor) -> Tensor:
        """Return the answers, unless any worker's are NaN or infinite."""
        if graph.comm.any(not answers.isfinite().all())[0]:
            raise not_finite(self._entry)
        return answers


def seeded_model(job: "Job", run: int, comm: Communicator, build: Callable[[], Module]) -> Module:
    """Build a model on the CPU, so that every worker and device starts from the same weights."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(job.train.seed + run)
        return build().to(comm.device, job.train.torch_dtype)


def gather_by_id(
    graph: Graph, width: int, columns: Callable[[Tensor], list[Tensor]]
) -> Iterator[tuple[Array, list[Array]]]:
    """Gather `columns(owned rows)` on the main worker, for one range of node ids at a time.

    `width` is the number of values that a node has, or 0 for a single piece.
    """
    ids, order = graph.ids.sort()
    step = max(1, VALUES_AT_ONCE // width if width else graph.nodes)
    cuts = np.searchsorted(np.sort(graph.host_ids), np.arange(0, graph.nodes + step, step))
    for low, high in pairwise(cuts):
        found, by_id = graph.comm.gather(ids[low:high]).sort()
        rows = [graph.comm.gather(part)[by_id].cpu().numpy() for part in columns(order[low:high])]
        if graph.comm.is_main:
            yield found.cpu().numpy(), rows
