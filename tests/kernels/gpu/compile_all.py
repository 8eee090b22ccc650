"""Compile every kernel for CUDA architectures, without running it, and describe the code.

A process of its own, since Triton either interprets or compiles.
"""

import json
import re
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from distgnn.kernels import backend
from distgnn.kernels.gpu import additive, checks, self_check

WIDTHS = {"matrix products": 2}


def compile_for(architecture, width):
    found = {}

    def compile_only(kernel, *arguments, grid, warmup, **options):
        code = run(kernel, *arguments, grid=grid, warmup=True, **options)
        ptx, name = code.asm["ptx"], kernel.fn.__module__.split(".")[-1]
        found[f"{name}.{kernel.__name__}"] = {
            "target": re.search(r"\.target sm_(\d+)", ptx)[1],
            "shared": code.metadata.shared,
            "approximate": re.findall(r"(?:sin|cos)\.approx", ptx),
            "vectors": bool(re.search(r"ld\.global\S*\.v4|cp\.async\.cg", ptx)),
        }

    driver = SimpleNamespace(
        get_current_device=lambda: architecture,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    triton.runtime.driver.set_active(driver)
    additive.has_fast_tf32 = lambda _: architecture >= 90  # so that both forms are compiled
    run, triton.JITFunction.run = triton.JITFunction.run, compile_only
    for name, check in checks.CHECKS.items():
        check(torch.device("cpu"), *[width] * WIDTHS.get(name, 1))
    triton.JITFunction.run = run
    return found


if __name__ == "__main__":
    backend._TRITON_DEVICES, checks._assert_close = ("cpu",), lambda *_: None
    self_check._on_trial.update(checks.CHECKS)
    print(json.dumps([compile_for(*map(int, target.split(":"))) for target in sys.argv[1:]]))
