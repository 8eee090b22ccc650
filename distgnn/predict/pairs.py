"""Scores for the pairs in a user's file. The workers map them from the cache."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from distgnn.cache.copies import local_copy
from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.remote import open_cache
from distgnn.data.tables import graph as tables
from distgnn.data.tables.files import parts_of
from distgnn.data.tables.pairs import read_pairs
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.models.link import Scorer
from distgnn.prepare.formats import user_ids
from distgnn.progress import Progress
from distgnn.storage.address import is_remote
from distgnn.tasks.link import score_pairs
from distgnn.training.saved_data import ModelInputs

_ROWS_AT_ONCE = 1 << 20


def pairs_stage(address: str, inputs: ModelInputs, progress: Progress) -> Entry:
    graph, data = inputs.prepared.graph, inputs.job.data
    cache, ends = open_cache(inputs.job.cache_dir, progress), (data.source, data.target)
    here = local_copy("--pairs", address, cache.copies, progress) if is_remote(address) else address
    parts = parts_of(str(here), "--pairs")

    def build(writer: EntryWriter) -> None:
        ids = user_ids(graph, np.arange(graph.info["nodes"])).cast(pa.large_string())
        writer.info["notes"] = notes = list[str]()
        writer.add("pairs", read_pairs(parts, ids, ends, notes))

    key = [tables.VERSION, graph.name, ends, cache.content_key(parts)]
    entry = cache.get("pairs", key, f"the pairs of {Path(address).name}", build)
    for note in entry.info["notes"]:
        progress.note(note)
    return entry


def scored_pairs(graph: Graph, scorer: Scorer, pairs: Array) -> Iterator[dict[str, Any]]:
    """In the file's order. Only the leader is given anything."""
    for start in range(0, len(pairs), _ROWS_AT_ONCE):
        ends = pairs[start : start + _ROWS_AT_ONCE].astype(np.int64)
        scores = score_pairs(graph, scorer, ends)
        if graph.comm.is_main:
            yield {"source": ends[:, 0], "target": ends[:, 1], "score": scores}
