"""The `edge_index` that a PyG model gets: the edges into one worker's nodes.

Node tensors have a row for each owned node, and the targets are such rows. A source may lie past
them, in the halo. So this tensor notices what it is used for: picking rows by source brings in the
halo's, and adding to rows by source sends the sums to their owners. Any use of the sources that
would depend on how a worker numbers them is refused.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from distgnn.graph.dgl_adapter import DglAdapter
from distgnn.graph.dgl_edges import InEdges
from distgnn.graph.messages import Messages

Part = Literal["both", "sources", "targets", "is_loop", "is_no_loop"]

_ALL = slice(None)
_COPIES = {"clone", "contiguous", "detach", "long", "to"}
_BROADCASTS = {"expand", "reshape", "unsqueeze", "view"}
_ADDITIONS = {"index_add", "index_add_", "scatter_add", "scatter_add_"}
_READ_NO_VALUE = {
    *("__get__", "__len__", "__repr__", "dim", "is_floating_point", "size"),
    *("new_empty", "new_full", "new_ones", "new_zeros", "ones_like", "zeros_like"),
}


class NeedsAllEdges(Exception):
    """A model did something with `edge_index` that one worker's edges are not enough for."""

    def __init__(self, operation: str) -> None:
        super().__init__(
            f"it applies {operation.strip('_')} to edge_index, of which a worker holds only the "
            "edges into its own nodes"
        )


def edge_index(graph: DglAdapter, fused: bool) -> Tensor:
    """Return the graph's edges, [2, edges]. With `fused`, sums over them build no messages."""
    return EdgeTensor.of(graph.in_edge_list(0).ends, "both", 0, graph, fused)


