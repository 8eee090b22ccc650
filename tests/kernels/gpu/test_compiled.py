"""The kernels compile for real GPUs, which takes no GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Triton makes a constant of a width of 1, and vectorises when it is a multiple of 16.
TARGETS = [("80", 1), ("90", 256)]
SHARED_BYTES = 99 << 10  # the least that any GPU from Ampere on gives a block


def test_every_kernel_compiles_to_exact_code_with_wide_offsets(tmp_path):
    pytest.importorskip("triton")
    from distgnn.kernels.gpu import additive_triton, norm_triton

    kernels = {name for name in dir(additive_triton) + dir(norm_triton) if name.endswith("_kernel")}
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.kernels.gpu.compile_all", *(f"{a}:{w}" for a, w in TARGETS)],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"TRITON_INTERPRET": "0", "TRITON_HOME": str(tmp_path)},
    )
    for (architecture, _), found in zip(TARGETS, json.loads(output), strict=True):
        assert set(found) == kernels
        for name, code in found.items():
            assert code["target"] == architecture, name
            assert code["bytes"] > 0, name
            assert code["shared"] <= SHARED_BYTES, name
            assert code["inexact"] == [], name
            assert code["offsets"] == ["i64"], name
