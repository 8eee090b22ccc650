"""The graph stage: a data set parsed once, with its edges made undirected and simple."""

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.data.source import Source
from distgnn.kernels.adjacency import Adjacency
from distgnn.prepare.formats import write_adjacency, write_links

VERSION = 1


def graph_stage(cache: Cache, source: Source, content: str) -> Entry:
    def build(writer: EntryWriter) -> None:
        data = source.read()
        write_adjacency(writer, Adjacency.from_edges(data.edges, data.nodes, data.weights))
        for name in ("features", "labels", "splits"):
            writer.add(name, getattr(data, name))
        if data.links:
            write_links(writer, data.edges, data.links)
        writer.info |= {"features": data.features.shape[1], "classes": data.classes}
        writer.info["notes"] = data.notes

    return cache.get("graph", [VERSION, content], f"the graph of {source.name}", build)
