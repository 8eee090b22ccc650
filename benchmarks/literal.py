"""G-NAMRFF by its formula, given the hops, in the block size that is fastest here."""

import math
import time

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from benchmarks.peers import Data, Step
from benchmarks.settings import BANDWIDTH, FREQUENCIES, ORDER

_BLOCK_SIZES = (32, 64, 128, 256, 512, 1024, 4096)


def literal_step(data: Data) -> tuple[Step, nn.Module]:
    hops, labels = data["hops"], data["labels"][data["training"]].long()
    shape = (hops.shape[2], FREQUENCIES)
    a, b = torch.randn(shape) / BANDWIDTH, torch.rand(shape) * 2 * math.pi
    alpha = nn.Parameter(torch.full((ORDER + 1,), 1 / (ORDER + 1)))
    w = nn.Parameter(torch.randn(math.prod(shape), int(labels.max()) + 1) * 1e-3)
    optimizer = torch.optim.AdamW([alpha, w], 0.01)

    def gradients(rows: int, block: int) -> float:
        started = time.perf_counter()
        for start in range(0, rows, block):
            filtered = torch.einsum("h,hnd->nd", alpha, hops[:, start : start + block])
            logits = (
                torch.cos(filtered[:, :, None] * a + b).flatten(1) @ w * math.sqrt(2 / FREQUENCIES)
            )
            loss = cross_entropy(logits, labels[start : start + block], reduction="sum")
            (loss / len(labels)).backward()
        return time.perf_counter() - started

    trial = min(4096, len(labels))
    best = min(_BLOCK_SIZES, key=lambda block: min(gradients(trial, block) for _ in range(2)))

    def step() -> None:
        optimizer.zero_grad()
        gradients(len(labels), best)
        optimizer.step()

    return step, nn.ParameterList([alpha, w])
