"""Reads one graph from a user's tables: edges, and optionally nodes and a feature file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.dataset import Dataset
from distgnn.data.features import all_feature_names
from distgnn.data.formats.base import Request, Source
from distgnn.data.labels import no_labels
from distgnn.data.sides import disjoint_sides
from distgnn.data.sparsity import hstack
from distgnn.data.tables.cells import as_integers_or_text
from distgnn.data.tables.edge_split import split_edges
from distgnn.data.tables.edges import Edges, read_edges
from distgnn.data.tables.feature_file import read_feature_file
from distgnn.data.tables.files import TableFile, open_file, parts_of
from distgnn.data.tables.node_table import node_fields, read_nodes, refuse_false_nodes
from distgnn.data.tables.sides import (
    in_one_table,
    inferred_sides,
    joined_fields,
    side_by_side,
    start_at_sources,
)
from distgnn.data.tables.table import (
    KEYS,
    require_no_node_columns,
    tables_name,
)
from distgnn.data.tables.text_blocks import Advance
from distgnn.errors import DataError

# Part of the cache key. Raise it whenever the same files would be read differently.
VERSION = 1
_NODE_KEYS = ("nodes", "target_nodes")


class _Files(NamedTuple):
    edges: list[TableFile]
    nodes: list[TableFile]
    targets: list[TableFile]


class _Graph(NamedTuple):
    edges: Edges
    fields: dict[str, Any]
    """Those of the `Dataset` that come from tables of nodes."""
    sides: NDArray[Any] | None
    order: NDArray[Any] | None = None
    """Each node's row in the one table of nodes."""


def source(request: Request) -> Source:
    config = request.config
    matrix = Path(config.feature_file).expanduser() if config.feature_file else None
    if matrix and not matrix.is_file():
        raise DataError(f"data.feature_file: there is no file {matrix}. Check the path.")
    edges = parts_of(config.edges or "", "data.edges")
    nodes = parts_of(config.nodes, "data.nodes") if config.nodes else ()
    targets = parts_of(config.target_nodes, "data.target_nodes") if config.target_nodes else ()
    format = f"tables-{VERSION}-{len(edges)}-{len(nodes)}-{config.splits_by_column}"
    format += f"-{len(targets)}" * bool(targets)
    files = (*edges, *nodes, *targets, *filter(None, [matrix]))
    read = partial(_read, (edges, nodes, targets), matrix, request)
    return Source(tables_name(config), format, files, "node", read, keys=(*KEYS, "bipartite"))


def _read(parts: Sequence[Sequence[Path]], matrix: Path | None, request: Request) -> Dataset:
    config, encoding, notes = request.config, request.encoding, list[str]()
    width = encoding["file_width"] if encoding else None
    if encoding and bool(width) != bool(matrix):
        raise DataError(
            f"The model was trained on a matrix of {width:,} features. Set data.feature_file to "
            "the new graph's."
            if width
            else "The model was trained without data.feature_file. Leave it out."
        )
    size = sum(path.stat().st_size for path in chain(*parts))
    with request.progress.stage("Reading the tables", size) as advance:
        files = _open(parts, notes)
        config = replace(config, bipartite=_is_bipartite(files, request))
        read = _two_kinds if config.bipartite else _one_id_space
        edges, fields, sides, order = read(files, replace(request, config=config), notes, advance)
    parts_of_edges = None
    if edges.split_by:
        parts_of_edges = split_edges(edges.split_by, edges.pairs, config, notes)
    if files.edges[0].undirected and (encoding["directed"] if encoding else config.directed):
        edges, parts_of_edges = edges.both_ways(), None
    count, names = len(edges.ids), all_feature_names(fields.get("columns", []))
    features = fields.pop("features", np.empty((count, 0), np.float32))
    if matrix:
        if sides is not None and len(edges.ids.unique()) < count:
            raise DataError(
                "data.feature_file needs an id for each node, but sources and targets share ids. "
                "Put the vectors in a column of data.nodes or data.target_nodes."
            )
        extra = read_feature_file(matrix, edges.ids, order, width, notes)
        features = hstack([features, extra]) if names else extra
        names += [f"{matrix.stem}[{index}]" for index in range(extra.shape[1])]
    if hashes := pc.sum(pc.starts_with(edges.ids, "#")).as_py():
        notes.append(f"{hashes:,} ids start with '#'. To make such a row a comment, write '# '.")
    return Dataset(
        nodes=count,
        edges=edges.pairs,
        features=features,
        feature_names=names,
        splits=fields.pop("splits", np.empty((0, count), np.int8)),
        weights=edges.weights,
        repeats_add_up=False,
        ids=as_integers_or_text(edges.ids),
        notes=list(dict.fromkeys(notes)),
        sides=sides,
        edge_parts=parts_of_edges,
        **no_labels(count)._asdict() | fields,
    )


