"""`by_worker` in `metrics.json`: each worker's time, memory and part of the graph."""

from typing import Any

import numpy as np

from distgnn.cache.entry import Entry
from distgnn.distributed.clock import Clock, divide
from distgnn.distributed.communicator import Communicator
from distgnn.kernels.mapped import forget
from distgnn.prepare.stages import Prepared
from distgnn.training import memory
from distgnn.training.shard import partition_outline

_EDGES_AT_ONCE = 1 << 20


def by_worker(clock: Clock, prepared: Prepared, comm: Communicator) -> list[dict[str, Any]]:
    """All workers call this together, once they have trained."""
    mine = {"peak_memory_mb": round(memory.peak_mb()), "seconds": clock.elapsed}
    if prepared.partition:
        mine |= _part(prepared.partition, comm)
    workers, clocks = zip(*comm.all_gather_object((mine, clock)), strict=True)
    # A host only queues a GPU's collectives, so its clock cannot tell how long they take.
    if comm.device.type == "cpu":
        for worker, parts in zip(workers, divide(clocks), strict=True):
            worker |= {f"{name}_seconds": seconds for name, seconds in parts.items()}
    return list(workers)


def _part(entry: Entry, comm: Communicator) -> dict[str, int]:
    outline = partition_outline(entry)
    low, high = outline.bounds(comm.world_size)[comm.rank : comm.rank + 2]
    first, last = (int(outline.adjacency.indptr[node]) for node in (low, high))
    cut, in_halo = 0, np.zeros(outline.adjacency.nodes, bool)
    if comm.world_size > 1:
        indices = entry.part("indices", range(first, last))
        for start in range(first, last, _EDGES_AT_ONCE):
            senders = indices[start : min(start + _EDGES_AT_ONCE, last)]
            foreign = senders[(senders < low) | (senders >= high)]
            cut += len(foreign)
            in_halo[foreign] = True
            forget(indices)
    halo = int(np.count_nonzero(in_halo))
    return {"nodes": high - low, "edges": last - first, "cut_edges": cut, "halo_nodes": halo}
