"""The kernels compile for real GPUs, which takes no GPU."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

# Each architecture with a width, and the shared memory that it gives a block.
TARGETS = {"80:1": 163 << 10, "90:200": 227 << 10}
ANY_GPU_SHARED_BYTES = 48 << 10
ROOT = Path(__file__).parents[3]


def test_every_kernel_compiles_and_fits(tmp_path):
    pytest.importorskip("triton")
    kernels = {
        f"{file.stem}.{name}"
        for file in ROOT.glob("distgnn/kernels/gpu/*_triton.py")
        for name in re.findall(r"def (\w+_kernel)", file.read_text())
    }
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.kernels.gpu.compile_all", *TARGETS],
        cwd=ROOT,
        env=os.environ | {"TRITON_INTERPRET": "0", "TRITON_HOME": str(tmp_path)},
    )
    for (target, shared), found in zip(TARGETS.items(), json.loads(output), strict=True):
        assert set(found) == kernels
        for name, code in found.items():
            assert code["target"] == target[:2], name
            assert code["shared"] <= (shared if "matmul" in name else ANY_GPU_SHARED_BYTES), name
            assert code["approximate"] == [], name
    for name in ("spmm_triton.multiply", "matmul_triton.product", "norm_triton.forward"):
        assert found[f"{name}_kernel"]["vectors"], name
