"""The ordered stage: features and hops in the partition's order, for a cache in object storage.

A worker's rows are then one run of bytes, which its host can fetch without the rest.
"""

import numpy as np

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache

VERSION = 1
_BLOCK_BYTES = 1 << 26


def ordered_stage(cache: Cache, source: Entry, array: str, partition: Entry, label: str) -> Entry:
    def build(writer: EntryWriter) -> None:
        rows, order = source[array], partition["order"]
        runs = np.array_split(order, 1 + rows.nbytes // _BLOCK_BYTES)
        writer.add_blocks(array, rows.shape, rows.dtype, (rows[run] for run in runs))

    key = [VERSION, source.digest, array, partition.digest]
    return cache.get("ordered", key, f"{label}, in the partition's order", build)
