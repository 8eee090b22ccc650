"""The graph stage: a data set parsed once, with its edges made simple."""

import numpy as np

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.data.dataset import Dataset
from distgnn.data.encoding import degree_features, encoding_of
from distgnn.data.source import Source
from distgnn.kernels.adjacency import Adjacency
from distgnn.prepare.collection import write_collection
from distgnn.prepare.formats import write_adjacency, write_ids, write_links

VERSION = 2


def graph_stage(cache: Cache, source: Source, content: str) -> Entry:
    def build(writer: EntryWriter) -> None:
        data = source.read()
        directed = source.directed or bool(data.collection and data.collection.directed)
        adjacency = Adjacency.from_edges(
            data.edges, data.nodes, data.weights, directed, data.repeats_add_up
        )
        write_adjacency(writer, adjacency)
        features, degrees = data.features, source.degrees
        if data.collection:
            data = write_collection(writer, data, adjacency)
            if not (degrees or features.shape[1]):  # a learned vector is no use on a new graph
                degrees = True
                data.notes.append("The nodes have no features, so their degrees are used.")
        names = data.feature_names or [f"feature {index}" for index in range(features.shape[1])]
        if degrees:
            extra, extra_names = degree_features(adjacency.degrees)
            features, names = np.hstack([features, extra]), [*names, *extra_names]
        writer.add("features", features)
        writer.add("labels", data.labels)
        writer.add("splits", data.splits)
        if data.label_values is not None:
            writer.add("label_values", data.label_values)
        write_ids(writer, data.ids)
        if data.links:
            write_links(writer, data.edges, data.links)
        writer.info |= {"features": features.shape[1], "feature_names": names}
        writer.info |= {"label_kind": data.label_kind, "classes": data.classes}
        writer.info["encoding"] = encoding_of(data, directed, degrees)
        writer.info["notes"] = data.notes + _merged_weights(data, writer.info["edges"])

    return cache.get("graph", [VERSION, content], f"the graph of {source.name}", build)


def _merged_weights(data: Dataset, kept: int) -> list[str]:
    if data.weights is None or data.repeats_add_up:
        return []
    repeats = int((data.edges[:, 0] != data.edges[:, 1]).sum()) - kept
    return [f"{repeats:,} rows repeat an edge, which keeps its largest weight."] * (repeats > 0)
