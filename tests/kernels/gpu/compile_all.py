"""Launch every kernel for CUDA architectures, compiling instead of running, and describe the code.

A process of its own, since Triton either interprets or compiles.
"""

import json
import re
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from distgnn.kernels.gpu import additive_triton, norm_triton
from distgnn.kernels.random import Dropout


def launch_all(width):
    x, a, w, y = (torch.ones(shape) for shape in [(9, 3), (3, 5), (3, 5, width), (9, width)])
    additive_triton.forward(x, a, a, w)
    additive_triton.x_grad(x, a, a, w, y)
    additive_triton.w_grad(x, a, a, y)
    constants = torch.ones(3, width), (0.0, -torch.inf), Dropout(0.5, 2**32 - 1, torch.arange(9))
    norm_triton.moments(y, 0.0)
    norm_triton.forward(y, *constants)
    norm_triton.backward_sums(y, y, *constants)
    norm_triton.backward_input(y, y, *constants, torch.ones(2, width))


def compile_for(architecture, width):
    found = {}

    def compile_only(kernel, *arguments, grid, warmup, **options):
        code = run(kernel, *arguments, grid=grid, warmup=True, **options)
        offsets = re.findall(r"tt\.addptr.*, tensor<(\d+x\d+)x(i\d+)>", code.asm["ttir"])
        found[kernel.__name__] = {
            "target": re.search(r"\.target sm_(\d+)", code.asm["ptx"])[1],
            "bytes": len(code.asm["cubin"]),
            "shared": code.metadata.shared,
            "inexact": re.findall(r"tf32|mma\.|(?:sin|cos)\.approx", code.asm["ptx"]),
            "offsets": sorted({kind for _, kind in offsets}),
        }

    driver = SimpleNamespace(
        get_current_device=lambda: architecture,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    triton.runtime.driver.set_active(driver)
    run, triton.JITFunction.run = triton.JITFunction.run, compile_only
    launch_all(width)
    triton.JITFunction.run = run
    return found


if __name__ == "__main__":
    print(json.dumps([compile_for(*map(int, target.split(":"))) for target in sys.argv[1:]]))
