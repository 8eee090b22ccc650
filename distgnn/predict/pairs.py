"""The cache stage for `--pairs`: a file of ids as node numbers, which the workers map."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from distgnn.cache.copies import local_copy
from distgnn.cache.digests import checksums_of, unchanged
from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.remote import open_cache
from distgnn.data.tables import graph as tables
from distgnn.data.tables.files import parts_of
from distgnn.data.tables.pairs import read_pairs
from distgnn.prepare.formats import read_sides, user_ids
from distgnn.progress import Progress
from distgnn.runs.restore import ModelInputs
from distgnn.storage.address import is_remote


def pairs_stage(address: str, inputs: ModelInputs, progress: Progress) -> Entry:
    graph, data = inputs.prepared.graph, inputs.job.data
    cache, ends = open_cache(inputs.job.cache_dir, progress), (data.source, data.target)
    here = local_copy("--pairs", address, cache.copies, progress) if is_remote(address) else address
    parts = parts_of(str(here), "--pairs")
    checksums = checksums_of(parts)

    @unchanged(checksums)
    def build(writer: EntryWriter) -> None:
        sides = read_sides(graph)
        sources = sides.sources if sides.bipartite else sides.sources[:0]
        nodes = np.concatenate([sources, sides.targets], dtype=np.int32)
        ids = user_ids(graph, nodes).cast(pa.large_string())
        writer.info["notes"] = notes = list[str]()
        writer.add("pairs", nodes[read_pairs(parts, ids, len(sources), ends, notes)])

    key = [tables.VERSION, graph.name, ends, cache.content_key(checksums)]
    entry = cache.get("pairs", key, f"the pairs of {Path(address).name}", build)
    for note in entry.info["notes"]:
        progress.note(note)
    return entry
