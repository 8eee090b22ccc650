"""Messages that are built only if they are needed.

PyG picks each edge's source row, may scale it, and adds it to the edge's target. If a layer does
nothing else with these rows, that is one sparse product, and no tensor has a row for each edge.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from distgnn.graph.dgl_edges import InEdges

_READ_NO_VALUE = {
    *("__len__", "device", "dim", "dtype", "is_floating_point", "ndim", "numel", "shape", "size"),
    *("new_ones", "new_zeros"),
}


class Messages(Tensor):
    """weights * rows[sources], [edges, width]. Any operation that reads them builds them, once."""

    placeholder: Tensor
    rows: Tensor
    edges: InEdges
    weights: Tensor | None
    built: Tensor | None

    @classmethod
    def of(cls, rows: Tensor, edges: InEdges, weights: Tensor | None = None) -> "Messages":
        """`rows` include the halo's, and `weights` are [edges, 1]."""
        # Code that torch cannot intercept reads NaN, which the equivalence check then sees.
        empty = rows.new_full((), torch.nan).expand(edges.count, rows.shape[1])
        messages = empty.as_subclass(cls)
        vars(messages).update(
            placeholder=empty, rows=rows, edges=edges, weights=weights, built=None
        )
        return messages

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        getter: Any = func
        name = getter.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        match args:
            case [Messages(built=None) as messages, *rest] if name in _READ_NO_VALUE:
                return func(messages.placeholder, *rest, **(kwargs or {}))
            case [Messages() as messages, factor] | [factor, Messages() as messages]:
                if name in ("mul", "__mul__", "__rmul__") and messages._takes(factor):
                    return cls.of(messages.rows, messages.edges, factor)
        args, kwargs = tree_map_only(Messages, Messages._build, (args, kwargs or {}))
        return func(*args, **kwargs)

    def fits(self, edges: InEdges, targets: Tensor, out: Tensor) -> bool:
        """Whether adding these to the rows `targets` of `out` is a product that a kernel takes."""
        count, width = self.placeholder.shape
        return (
            self.built is None
            and edges is self.edges
            and targets.shape in ((count,), (count, width))
            and (out.shape, out.dtype) == ((len(edges.in_degrees), width), self.rows.dtype)
            and out.is_contiguous()
            and edges.by_target.serves(self.rows)
        )

    def add_to(self, out: Tensor) -> Tensor:
        """Add each message to its target's row, in place."""
        weights = self.rows.new_ones(self.edges.count) if self.weights is None else self.weights
        return _AddMessages.apply(out, self.rows, weights.flatten(), self.edges)

    def _takes(self, factor: object) -> bool:
        """Whether this is a fixed weight for each edge, and their first."""
        if self.built is not None or self.weights is not None or type(factor) is not Tensor:
            return False
        expected = (self.edges.count, 1), self.rows.dtype, False
        return (factor.shape, factor.dtype, factor.requires_grad) == expected

    def _build(self) -> Tensor:
        if self.built is None:
            picked = self.rows.index_select(0, self.edges.ends[0])
            self.built = picked if self.weights is None else self.weights * picked
        return self.built


class _AddMessages(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, out: Tensor, rows: Tensor, weights: Tensor, edges: InEdges) -> Tensor:
        ctx.mark_dirty(out)
        ctx.save_for_backward(weights)
        ctx.edges = edges
        return edges.by_target.times(weights, rows, add_to=out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not ctx.needs_input_grad[1]:
            return grad, None, None, None
        return grad, ctx.edges.by_target.transposed.times(*ctx.saved_tensors, grad), None, None
