"""Counter-based dropout and SyncBatchNorm, put in place of torch's inside a user's model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from distgnn.graph.dgl_adapter import DglAdapter
from distgnn.graph.edge_index import EdgeTensor, NeedsAllEdges
from distgnn.kernels.norm import drop
from distgnn.kernels.random import Dropout, random_key

_RESHAPES = (Tensor.view, Tensor.reshape, torch.reshape)
_MOST_LOOPS = 2


@dataclass(frozen=True)
class Layout:
    """Which axis of a tensor runs over the nodes or edges, if any does.

    A worker's own sizes cannot tell: it may have as many nodes as edges, or as a weight has rows.
    So layouts are read once, on a probe graph whose sizes are unmistakable.
    """

    shape: tuple[int, ...]
    axis: int | None = None
    loops: int | None = None
    """For edges, how many self-loops each node has among them."""

    @classmethod
    def of(cls, x: Tensor, probe: DglAdapter) -> "Layout":
        kinds: dict[int, int | None] = {len(probe.ids): None}
        kinds |= {probe.in_edge_list(loops).count: loops for loops in range(_MOST_LOOPS + 1)}
        axis = next((axis for axis, size in enumerate(x.shape) if size in kinds), None)
        return cls(tuple(x.shape), axis, None if axis is None else kinds[x.shape[axis]])

    def ids(self, graph: DglAdapter) -> Tensor:
        return graph.ids if self.loops is None else graph.in_edge_list(self.loops).ids

    def fits(self, x: Tensor, graph: DglAdapter) -> bool:
        shape = list(self.shape)
        if self.axis is not None:
            shape[self.axis] = len(self.ids(graph))
        return list(x.shape) == shape


class UnknownRows(Exception):
    def __str__(self) -> str:
        return "dropout or batch norm gets a tensor whose rows are not simply the nodes or edges"


class ExactOperations(TorchFunctionMode):
    """Replaces `F.dropout` and `F.batch_norm` in every layer, during one forward pass."""

    def __init__(self, graph: DglAdapter, salt: int, layouts: Sequence[Layout] | None) -> None:
        """`layouts` has one for each call in turn. Without it, they are read from the tensors."""
        super().__init__()
        self._graph, self._salt, self._known = graph, salt, layouts
        self.layouts: list[Layout] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is functional.dropout:
            func = self._dropout
        elif func is functional.batch_norm:
            func = self._batch_norm
        elif func in _RESHAPES and len(args) > 1 and not args[0].numel():
            args = _for_no_rows(*args)
        elif func is torch.sparse_coo_tensor and args and isinstance(args[0], EdgeTensor):
            raise NeedsAllEdges(func.__name__)  # which neither asks the tensor nor checks its range
        return func(*args, **(kwargs or {}))

    def _layout(self, x: Tensor) -> Layout:
        place = len(self.layouts)
        if self._known is None:
            self.layouts.append(Layout.of(x, self._graph))
        elif place < len(self._known) and self._known[place].fits(x, self._graph):
            self.layouts.append(self._known[place])
        else:
            raise UnknownRows
        return self.layouts[-1]

    def _dropout(
        self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        if not training:
            return x
        layout = self._layout(x)
        if not 0 < p < 1:
            return functional.dropout(x, p, training, inplace)
        if layout.axis is None:
            rows, ids = x[None], self._graph.ids.new_zeros(1)
        else:
            rows, ids = x.movedim(layout.axis, 0), layout.ids(self._graph)
        mask = Dropout(p, random_key(self._salt, self._graph.step, len(self.layouts)), ids)
        out = drop(rows.reshape(len(rows), rows.shape[1:].numel()), mask)
        if out.shape != rows.shape:
            out = out.view(rows.shape)
        if layout.axis != 0:
            out = out[0] if layout.axis is None else out.movedim(0, layout.axis).contiguous()
        return x.copy_(out) if inplace else out

    def _batch_norm(
        self,
        x: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Tensor:
        # torch refuses fewer than two rows, which a batch of small graphs may well have.
        alone = self._graph.comm.world_size == 1 and x.numel() > x.shape[1]
        # The layout comes first: `PreciseBatchNorm` trains the norms of a model in evaluation.
        if self._layout(x).axis is None or not training or alone:
            return functional.batch_norm(
                x, running_mean, running_var, weight, bias, training, momentum, eps
            )
        total, axes, x = self._graph.total, tuple(range(x.dim() - 1)), x.movedim(1, -1)
        count = total(torch.full((), x.shape[:-1].numel(), device=x.device))
        mean = total(x.sum(axes)) / count.clamp_min(1)
        centred = x - mean
        variance = total(centred.square().sum(axes)) / count.clamp_min(1)
        if running_mean is not None and running_var is not None:
            share = (count > 0).to(x.dtype) * momentum
            running_mean.lerp_(mean.detach(), share)
            running_var.lerp_(variance.detach() * count / (count - 1).clamp_min(1), share)
        scale = (variance + eps).rsqrt()
        out = centred * (scale if weight is None else scale * weight)
        return (out if bias is None else out + bias).movedim(-1, 1).contiguous()


def _for_no_rows(x: Tensor, *sizes: Any) -> Sequence[Any]:
    """torch refuses `x.view(len(x), -1)` without rows. Give it the width that rows would have."""
    shape = list(sizes[0] if isinstance(sizes[0], Sequence) else sizes)
    if -1 not in shape or 0 not in shape:
        return x, *sizes
    width = math.prod(size for size in x.shape if size) // math.prod(s for s in shape if s > 0)
    return x, [width if size == -1 else size for size in shape]
