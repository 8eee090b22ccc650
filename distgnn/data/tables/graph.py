"""A graph from a user's own tables: edges, and optionally nodes and a file of features."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.features import encode_columns, feature_names, fit_columns
from distgnn.data.labels import no_labels, read_labels
from distgnn.data.limits import check_matrix, check_nodes
from distgnn.data.tables.cells import Numbers
from distgnn.data.tables.edges import read_edges
from distgnn.data.tables.feature_file import read_feature_file
from distgnn.data.tables.files import TableFile, parts_of
from distgnn.data.tables.node_ids import check_distinct, id_column, id_order, typed
from distgnn.data.tables.rows import Rows, find_column, listed, match_column, name_key, quoted
from distgnn.data.tables.split_column import read_split
from distgnn.data.tables.whole import read_whole
from distgnn.errors import DataError
from distgnn.progress import Progress

# Part of the cache key. Raise it whenever the same files would be read differently.
VERSION = 1
_ID_NAMES = ("id", "node_id", "node")
_TOTAL = re.compile(r"((grand)?totals?|sum|summe|gesamt):?")


@dataclass(frozen=True)
class TableFiles:
    edges: tuple[Path, ...]
    nodes: tuple[Path, ...]
    features: tuple[Path, ...]

    @classmethod
    def of(cls, options: DataConfig) -> "TableFiles":
        extra = Path(options.feature_file).expanduser() if options.feature_file else None
        if extra and not extra.is_file():
            raise DataError(f"data.feature_file: there is no file {extra}. Check the path.")
        return cls(
            parts_of(options.edges or "", "data.edges"),
            parts_of(options.nodes, "data.nodes") if options.nodes else (),
            (extra,) if extra else (),
        )


@dataclass(frozen=True)
class _Nodes:
    rows: Rows
    """In node order."""
    order: NDArray[Any]
    """Each node's place in the table."""
    id_name: str
    ids: pa.Array
    numbers: Numbers


def read(
    files: TableFiles, options: DataConfig, encoding: Mapping[str, Any] | None, progress: Progress
) -> Dataset:
    """With the `encoding` of a trained model, features follow it and labels are not read."""
    notes: list[str] = []
    if encoding is not None:
        _check_files(files, encoding)
    size = sum(path.stat().st_size for path in (*files.edges, *files.nodes))
    with progress.stage("Reading the tables", size) as advance:
        table = _read_nodes(files.nodes, options, encoding, notes, advance) if files.nodes else None
        # Before the edges, which may take minutes, so that a wrong column is named at once.
        described = _describe(table, options, encoding, notes) if table else {}
        edges = read_edges(files.edges, options, table.ids if table else None, notes, advance)
    if table:
        _refuse_totals(table, edges.pairs)
    nodes = len(edges.ids)
    bare = Dataset(
        nodes=nodes,
        edges=edges.pairs,
        features=np.empty((nodes, 0), np.float32),
        splits=np.empty((0, nodes), np.int8),
        weights=edges.weights,
        repeats_add_up=False,
        ids=typed(edges.ids),
        feature_names=[],
        **no_labels(nodes)._asdict(),
    )
    data = replace(bare, **described)
    for path in files.features:
        width = encoding["file_width"] if encoding else None
        extra = read_feature_file(path, edges.ids, table.order if table else None, width, notes)
        names = [f"{path.stem}[{index}]" for index in range(extra.shape[1])]
        data = replace(
            data,
            features=np.hstack([data.features, extra]) if data.features.shape[1] else extra,
            feature_names=[*(data.feature_names or []), *names],
        )
    if hashes := pc.sum(pc.starts_with(edges.ids, "#")).as_py():
        notes.append(f"{hashes:,} ids start with '#'. To make such a row a comment, write '# '.")
    return replace(data, notes=list(dict.fromkeys(notes)))


def _check_files(files: TableFiles, encoding: Mapping[str, Any]) -> None:
    if encoding["columns"] and not files.nodes:
        names = listed([column["name"] for column in encoding["columns"]])
        raise DataError(f"The model was trained on {names}. Set data.nodes to a table with them.")
    if bool(encoding["file_width"]) != bool(files.features):
        raise DataError(
            f"The model was trained on a matrix of {encoding['file_width']:,} features. Set "
            "data.feature_file to the new graph's."
            if encoding["file_width"]
            else "The model was trained without data.feature_file. Leave it out."
        )


