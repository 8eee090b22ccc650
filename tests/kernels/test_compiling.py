import importlib
import sys

from distgnn.kernels.cpu import code_cache
from distgnn.kernels.cpu.code_cache import announcing_compilation
from tests.graphs import Recorder

KERNEL = (
    "from distgnn.kernels.cpu.compile import serial\n@serial\ndef twice(x):\n    return 2 * x\n"
)


def test_only_the_run_that_compiles_says_so_and_only_once(tmp_path, monkeypatch):
    (tmp_path / "one_kernel.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)

    def notes():
        twice, seen = importlib.import_module("one_kernel").twice, Recorder()
        del sys.modules["one_kernel"]
        with announcing_compilation(seen):
            assert (twice(1), twice(1.5)) == (2, 3)
        return seen.notes

    (note,) = notes()
    assert "Compiling" in note
    assert notes() == []


def test_an_upgrade_of_an_inlined_part_compiles_the_kernel_again(tmp_path, monkeypatch):
    (tmp_path / "whole.py").write_text(
        "from part import factor\n" + KERNEL.replace("2", "factor()")
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(code_cache, "_SOURCES", tmp_path)
    for factor in (2, 30):
        part = KERNEL.replace("serial", "inline").replace("twice(x)", "factor()")
        (tmp_path / "part.py").write_text(part.replace("2 * x", str(factor)))
        importlib.invalidate_caches()
        code_cache._digest.cache_clear()
        assert importlib.import_module("whole").twice(1) == factor
        del sys.modules["whole"], sys.modules["part"]
