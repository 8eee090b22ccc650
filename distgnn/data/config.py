"""The `data` section of a job."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from distgnn.data.known import NAMES
from distgnn.errors import JobError, require

LabelKind = Literal["multiclass", "binary", "multilabel", "regression"]
LabelValue = bool | int | float | str

_PATHS = ("path", "edges", "nodes", "target_nodes", "graphs", "feature_file")
_FEATURE_FILES = (".npy", ".npz", ".json")
_ONE_GRAPH_ONLY = {
    "weight": "Name the column in data.edge_features.",
    "feature_file": "Put the features in columns of data.nodes.",
    "bipartite": "Leave it out.",
    "target_nodes": "List all nodes in data.nodes.",
    "header": "Leave it out, and give every table a header.",
}


@dataclass(frozen=True)
class DataConfig:
    name: str | None = None
    """A known set, downloaded once."""
    path: str | None = None
    """A folder or a file in any supported format; wins over `name`."""
    edges: str | None = None
    """A table of edges; wins over both."""
    nodes: str | None = None
    bipartite: bool | None = None
    """Whether an edge joins two kinds of node, with ids of their own. None infers it."""
    target_nodes: str | None = None
    """The table of the second kind. `nodes` is then that of the first."""
    graphs: str | None = None
    """A table with a row for each graph."""
    graph_id: str | None = None
    """The column that says which graph a row belongs to. It makes the tables a collection."""
    label: str | tuple[str, ...] | None = None
    label_kind: LabelKind | None = None
    unlabelled: LabelValue | tuple[LabelValue, ...] | None = None
    """The values that mean "no label". By default, the usual ones."""
    positive: LabelValue | None = None
    leak_check: bool = True
    sample_weight: str | None = None
    """The column, beside the label, of each row's weight in the loss."""
    split_column: str | None = None
    time: str | None = None
    """The column by which the labels, or else the edges, are split: the earliest train."""
    id: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    features: str | tuple[str, ...] | None = None
    """The columns that become features. By default, all suitable ones."""
    edge_features: str | tuple[str, ...] | None = None
    feature_file: str | None = None
    degrees: bool = False
    """Whether each node's degree joins its features."""
    directed: bool = False
    header: bool | None = None
    """Whether the edge table has a header. By default, that is detected."""
    decimal: Literal["point", "comma"] | None = None
    day_first: bool | None = None
    """Whether 03/04/2024 is in April, where no other date of its column shows it."""
    scaling: Literal["auto", "standard", "none"] = "auto"
    """How numbers, ready matrices and edge weights are scaled."""
    version: int = 2
    """1 reads and encodes the data as release 0.1.0 did."""
    split: int | tuple[float, float, float] | None = None
    """The index of one of the set's splits, or train, valid and test fractions."""
    split_seed: int = 0
    """Seeds a split by fractions. It is separate from `train.seed`, as the cache depends on it."""
    folds: int | None = None
    """Cross-validation: run r tests on fold r of this many."""
    max_graphs: int | None = None
    """Of a collection, use at most this many graphs."""
    valid_edges_at_test: bool = False
    """Link task: whether validation edges join the graph when test pairs are scored."""

    def paths(self) -> dict[str, str]:
        """The keys that name a file or a folder, with their values."""
        return {key: value for key in _PATHS if (value := getattr(self, key))}

    @property
    def labels(self) -> tuple[str, ...]:
        return _names(self.label) or ()

    @property
    def feature_columns(self) -> tuple[str, ...] | None:
        return _names(self.features)

    @property
    def edge_columns(self) -> tuple[str, ...]:
        return _names(self.edge_features) or ()

    @property
    def splits_by_column(self) -> bool:
        """A split by fractions wins over `split_column`."""
        return bool(self.split_column) and not isinstance(self.split, tuple)

    @property
    def splits_edges(self) -> bool:
        """Whether `time` and `split_column` are columns of the edge table."""
        return not (self.label or self.graph_id) and (self.version > 1 or bool(self.time))

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal and {"point": ".", "comma": ","}[self.decimal]

    def __post_init__(self) -> None:
        if self.edges:
            self._check_tables()
        elif given := [key for key in ("nodes", "target_nodes", "graphs") if getattr(self, key)]:
            raise JobError(
                f"data.{given[0]} is set, but data.edges is not. Set it to the table of edges."
            )
        elif not self.path:
            _check_name(self.name)
        require(self.version in (1, 2), "data.version", self.version, "1 or 2")
        require(self.split_seed >= 0, "data.split_seed", self.split_seed, "0 or more")
        if self.split is not None:
            _check_split(self.split)
        require(self.folds is None or self.folds >= 2, "data.folds", self.folds, "2 or more")
        if self.folds and self.split is not None:
            raise JobError("data.folds and data.split are both set. Set one of them to null.")
        splits = {"folds": self.folds, "split_column": self.split_column}
        for key, is_set in (splits | {"split": isinstance(self.split, int)}).items():
            if self.time and is_set:
                raise JobError(f"data.time and data.{key} both choose the split. Leave one out.")
        most = self.max_graphs
        require(most is None or most >= 3, "data.max_graphs", most, "3 or more")

    def _check_tables(self) -> None:
        if self.time and self.graph_id and not self.label:
            raise JobError("data.time splits the labels. Set data.label, or leave data.time out.")
        if self.sample_weight and not self.label:
            raise JobError(
                "data.sample_weight weighs the labels. Set data.label or, to weigh the edges' "
                "messages, data.weight."
            )
        for name in self.feature_columns or ():
            if name.lower().endswith(_FEATURE_FILES):
                raise JobError(f"data.features names columns. Give {name} as data.feature_file.")
        known = not self.feature_file or self.feature_file.lower().endswith(_FEATURE_FILES)
        require(known, "data.feature_file", self.feature_file, "a .npy, .npz or .json file")
        for key in ("graphs", "edge_features"):
            if getattr(self, key) and not self.graph_id:
                raise JobError(
                    f"data.{key} is for collections of graphs. Set data.graph_id to the column "
                    "that says which graph a row belongs to."
                )
        for key, other in _ONE_GRAPH_ONLY.items() if self.graph_id else ():
            if getattr(self, key) is not None:
                raise JobError(f"data.{key} cannot be used with data.graph_id. {other}")


def _names(given: str | tuple[str, ...] | None) -> tuple[str, ...] | None:
    return (given,) if isinstance(given, str) else given


def _check_name(name: str | None) -> None:
    choices = f"Set data.name to one of {', '.join(NAMES)}; or set data.path, or data.edges."
    if not name:
        raise JobError(f"The job names no data. {choices}")
    if name not in NAMES:
        nearest = get_close_matches(name.lower(), NAMES, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise JobError(f"data.name: {name!r} is not a known set.{hint} {choices}")


def _check_split(split: int | tuple[float, float, float]) -> None:
    if isinstance(split, int):
        if split < 0:
            raise JobError(f"data.split: {split} is negative. A set's splits count from 0.")
    elif len(split) != 3 or not all(fraction > 0 for fraction in split):
        raise JobError(
            f"data.split: {list(split)} must be three positive fractions, for train, valid and "
            "test, such as [0.6, 0.2, 0.2]."
        )
    elif sum(split) > 1 + 1e-9:
        raise JobError(
            f"data.split: {list(split)} adds up to {sum(split):.10g}. Give fractions that add up "
            "to at most 1, such as [0.6, 0.2, 0.2]."
        )
