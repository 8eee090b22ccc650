"""Attention over a node's hops, as in SAGN (Sun, Gu and Hu)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, uses_numba
from distgnn.kernels.cpu import hop_attention as cpu


class HopAttention(nn.Module):
    """Σₕ softmaxₕ(leaky_relu(s·zₕ + t·z₀)) zₕ.  R + 1 times [n, d] → [n, d]"""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.randn(2, width) * width**-0.5)
        """The attention vectors s and t."""

    def forward(self, *hops: Tensor) -> Tensor:
        return (_AttendByRows if uses_numba(hops[0]) else _Attend).apply(self.scores, *hops)


class _AttendByRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, *given: Tensor) -> Tensor:
        hops, shape = [z.contiguous() for z in given], (len(given[0]), scores.shape[1])
        # The loops work on raw pointers, so a wrong shape must not reach them.
        if any(z.shape != shape or z.dtype != scores.dtype for z in hops):
            raise ValueError(f"each hop must be a matrix of {shape} in {scores.dtype}")
        out, (weights, slopes) = (
            buffers.empty(shape, scores),
            scores.new_empty(2, shape[0], len(hops)),
        )
        cpu.forward(len(hops), shape[1])(
            array(scores), _addresses(hops), *map(array, (weights, slopes, out))
        )
        ctx.save_for_backward(scores, weights, slopes, *hops)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        scores, weights, slopes, *hops = ctx.saved_tensors
        outs, given = [buffers.empty(grad.shape, grad) for _ in hops], (weights, slopes, grad)
        loop = cpu.backward(len(hops), grad.shape[1])
        sums = loop(array(scores), _addresses(hops), *map(array, given), _addresses(outs))
        return torch.from_numpy(sums).sum(0), *outs


def _addresses(matrices: list[Tensor]) -> Any:
    return np.array([x.data_ptr() for x in matrices], np.intp)


class _Attend(torch.autograd.Function):
    """The same in torch. The hops are never stacked, and their gradients are written in place."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, *hops: Tensor) -> Tensor:
        logits = torch.stack([z @ scores[0] for z in hops]) + hops[0] @ scores[1]
        slopes = torch.full_like(logits, cpu.SLOPE).masked_fill_(logits > 0, 1)
        weights = (logits * slopes).softmax(0)
        out = torch.mul(hops[0], weights[0, :, None], out=buffers.empty(hops[0].shape, scores))
        for z, weight in zip(hops[1:], weights[1:], strict=True):
            out.addcmul_(z, weight[:, None])
        ctx.save_for_backward(scores, slopes, weights, *hops)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        (s, t), slopes, weights, *hops = ctx.saved_tensors
        room = buffers.empty(grad.shape, grad)
        dots = torch.stack([torch.mul(grad, z, out=room).sum(1) for z in hops])
        del room
        for_logits = (dots - (weights * dots).sum(0)) * weights * slopes
        for_hops = [
            torch.mul(grad, weight[:, None], out=buffers.empty(grad.shape, grad)).addr_(logit, s)
            for weight, logit in zip(weights, for_logits, strict=True)
        ]
        for_hops[0].addr_(shared := for_logits.sum(0), t)
        for_s = torch.stack([logit @ z for logit, z in zip(for_logits, hops, strict=True)]).sum(0)
        return torch.stack([for_s, shared @ hops[0]]), *for_hops