def _open(parts: Sequence[Sequence[Path]], notes: list[str]) -> _Files:
    edges, nodes, targets = (
        [open_file(path, role, notes) for path in paths]
        for paths, role in zip(parts, ("edges", "nodes", "nodes"), strict=True)
    )
    nodes = nodes or [file.nodes for file in edges if file.nodes]
    return _Files(edges, nodes, targets or [file.targets for file in edges if file.targets])


def _is_bipartite(files: _Files, request: Request) -> bool | None:
    """What the model, the job or the file says. None leaves it to the ids."""
    config = request.config
    said, encoding = config.bipartite, request.encoding
    if encoding and not (encoding["classes"] and encoding.get("bipartite")):
        said = encoding.get("bipartite", False)  # a model of labels needs no inferred sides
    if files.targets and said is False:
        raise DataError(
            f"{config.target_nodes or config.edges} makes the targets a second kind of node, but "
            f"{'the model knows one' if request.encoding else 'data.bipartite is false'}."
        )
    if said is None and config.version == 1:
        return bool(files.targets)
    return True if said is None and (files.targets or files.edges[0].bipartite) else said


def _one_id_space(files: _Files, request: Request, notes: list[str], advance: Advance) -> _Graph:
    config, nodes, fields = request.config, None, {}
    if files.nodes:
        nodes = read_nodes(files.nodes, files.edges[0], request, notes, advance)
        # Before the edges, which may take minutes, so that a wrong column is named at once.
        fields = node_fields(nodes, request, notes)
    else:
        require_no_node_columns(config, request.encoding)
    ids = nodes.ids if nodes else None
    edges = read_edges(files.edges, config, ids, notes, advance, _splits_edges(request))
    if nodes and config.nodes:
        refuse_false_nodes(nodes, edges.pairs)
    sides = inferred_sides(edges, nodes, config, notes) if config.bipartite is None else None
    return _Graph(edges, fields, sides, nodes.order if nodes else None)


def _two_kinds(files: _Files, request: Request, notes: list[str], advance: Advance) -> _Graph:
    config = request.config
    edges = read_edges(files.edges, config, None, notes, advance, _splits_edges(request))
    if not files.edges[0].bipartite:
        start_at_sources(edges, notes)
    requests = [_for_side(request, of_targets) for of_targets in (False, True)]
    tables = [
        read_nodes(own, files.edges[0], asked, notes, advance, end) if own else None
        for own, asked, end in zip(files[1:], requests, edges.names, strict=True)
    ]
    if (nodes := tables[0]) and not tables[1] and (whole := in_one_table(edges, nodes)):
        sides = disjoint_sides(whole.pairs, len(whole.ids))
        return _Graph(whole, node_fields(nodes, request, notes), sides, nodes.order)
    edges, sides = side_by_side(edges, tables, config)
    counts, fields = np.bincount(sides).tolist(), list[dict[str, Any]]()
    for side, (nodes, asked) in enumerate(zip(tables, requests, strict=True)):
        own, other = nodes and nodes.table, tables[1 - side]
        if config.feature_columns is not None:  # one that neither table has is refused
            columns = config.feature_columns
            mine = (
                c for c in columns if (own and own.has(c)) or not (other and other.table.has(c))
            )
            asked = replace(asked, config=replace(asked.config, features=tuple(mine)))
        if nodes:
            refuse_false_nodes(nodes, edges.pairs[:, side] - side * counts[0])
        else:
            require_no_node_columns(asked.config, asked.encoding, _NODE_KEYS[side])
        fields.append(node_fields(nodes, asked, notes) if nodes else {})
    return _Graph(edges, joined_fields(fields, counts), sides)


def _for_side(request: Request, of_targets: bool) -> Request:
    """Make the request by which one side's table is read. The keys for labels are the sources'."""
    config, encoding = replace(request.config, features=None), request.encoding
    if of_targets:
        unset: dict[str, Any] = dict.fromkeys(
            ("id", "label", "split_column", "time", "sample_weight")
        )
        config = replace(config, nodes=config.target_nodes, **unset)
    if encoding:
        columns = [c for c in encoding["columns"] if ("of_targets" in c) == of_targets]
        encoding = {**encoding, "columns": columns}
    return replace(request, config=config, encoding=encoding)


def _splits_edges(request: Request) -> bool:
    return request.training and request.config.splits_edges
