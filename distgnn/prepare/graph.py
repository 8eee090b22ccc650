"""The graph stage: a data set parsed once, with its edges made undirected and simple."""

from dataclasses import fields

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.data.source import Source
from distgnn.kernels.adjacency import Adjacency

VERSION = 1


def graph_stage(cache: Cache, source: Source, content: str) -> Entry:
    def build(writer: EntryWriter) -> None:
        data = source.read()
        write_adjacency(writer, Adjacency.from_edges(data.edges, data.nodes))
        for name in ("features", "labels", "splits"):
            writer.add(name, getattr(data, name))
        writer.info |= {"features": data.features.shape[1], "classes": data.classes}
        writer.info["notes"] = data.notes

    return cache.get("graph", [VERSION, content], f"the graph of {source.name}", build)


def write_adjacency(writer: EntryWriter, adjacency: Adjacency) -> None:
    for field in fields(Adjacency):
        writer.add(field.name, getattr(adjacency, field.name))
    writer.info |= {"nodes": adjacency.nodes, "edges": len(adjacency.indices) // 2}


def read_adjacency(entry: Entry) -> Adjacency:
    return Adjacency(*(entry[field.name] for field in fields(Adjacency)))
