"""What every reader returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from distgnn.data.config import LabelKind

if TYPE_CHECKING:
    from distgnn.data.sparsity import Matrix

# Split codes, which also index SPLIT_NAMES.
UNUSED, TRAIN, VALID, TEST = range(4)
SPLIT_NAMES = (None, "train", "valid", "test")
UNLABELLED = -1

Level = Literal["graph", "node", "edge"]


@dataclass(frozen=True)
class LinkSplit:
    """The pairs on which link prediction is scored, each int32 [pairs, 2]."""

    valid: NDArray[Any]
    valid_negatives: NDArray[Any]
    test: NDArray[Any]
    test_negatives: NDArray[Any]
    valid_weights: NDArray[Any] | None
    """float32 [len(valid)], if the set weights its edges."""
    metrics: list[str]
    """The set's own metrics, the main one first."""


@dataclass(frozen=True)
class Collection:
    """Divides a `Dataset` into the graphs of a collection.

    Its labels then have a row for each graph, node or listed edge, and its splits are of graphs.
    """

    starts: NDArray[Any]
    """int64 [graphs + 1]: graph g has the nodes from `starts[g]` up to `starts[g + 1]`."""
    level: Level = "graph"
    """What is labelled."""
    edge_features: NDArray[Any] = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """float32 [edges, width], for the edges as they are listed."""
    edge_columns: list[dict[str, Any]] = field(default_factory=list)
    ids: Any = None
    """An Arrow array of each graph's id, if that is not its number."""
    metric: str | None = None
    """The metric that the set is published with."""
    directed: bool = False

    @property
    def graphs(self) -> int:
        return len(self.starts) - 1

    @property
    def has_edge_labels(self) -> bool:
        return self.level == "edge"

    def rows(self, edges: int) -> int:
        """The number of labels, given the number of edges."""
        return {"graph": self.graphs, "node": int(self.starts[-1]), "edge": edges}[self.level]


@dataclass(frozen=True)
class Dataset:
    """One graph, checked, with nodes numbered from 0 as in its files."""

    nodes: int
    edges: NDArray[Any]
    """int32 [edges, 2], as listed: repeats, self-loops and both directions may occur."""
    features: "Matrix"
    """float32 [nodes, width], all finite. Until it is conditioned, a dense one may be float64."""
    labels: NDArray[Any]
    """int32 [nodes]: an index into `classes`, or UNLABELLED. With `label_values`, 0 if labelled."""
    classes: list[Any]
    """The labels as the files spell them, or the names of the columns of `label_values`."""
    splits: NDArray[Any]
    """int8 [splits, nodes] of split codes. It has no rows if the set has no split of its own."""
    notes: list[str] = field(default_factory=list)
    """What a reader of the results must know, such as that the set is a stand-in."""
    weights: NDArray[Any] | None = None
    """float32 [edges], if the set weights its edges."""
    links: LinkSplit | None = None
    """A link set's own split. `edges` then holds only the training edges."""
    repeats_add_up: bool = True
    """Whether an edge that is listed twice has the sum of its weights, or the largest."""
    label_kind: LabelKind = "multiclass"
    label_values: NDArray[Any] | None = None
    """Multi-label and regression: floats [nodes, len(classes)], with NaN where there is none."""
    ids: Any = None
    """An Arrow array of each node's id, if the user knows nodes by other than their numbers."""
    feature_names: list[str] | None = None
    columns: list[dict[str, Any]] = field(default_factory=list)
    """How a table's columns became the first features: see `data.features`."""
    scales: dict[str, Any] = field(default_factory=dict)
    """How the other features and the weights were scaled: see `data.conditioning`."""
    collection: Collection | None = None
    sides: NDArray[Any] | None = None
    """int8 [nodes], if the graph is bipartite: see `data.sides`."""
    edge_parts: NDArray[Any] | None = None
    """int8 [edges] of split codes, if a column or the time splits the edges."""
    split_error: str | None = None
    """Why the set's own split cannot be read. It stops only a job that would use that split."""
    metric: str | None = None
    """The metric that a node set is published with."""
    sample_weights: NDArray[Any] | None = None
    """float32, for each row of `labels`: its weight in the loss."""
    earlier_parts: NDArray[Any] | None = None
    """For a warm start, int8: the split code that each node, graph or edge has had."""
