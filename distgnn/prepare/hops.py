"""The hops stage: SʰX, one entry for each h, in the original order of the nodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256

import numpy as np
import torch
from torch import Tensor

from distgnn import pieces
from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.matrices import as_scipy, is_sparse, open_matrix, write_matrix
from distgnn.cache.store import Cache
from distgnn.data.sparsity import Matrix
from distgnn.errors import DataError
from distgnn.kernels.adjacency import Adjacency, Array, Norm, Operator
from distgnn.kernels.mapped import borrow
from distgnn.kernels.sparse import SparseMatrix

VERSION = 1
_GPU_SHARE = 0.5
# A fuller hop is multiplied faster if it is dense. Some of its rows tell how full it is.
_FULLEST_SPARSE, _SAMPLED_ROWS = 1 / 5, 256


def hops_stage(
    cache: Cache, graph: Entry, nodes: Entry, norm: Norm, order: int, dtype: str, name: str
) -> list[Entry]:
    """Hops 1 to `order`. Each is made from the one before, so a higher order only adds to them.

    `graph` has the edges, and `nodes` the features. A cache hit reads neither.
    """
    entries = [nodes]
    for hop in range(1, order + 1):
        later = order - hop
        entries.append(hop_stage(cache, graph, entries[-1], norm, hop, dtype, name, later=later))
    return entries[1:]


def hop_stage(
    cache: Cache,
    graph: Entry,
    before: Entry,
    norm: Norm,
    hop: int,
    dtype: str,
    name: str,
    rows: Array | None = None,
    later: int = 0,
    passing: bool = False,
) -> Entry:
    """One hop, of all nodes or of the sorted `rows`, from the features or the whole hop before.

    The disk must also have room for so many `later` hops of this size. A `passing` hop has a key
    of its own, so that removing it takes nothing from a job that keeps its hops.
    """
    source, real = "hop" if hop > 1 else "features", np.promote_types(dtype, np.float32).name

    def build(writer: EntryWriter) -> None:
        nodes, width = open_matrix(before, source, range(0)).shape
        shape = (nodes if rows is None else len(rows), width)
        product = Product(graph, norm, partial(open_matrix, before, source), real, dtype)
        entries = product.entries_in_a_row(nodes) if is_sparse(before, source) else width
        sparse = entries < _FULLEST_SPARSE * width
        # Sparse rows are small already, and their loops have no half precision.
        stored, values = (real, 2 * entries) if sparse else (dtype, width)
        # This hop is there twice until its pieces are removed.
        size = shape[0] * values * np.dtype(stored).itemsize
        pieces.workspace().require_room((2 + later) * size, with_pieces=True)
        blocks = replace(product, sparse=sparse).blocks("hop", values, rows)
        write_matrix(writer, "hop", shape, stored, blocks, sparse)

    label = f"hop {hop} of {name} ({norm}, {dtype})" + ", on the way to the next" * passing
    if rows is not None:
        label += f", for {len(rows):,} nodes"
    return cache.get("hops", hop_key(graph, norm, hop, dtype, rows, passing), label, build)


def hop_key(
    graph: Entry, norm: Norm, hop: int, dtype: str, rows: Array | None, passing: bool
) -> list[object]:
    some = [] if rows is None else [sha256(rows.astype(np.int64).data).hexdigest()]
    return [VERSION, graph.name, norm, hop, dtype, *some, *["passing"] * passing]


@dataclass(frozen=True)
class Product:
    """S x, in pieces of rows. A builder opens the graph and x once, for all of its pieces."""

    graph: Entry
    norm: Norm
    open_x: Callable[[], Array | SparseMatrix]
    real: str
    """The type of the sums."""
    dtype: str
    """The type of the result."""
    sparse: bool = False
    """Whether the result is sparse, for which x must be."""

    def entries_in_a_row(self, nodes: int) -> int:
        """Estimate the mean number of non-zero values, for a sparse x."""
        rows = np.arange(0, nodes, -(-nodes // _SAMPLED_ROWS))
        return -(-len(replace(self, sparse=True)(rows)["values"]) // len(rows))

    def blocks(self, step: str, width: int, rows: Array | None = None) -> Iterator[Matrix]:
        """Yield the product, of `width` values in a row, for all nodes or the sorted `rows`."""
        # A piece's bytes are those of its result and of its rows of the operator.
        values = width + 2 * np.diff(self.graph["indptr"])[slice(None) if rows is None else rows]
        size = 2 * pieces.BLOCK_BYTES // np.dtype(self.real).itemsize
        ranges = pieces.ranges_of(np.append(0, np.cumsum(values)), size)
        items = (np.arange(r.start, r.stop) if rows is None else rows[r] for r in ranges)
        return map(self._block, pieces.map_pieces(step, self, items))

    def _block(self, piece: pieces.Arrays) -> Matrix:
        if not self.sparse:
            return piece["rows"]
        lists = piece["indptr"], piece["indices"], piece["values"]
        return as_scipy(SparseMatrix(*lists, int(piece["width"][0])))

    def __call__(self, rows: Array) -> pieces.Arrays:
        operator, indptr = self._operator
        for array in ("indices", "weights") if len(rows) else ():  # fills in the operator's maps
            self.graph.part(array, range(indptr[rows[0]], indptr[rows[-1] + 1]))
        block, x = operator.block(rows, 0, len(self._x)), self._x
        if isinstance(x, SparseMatrix) and self.sparse:
            found = (as_scipy(block) @ as_scipy(x)).tocsc().tocsr()  # the quickest way to sort
            lists = {"indptr": found.indptr, "indices": found.indices, "values": found.data}
            return lists | {"width": np.array([x.columns])}
        sums = block.times(x).cpu().numpy() if isinstance(x, Tensor) else block.times_sparse(x)
        with np.errstate(over="ignore"):
            result = sums.astype(self.dtype, copy=False)
        if self.dtype != self.real and np.isinf(result).any():
            raise DataError(
                f"A hop reaches {np.abs(sums).max():.3g}, which is too large for {self.dtype}. "
                "Leave train.hop_dtype out."
            )
        return {"rows": result}

    @cached_property
    def _operator(self) -> tuple[Operator, Array]:
        """From object storage, the neighbour lists come only as pieces need them."""
        graph = self.graph
        indices, weights = (graph.part(array, range(0)) for array in ("indices", "weights"))
        adjacency = Adjacency(graph["indptr"], indices, weights, graph["degrees"])
        return Operator(adjacency, self.norm, getattr(torch, self.real)), adjacency.indptr

    @cached_property
    def _x(self) -> Tensor | SparseMatrix:
        """On the builder's GPU if it fits. Sending each piece its rows would cost more than it."""
        x, device = self.open_x(), torch.device(pieces.workspace().device)
        if isinstance(x, SparseMatrix):
            return replace(x, values=x.values.astype(self.real, copy=False))
        if x.dtype != self.real:
            x = pieces.joined(block.astype(self.real) for block in pieces.row_blocks(x))
        room = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        return borrow(x).to(device if x.nbytes < _GPU_SHARE * room else "cpu")