def _read_nodes(
    paths: Sequence[Path],
    options: DataConfig,
    encoding: Mapping[str, Any] | None,
    notes: list[str],
    advance: Callable[[int], None],
) -> _Nodes:
    wanted = [options.id, options.split_column, *options.labels, *(options.feature_columns or ())]
    if encoding is not None:
        wanted = [options.id, *(column["name"] for column in encoding["columns"])]
    rows, file = read_whole(options.nodes, paths, wanted, notes, advance)
    check_nodes(options.nodes, len(rows))
    id_name = _id_name(file, options, notes)
    ids = id_column(rows, id_name, "data.id")
    check_distinct(rows, id_name, ids)
    order = id_order(ids)
    rows, numbers = rows.take(order), Numbers(options.decimal_mark, file.delimiter)
    numbers.survey(rows, [name for name in file.names if name != id_name])
    return _Nodes(rows, order, id_name, ids.take(order), numbers)


def _id_name(file: TableFile, options: DataConfig, notes: list[str]) -> str:
    if options.id:
        return find_column(options.nodes, file.names, options.id, "data.id")
    likely = [name for usual in _ID_NAMES if (name := match_column(file.names, usual))]
    name = likely[0] if likely and file.starts_with_index else file.names[0]
    if name not in likely and (likely or file.starts_with_index):
        notes.append(f"The ids are the first column, {quoted(name)}. data.id can name another.")
    return name


def _refuse_totals(table: _Nodes, pairs: NDArray[Any]) -> None:
    """A last row called Total is a node only if it has an edge."""
    node = int(table.order.argmax())
    if _TOTAL.fullmatch(name_key(name := table.ids[node].as_py())) and node not in pairs:
        raise DataError(
            f"{table.rows.where(node)}: {quoted(name)} has no edge, and seems to be a row of "
            "totals. Remove it, or move it up if it is a node."
        )


def _describe(
    table: _Nodes, options: DataConfig, encoding: Mapping[str, Any] | None, notes: list[str]
) -> dict[str, Any]:
    """The fields of the `Dataset` that come from the node table."""
    fields = {"columns": encoding["columns"]} if encoding else _fit(table, options, notes)
    names = [name for column in fields["columns"] for name in feature_names(column)]
    check_matrix(options.nodes, len(table.rows), len(names), "Name fewer in data.features.")
    features = np.zeros((len(table.rows), len(names)), np.float32)
    encode_columns(options.nodes, table.rows, fields["columns"], table.numbers, features, notes)
    return fields | {"features": features, "feature_names": names}


def _fit(table: _Nodes, options: DataConfig, notes: list[str]) -> dict[str, Any]:
    where, rows, names = options.nodes, table.rows, table.rows.table.column_names
    labels = [find_column(where, names, name, "data.label") for name in options.labels]
    roles = {table.id_name: "the id"}
    if table.id_name in labels:
        raise DataError(f"{where}: the label {table.id_name!r} is also the id. Set data.id.")
    roles |= dict.fromkeys(labels, "the label")
    fields: dict[str, Any] = {}
    if labels:
        target = read_labels(where, rows, labels, options.label_kind, table.numbers, notes)
        fields |= target._asdict()
    if options.split_column:
        split = find_column(where, names, options.split_column, "data.split_column")
        roles[split] = "the split"
        if labels and not isinstance(options.split, tuple):
            fields["splits"] = read_split(where, rows, split, target.labels, notes)[None]
    chosen = options.feature_columns
    candidates = [name for name in names if name not in roles]
    if chosen is not None:
        found = (find_column(where, names, name, "data.features") for name in chosen)
        candidates = list(dict.fromkeys(found))
    if taken := [name for name in candidates if name in roles]:
        raise DataError(
            f"{where}: {taken[0]!r} is {roles[taken[0]]}, so it cannot be a feature. Take it out "
            "of data.features."
        )
    columns = fit_columns(rows, candidates, table.numbers, chosen is not None, notes)
    return fields | {"columns": columns}