class EdgeTensor(Tensor):
    """`edge_index`, one of its rows, or the mask that tells its self-loops."""

    plain: Tensor
    part: Part
    loops: int | None
    """How many self-loops for each node follow the graph's edges. None for any other selection."""
    graph: DglAdapter
    fused: bool

    @classmethod
    def of(
        cls, plain: Tensor, part: Part, loops: int | None, graph: DglAdapter, fused: bool
    ) -> "EdgeTensor":
        tensor = plain.as_subclass(cls)
        vars(tensor).update(plain=plain, part=part, loops=loops, graph=graph, fused=fused)
        return tensor

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}

        def plainly() -> Any:
            return func(*_plain(args), **_plain(kwargs))

        match name, [*args, *kwargs.values()]:
            # By these two, PyG asks whether the graph has any edge, and how many rows nodes have.
            case "numel", [EdgeTensor() as index]:
                return max(1, index.plain.numel())
            case "max", [EdgeTensor(part="both" | "sources" | "targets") as index]:
                return torch.tensor(index.graph.num_nodes() - 1)
            case "__getitem__", [x, key]:
                return _picked(x, key if isinstance(key, tuple) else (key,))
            case "index_select", [x, int(axis), EdgeTensor(part="sources") as index]:
                return index._gather(x, axis)
            case _, [out, int(axis), EdgeTensor() as index, values] if name in _ADDITIONS:
                return index._add(func, out, axis, values)
            case "unbind", [EdgeTensor(part="both") as index, *rest] if rest in ([], [0]):
                return index[0], index[1]
            case "stack", [[EdgeTensor(part="sources") as j, EdgeTensor(part="targets") as i], *_]:
                if (both := plainly()).shape == (2, len(j.plain)):
                    return j._like(both, "both", j.loops if j.loops == i.loops else None)
            case "cat", [[EdgeTensor(part="both") as index, Tensor() as added], 1 | -1]:
                return index._with_loops(added)
            case (("eq" | "__eq__" | "ne" | "__ne__"), [EdgeTensor() as a, EdgeTensor() as b]):
                if {a.part, b.part} == {"sources", "targets"}:
                    known = a.loops is not None and a.loops == b.loops
                    part: Part = "is_loop" if "eq" in name else "is_no_loop"
                    return a._like(plainly(), part, a.loops) if known else plainly()
            case "__invert__", [EdgeTensor(part="is_loop" | "is_no_loop") as mask]:
                part = "is_loop" if mask.part == "is_no_loop" else "is_no_loop"
                return mask._like(plainly(), part, mask.loops)
            case "expand_as", [EdgeTensor() as index, other]:
                return index.expand(other.shape)
            case _, [EdgeTensor(part="both" | "sources" | "targets") as index, *_]:
                if name in _COPIES or (name in _BROADCASTS and index.part != "both"):
                    return index._like(plainly(), index.part, index.loops)
        if name not in _READ_NO_VALUE and any(map(_has_sources, tree_leaves([args, kwargs]))):
            raise NeedsAllEdges(name)
        return plainly()

    def _like(self, plain: Tensor, part: Part, loops: int | None) -> "EdgeTensor":
        return self.of(plain, part, loops, self.graph, self.fused)

    @property
    def _edges(self) -> InEdges:
        """Any selection has the halo of all the edges."""
        return self.graph.in_edge_list(self.loops or 0)

    @property
    def _span(self) -> slice:
        """A mask as a slice, which spares a GPU from telling the host how many edges it keeps."""
        count = self.graph.in_edge_list(0).count
        return slice(count, None) if self.part == "is_loop" else slice(0, count)

    def _with_halo(self, x: Tensor, axis: int) -> Tensor:
        rows = self.graph.of_nodes(x.movedim(axis, 0))
        return self._edges.with_halo(rows).movedim(0, axis)

    def _gather(self, x: Tensor, axis: int) -> Tensor:
        rows, whole = self._with_halo(x, axis), self.loops is not None and self.plain.dim() == 1
        if self.fused and whole and axis in (0, -2) and x.dim() == 2 and x.is_floating_point():
            return Messages.of(rows, self._edges)
        return rows.index_select(axis, self.plain)

    def _add(self, func: Callable[..., Tensor], out: Tensor, axis: int, values: Tensor) -> Tensor:
        """Add each edge's values to the row of its source, or of its target."""
        result = out if func.__name__.endswith("_") else out.clone()
        if self.part == "sources":
            shape = list(self.graph.of_nodes(out.movedim(axis, 0)).movedim(0, axis).shape)
            shape[axis] = self._edges.rows_with_halo
            sums = func(out.new_zeros(shape), axis, self.plain, values)
            return result.add_(self._edges.to_owners(sums.movedim(axis, 0)).movedim(0, axis))
        whole = self.part == "targets" and self.loops is not None and axis in (0, -2)
        if whole and isinstance(values, Messages) and values.fits(self._edges, self.plain, result):
            return values.add_to(result)
        return func(out, axis, self.plain, values)

    def _with_loops(self, added: Tensor) -> "EdgeTensor":
        own = torch.arange(self.graph.num_nodes(), device=added.device).expand(2, -1)
        # The equivalence check, which runs on the CPU, has compared the values for a GPU.
        if _has_sources(added) or (added.is_cpu and not torch.equal(added, own)):
            raise NeedsAllEdges("cat")
        if self.loops is None:
            return self._like(torch.cat([self.plain, own], 1), "both", None)
        return self._like(self.graph.in_edge_list(self.loops + 1).ends, "both", self.loops + 1)

    def _selection(self, key: tuple[Any, ...]) -> Tensor:
        """self[key]: a row of `edge_index`, some of the edges, or both."""
        picked, part = self.plain[_plain(key)], self.part
        if part == "both":
            row, key = key[0], key[1:] or (_ALL,)
            if isinstance(row, int):
                part = "targets" if row % 2 else "sources"
            elif row is not Ellipsis and not _is(row, _ALL):
                raise NeedsAllEdges("indexing")
        count, loops = self.graph.in_edge_list(0).count, None
        if _is(key[0], _ALL):
            loops = self.loops
        elif self.loops is not None and _is(key[0], slice(0, count)):
            loops = 0
        elif self.loops is not None and _is(key[0], slice(count, None)):
            return picked  # self-loops, whose two ends are owned rows
        return self._like(picked, part, loops)


def _picked(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """x[key], where x or a part of the key is an `EdgeTensor`."""
    masked = any(map(_is_mask, key))
    key = tuple(item._span if _is_mask(item) else item for item in key)
    axes = [axis for axis, item in enumerate(key) if _has_sources(item)]
    if not axes:
        if isinstance(x, EdgeTensor) and not _is_mask(x):
            return x._selection(key)
        picked = _plain(x)[_plain(key)]
        return picked.clone() if masked else picked  # a mask gives a copy, and a slice a view
    index, before, after = key[axes[0]], key[: axes[0]], key[axes[0] + 1 :]
    if len(axes) > 1 or index.part == "both" or not all(isinstance(item, slice) for item in before):
        raise NeedsAllEdges("indexing")
    if not before and index.plain.dim() == 1 and all(_is(item, _ALL) for item in after):
        return index._gather(x, 0)
    return index._with_halo(x, axes[0])[_plain(key)]


def _plain(values: Any) -> Any:
    return tree_map_only(EdgeTensor, lambda tensor: tensor.plain, values)


def _has_sources(value: object) -> bool:
    return isinstance(value, EdgeTensor) and value.part in ("both", "sources")


def _is_mask(value: object) -> bool:
    return isinstance(value, EdgeTensor) and value.part in ("is_loop", "is_no_loop")


def _is(item: object, span: slice) -> bool:
    return isinstance(item, slice) and item == span
