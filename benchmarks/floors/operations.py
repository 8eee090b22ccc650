"""The hot operations on generated inputs of a realistic size, each with its floor."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.floors.products import products_of
from benchmarks.peers import Step
from distgnn.distributed.communicator import Communicator
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import parallel, prange
from distgnn.kernels.norm import recomputing_norms
from distgnn.kernels.pairs import pair_product
from distgnn.kernels.paths import PairFeatures
from distgnn.kernels.sparse import SparseMatrix, SparseRows
from distgnn.models.layers.activation import NormKind
from distgnn.models.layers.hop_attention import HopAttention
from distgnn.models.stack import Stack, StackConfig

Case = tuple[Step, Step, str]
"""The operation, its floor, and what that floor is."""

_CPU = torch.device("cpu")
_ARXIV, _COLLAB, _PAIRS = 169_343, 235_868, 1 << 17
_AHEAD = 4


def block(norm: NormKind, width: int) -> Case:
    """A hidden stage of a stack, with its skip and its residual, on ogbn-arxiv's size."""
    ids, ends = np.arange(_ARXIV), np.array([0, _ARXIV])
    partition = Partition(_graph(_ARXIV, 14), ids, ids, ends, ends)
    graph = Graph(Hops(np.empty((_ARXIV, 0)), {}), partition, Communicator(), torch.float32)
    config = StackConfig(name="gcn", hidden=width, norm=norm, skip=True, residual=True, dropout=0.5)
    model, x = Stack(config, width, width), _normal(_ARXIV, width)

    def stage() -> Tensor:
        with recomputing_norms():
            return model._stage(graph, 1, x)

    step = _both_ways(stage, [x, *model.layers[1].parameters(), *model.between[0].parameters()])
    return step, products_of(step), "its 6 products and 2 aggregations"


def hop_attention(hops: int = 4, rows: int = 31_250, width: int = 256) -> Case:
    """One of SIGN's chunks."""
    layer, given = HopAttention(width), [_normal(rows, width) for _ in range(hops)]
    inputs, grad = [x.detach() for x in given], _normal(rows, width).detach()
    outs = [_normal(rows, width).detach() for _ in range(hops + 1)]

    def floor() -> None:
        for x in inputs[1:]:
            x.sum()
        for x, out in zip([inputs[0], *inputs], outs, strict=True):
            torch.neg(x, out=out)
        grad.sum()

    step = _both_ways(lambda: layer(*given), [layer.scores, *given])
    return step, floor, "streaming its inputs and results"


def product_of_pairs(width: int = 256) -> Case:
    """A batch with its negatives, on ogbl-collab's size."""
    x, ends = _normal(_COLLAB, width), torch.randint(_COLLAB, (_PAIRS, 2))
    lists = np.arange(_COLLAB + 1) * width, x.detach().view(torch.int32).numpy().ravel()
    grad, out, x_grad = (_normal(rows, width).detach() for rows in (_PAIRS, _PAIRS, _COLLAB))

    def floor() -> None:
        for written in (out, x_grad):
            _read_lists(*lists, ends.numpy().ravel())
            written.fill_(1)
        grad.sum()

    step = _both_ways(lambda: pair_product(x, ends), [x])
    return step, floor, "gathering its inputs, and writing its results"


def pair_features() -> Case:
    """Negatives, which are never cached, at ogbl-ppa's degree. There is no backward pass."""
    graph = _graph(_COLLAB, 74)
    features = PairFeatures(graph, 5, _CPU)
    ends = np.random.default_rng(0).integers(graph.nodes, size=(_PAIRS, 2))

    def step() -> None:
        features(ends)

    floor = partial(_read_lists, graph.indptr, graph.indices, ends.ravel())
    return step, floor, "reading both ends' neighbours"


def sparse_layer(width: int, rows: int = 34_493, columns: int = 8_415, each: int = 33) -> Case:
    """Words, of which some are far more common, on the size of Coauthor Physics."""
    words = np.random.default_rng(0).permutation(columns)
    drawn = words[(np.random.default_rng(1).random((rows, each)) ** 2 * columns).astype(int)]
    entries = np.unique(drawn + columns * np.arange(rows)[:, None])
    indptr = np.searchsorted(entries, columns * np.arange(rows + 1))
    indices, values = (entries % columns).astype(np.int32), np.ones(len(entries), np.float32)
    matrix = SparseMatrix(indptr, indices, values, columns)
    x, weight, bias = SparseRows(matrix, _CPU), _normal(width, columns), _normal(width)
    by_word = _normal(columns, width).detach()

    def floor() -> None:
        matrix.times(by_word)
        matrix.times(by_word)  # with the transpose, the same sums take longer

    step = _both_ways(lambda: x.linear(weight, bias), [weight, bias])
    return step, floor, "its forward product, twice"


OPERATIONS: dict[str, Callable[[], Case]] = {
    "block, batch norm, 256 wide": partial(block, "batch", 256),
    "block, layer norm, 128 wide": partial(block, "layer", 128),
    "block, batch norm, 64 wide": partial(block, "batch", 64),
    "block, layer norm, 64 wide": partial(block, "layer", 64),
    "attention over hops": hop_attention,
    "product of pairs": product_of_pairs,
    "pair features": pair_features,
    "sparse first layer, 256 wide": partial(sparse_layer, 256),
    "sparse first layer, 64 wide": partial(sparse_layer, 64),
}


def _normal(*shape: int) -> Tensor:
    return buffers.empty(shape, torch.empty(0)).normal_().requires_grad_()


def _both_ways(forward: Callable[[], Tensor], inputs: Sequence[Tensor]) -> Step:
    grad = _normal(*forward().shape).detach()

    def step() -> None:
        torch.autograd.grad(forward(), inputs, grad)

    return step


@cache
def _graph(nodes: int, degree: int) -> Adjacency:
    """Degrees are uneven and, as in a partition's order, three edges in four are short."""
    random, count = np.random.default_rng(0), nodes * degree // 2
    sources = random.permutation(nodes)[(random.random(count) ** 2 * nodes).astype(int)]
    steps = random.integers(np.where(random.random(count) < 0.75, 2000, nodes))
    edges = np.column_stack([sources, (sources + steps) % nodes])
    return Adjacency.from_edges(edges.astype(np.int32), nodes)


@parallel
def _read_lists(indptr: Array, indices: Array, nodes: Array) -> Any:
    """Touch each cache line of these nodes' lists, having asked for it ahead."""
    sums = np.zeros(len(nodes), np.int64)
    for i in prange(len(nodes) - 4 * _AHEAD):
        simd.prefetch(simd.pointer(indptr), nodes[i + 4 * _AHEAD])
        coming = nodes[i + 2 * _AHEAD]
        for at in range(indptr[coming], indptr[coming + 1], 16):
            simd.prefetch(simd.pointer(indices), at)
        total = 0
        for at in range(indptr[nodes[i]], indptr[nodes[i] + 1], 16):
            total += indices[at]
        sums[i] = total
    return sums
