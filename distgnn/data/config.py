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
    """A known set, which is downloaded once."""
    path: str | None = None
    """A folder or a file in any supported format. It wins over `name`."""
    edges: str | None = None
    """A table of edges. It wins over `path` and `name`."""
    nodes: str | None = None
    """The table of nodes. Without it, the nodes are those that the edges name."""
    bipartite: bool | None = None
    """Whether an edge joins two kinds of node, each with ids of its own. If unset, it is
    inferred."""
    target_nodes: str | None = None
    """The table of the second kind of node. `nodes` is then that of the first kind."""
    graphs: str | None = None
    """A table with a row for each graph of a collection. It needs `graph_id`."""
    graph_id: str | None = None
    """The column that says which graph a row belongs to. It makes the tables a collection."""
    label: str | tuple[str, ...] | None = None
    """The column to predict, or a list of 0/1 columns. Without it, the job predicts links."""
    label_kind: LabelKind | None = None
    """The kind of label. If unset, it is inferred from the values."""
    unlabelled: LabelValue | tuple[LabelValue, ...] | None = None
    """The values that mean "no label". If unset, the usual ones do, and with `[]` none does."""
    positive: LabelValue | None = None
    """The positive class of a binary label. If unset, it is `true`, `yes` or 1 where there is one,
    and otherwise the rarer class."""
    leak_check: bool = True
    """Whether the run stops if a feature copies the label."""
    sample_weight: str | None = None
    """The column, in the table of the labels, that holds each row's weight in the loss."""
    split_column: str | None = None
    """The column that says `train`, `valid` or `test`. If unset, it is found by those values."""
    time: str | None = None
    """A column of dates or numbers by which the labels are split or, without a label, the edges.
    The earliest are for training."""
    id: str | None = None
    """The column of node ids. If unset, it is inferred."""
    source: str | None = None
    """The column where an edge starts. If unset, it is inferred."""
    target: str | None = None
    """The column where an edge ends. If unset, it is inferred."""
    weight: str | None = None
    """A column of edge weights, which must be 0 or more."""
    features: str | tuple[str, ...] | None = None
    """The columns that become features. If unset, all suitable ones do."""
    edge_features: str | tuple[str, ...] | None = None
    """The columns of a collection's edge table that become features."""
    feature_file: str | None = None
    """A `.npy`, `.npz` or `.json` file of further features."""
    degrees: bool = False
    """Whether each node's degree joins its features."""
    directed: bool = False
    """Whether messages pass only from source to target. Link tasks do not take it."""
    header: bool | None = None
    """Whether the edge table starts with the names of its columns. If unset, that is detected."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark in text files. If unset, it is inferred."""
    day_first: bool | None = None
    """Whether `03/04/2024` is in April. It is needed only if no date of the column shows that."""
    scaling: Literal["auto", "standard", "none"] = "auto"
    """`auto` brings numbers, matrices and edge weights to about unit size, and bounds them.
    `standard` gives each number and each column of a matrix mean 0 and deviation 1, with no bound.
    `none` keeps all three as they are."""
    version: int = 2
    """With 1, the data is read and encoded as release 0.1.0 did it."""
    split: int | tuple[float, float, float] | None = None
    """The index of one of the set's splits, or the fractions for training, validation and testing.
    If unset and the data has no split, they are `[0.6, 0.2, 0.2]` of the labels, or `[0.7, 0.1,
    0.2]` of the edges."""
    split_seed: int = 0
    """The seed of the folds, or of a split by fractions. With fractions, each run draws a new split
    of the labels, but all runs share one of the edges, which is cached."""
    folds: int | None = None
    """Cross-validates with this many folds, in place of `split` or `split_column`."""
    max_graphs: int | None = None
    """Uses at most this many graphs of a collection."""
    valid_edges_at_test: bool = False
    """Whether the validation edges join the graph when test pairs are scored, as ogbl-collab
    allows."""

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
