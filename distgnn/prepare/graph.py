"""The graph stage: a data set parsed once, without repeated edges or self-loops."""

from dataclasses import replace

import numpy as np

from distgnn.cache.digests import stamp_of, unchanged
from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.matrices import add_matrix
from distgnn.cache.store import Cache
from distgnn.data.dataset import UNUSED, Dataset
from distgnn.data.encoding import degree_features, encoding_of
from distgnn.data.features import Column
from distgnn.data.formats.base import Source
from distgnn.data.sparsity import compact, hstack
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.pieces import beside, row_blocks
from distgnn.prepare.formats import write_adjacency, write_ids, write_links, write_sides
from distgnn.prepare.links import write_edge_parts
from distgnn.prepare.split import has_labels

VERSION = 2
_EDGES_AT_ONCE = 1 << 20


def graph_stage(cache: Cache, source: Source, content: str) -> Entry:
    @unchanged(source.checksums)  # to the end, since a reader may map a file
    def build(writer: EntryWriter) -> None:
        data = source.read()
        directed = source.directed or bool(data.collection and data.collection.directed)
        adjacency = Adjacency.from_edges(
            data.edges, data.nodes, data.weights, directed, data.repeats_add_up
        )
        write_adjacency(writer, adjacency)
        features, degrees = data.features, source.degrees
        if data.collection:
            data = _write_collection(writer, data, adjacency)
            if not (
                degrees or features.shape[1]
            ):  # node embeddings do not carry over to new graphs
                degrees = True
                data.notes.append("The nodes have no features, so their degrees are used.")
        names = data.feature_names or [f"feature {index}" for index in range(features.shape[1])]
        if degrees:
            extra, extra_names = degree_features(adjacency.degrees)
            is_dense = isinstance(features, np.ndarray)
            features = beside(features, extra) if is_dense else hstack([features, extra])
            names = [*names, *extra_names]
        add_matrix(writer, "features", features if data.collection else compact(features))
        writer.add("labels", data.labels)
        writer.add("splits", data.splits)
        if data.label_values is not None:
            writer.add("label_values", data.label_values)
        if data.sample_weights is not None:
            writer.add("sample_weights", data.sample_weights)
        if data.earlier_parts is not None:
            writer.add("earlier_parts", data.earlier_parts)
            writer.info["continued"] = True
        write_ids(writer, data.ids)
        if data.sides is not None:
            write_sides(writer, data.sides, data.ids)
            data.notes.append(
                "Bipartite: {:,} sources and {:,} targets.".format(*writer.info["sides"])
            )
        if data.edge_parts is not None:
            write_edge_parts(writer, data)
        if data.links:
            write_links(writer, data.edges, data.links)
        writer.info |= {"features": features.shape[1], "feature_names": names}
        writer.info |= {"label_kind": data.label_kind, "classes": data.classes}
        writer.info["encoding"] = encoding_of(data, directed, degrees)
        if data.metric:
            writer.info["metric"] = data.metric
        writer.info["split_error"] = data.split_error
        writer.info["notes"] = data.notes + _merged_weights(data, writer.info["edges"])

    key = [VERSION, content] if source.version == 1 else [VERSION, content, source.version]
    # A killed build may have parsed a file while that was changed. Nobody changes a copy.
    own = (file for file, _ in source.checksums if not file.is_relative_to(cache.copies))
    return cache.get("graph", key, f"the graph of {source.name}", build, list(map(stamp_of, own)))


def _merged_weights(data: Dataset, kept: int) -> list[str]:
    if data.weights is None or data.repeats_add_up:
        return []
    repeats = sum(int((some[:, 0] != some[:, 1]).sum()) for some in row_blocks(data.edges)) - kept
    return [f"{repeats:,} rows repeat an edge, which keeps its largest weight."] * (repeats > 0)


def _write_collection(writer: EntryWriter, data: Dataset, adjacency: Adjacency) -> Dataset:
    """Store a collection's graph boundaries and edge features, and return the data to store.

    `edge_features` and edge labels get a row for each entry of `indices`: the edge from that node
    to the node of its row.
    """
    collection = data.collection
    assert collection is not None
    features = np.empty((len(adjacency.indices), 0), np.float32)
    if collection.edge_features.shape[1] or collection.has_edge_labels:
        listed = _source_rows(adjacency, data.edges)
        features = collection.edge_features[listed]
        if collection.has_edge_labels:
            values = None if data.label_values is None else data.label_values[listed]
            labels = data.labels[listed]
            # A graph's only labels may have been on self-loops, or on repeated edges.
            labelled = has_labels(labels, adjacency.indptr[collection.starts])
            splits = np.where(labelled, data.splits, UNUSED).astype(np.int8)
            data = replace(data, labels=labels, label_values=values, splits=splits)
    writer.add("starts", collection.starts)
    writer.add("edge_features", features)
    write_ids(writer, collection.ids, "graph_")
    writer.info |= {
        "graphs": collection.graphs,
        "level": collection.level,
        "metric": collection.metric,
        "one_hot": _all_categories(data.columns),
        "edge_features": features.shape[1],
        "edge_one_hot": _all_categories(collection.edge_columns),
    }
    if loops := int((data.edges[:, 0] == data.edges[:, 1]).sum()):
        data = replace(data, notes=[*data.notes, f"{loops:,} self-loops are left out."])
    return data


def _all_categories(columns: list[Column]) -> bool:
    return {column["kind"] for column in columns} == {"category"}


def _source_rows(adjacency: Adjacency, edges: Array) -> Array:
    """For each adjacency entry, the last row of `edges` that lists it, or else its reverse."""
    listed = np.zeros(len(adjacency.indices), np.int32 if len(edges) < 2**31 else np.int64)
    for ends in [edges] * (not adjacency.directed) + [edges[:, ::-1]]:
        for start in range(0, len(edges), _EDGES_AT_ONCE):
            places = adjacency.find(ends[start : start + _EDGES_AT_ONCE])
            rows = np.flatnonzero(places >= 0)
            listed[places[rows]] = start + rows
    return listed
