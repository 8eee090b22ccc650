"""G-NAMRFF by its formula, given the hops, in the block size that is fastest here."""

import math
import time

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmarks.peers import Data, Step
from benchmarks.settings import BANDWIDTH, FREQUENCIES

_BLOCK_SIZES = {"cpu": (32, 64, 128, 256, 512, 1024, 4096), "cuda": (512, 2048, 8192, 32_768)}


def literal_step(
    data: Data, frequencies: int = FREQUENCIES, bandwidth: float = BANDWIDTH, compiled: bool = False
) -> tuple[Step, nn.Module]:
    hops, labels = data["hops"], data["labels"][data["training"]].long()
    shape, device = (hops.shape[2], frequencies), hops.device
    with device:
        a, b = torch.randn(shape) / bandwidth, torch.rand(shape) * 2 * math.pi
        alpha = nn.Parameter(torch.full((len(hops),), 1 / len(hops)))
        w = nn.Parameter(torch.randn(math.prod(shape), int(labels.max()) + 1) * 1e-3)
    optimizer = torch.optim.AdamW([alpha, w], 0.01, fused=device.type == "cuda")

    def summed_loss(some_hops: Tensor, some_labels: Tensor) -> Tensor:
        waves = torch.addcmul(b, torch.einsum("h,hnd->nd", alpha, some_hops)[:, :, None], a).cos()
        logits = waves.flatten(1) @ w * math.sqrt(2 / frequencies)
        return cross_entropy(logits, some_labels, reduction="sum")

    loss_of = torch.compile(summed_loss, dynamic=True) if compiled else summed_loss

    def gradients(rows: int, block: int) -> None:
        for start in range(0, rows, block):
            part = slice(start, start + block)
            (loss_of(hops[:, part], labels[part]) / len(labels)).backward()

    def seconds(block: int) -> float:
        started = time.perf_counter()
        gradients(min(sizes[-1], len(labels)), block)
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - started

    sizes = _BLOCK_SIZES[device.type]
    best = min(sizes, key=lambda block: min(seconds(block) for _ in range(2)))

    def step() -> None:
        optimizer.zero_grad()
        gradients(len(labels), best)
        optimizer.step()

    return step, nn.ParameterList([alpha, w])
