"""Small collections, and a way to get a stored one back as plain lists."""

import numpy as np

from distgnn.cache.digests import checksums_of, key_of
from distgnn.cache.remote import open_cache
from distgnn.data.config import DataConfig
from distgnn.data.source import locate
from distgnn.prepare.graph import graph_stage
from distgnn.progress import Progress

# A triangle, a lone node and a pair. The edge from 6 to 5 is listed in one direction only.
TU = {
    "A": ["1, 2", "2, 1", "2, 3", "3, 2", "3, 1", "1, 3", "6, 5"],
    "graph_indicator": [1, 1, 1, 2, 3, 3],
    "graph_labels": [1, -1, 1],
    "node_labels": [5, 7, 5, 9, 7, 7],
    "edge_labels": [0, 0, 1, 1, 2, 0, 1],
}


def write_tu(folder, name="TOY", **changes):
    folder.mkdir(parents=True, exist_ok=True)
    for content, rows in (TU | changes).items():
        if rows is not None:
            (folder / f"{name}_{content}.txt").write_text("".join(f"{row}\n" for row in rows))
    return folder


def stored(scratch, encoding=None, **options):
    cache = open_cache(str(scratch / "cache"), Progress())
    options = {key: str(v) if hasattr(v, "parent") else v for key, v in options.items()}
    source = locate(DataConfig(**options), cache.downloads, Progress(), encoding)
    content = cache.content_key(checksums_of(source.files))
    return graph_stage(cache, source, key_of(source.format, content))


def edge_index(graph):
    """[2, entries]: senders, then receivers."""
    return np.stack(
        [graph["indices"], np.arange(graph.info["nodes"]).repeat(np.diff(graph["indptr"]))]
    )


def by_edge(ends, values):
    return dict(
        zip(map(tuple, np.transpose(ends).tolist()), np.asarray(values).tolist(), strict=True)
    )
