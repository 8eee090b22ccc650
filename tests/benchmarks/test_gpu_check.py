import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import gpu_check

ABSENT = ["dgl", "filelock", "psutil", "pyarrow", "pydantic", "ray", "safetensors", "typer", "yaml"]
TINY = ["--device", "cpu", "--nodes", "120"]
CASES = ["gnamrff, streamed", "gcn, bfloat16", "lrga, recomputed", "link, ncn"]


def test_it_passes_on_the_cpu_without_the_other_dependencies():
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({ABSENT}));"
        "from benchmarks.gpu_check import main; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, *TINY, "--timed-nodes", "60", "--only", *CASES]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert output.count(" ok\n") == 2 * len(CASES)
    assert output.count("plain torch") == 3


@pytest.mark.parametrize("factor", [1.01, float("nan")])
def test_a_mismatch_fails_it(monkeypatch, capsys, factor):
    def skewed(device, nodes, names):
        found = gpu_check.train(
            gpu_check.CASES["mlp"], gpu_check.generate(nodes), gpu_check.Communicator()
        )
        return {"mlp": found | {"gradient": found["gradient"] * factor}}

    monkeypatch.setattr(gpu_check, "train_on_two", skewed)
    assert gpu_check.main([*TINY, "--timed-nodes", "0", "--only", "mlp"]) == 1
    assert capsys.readouterr().out.count("MISMATCH") == 1
