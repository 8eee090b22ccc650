import importlib
import os
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait

import numba
import pytest
from filelock import FileLock
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary

SOURCE = """
from distgnn.kernels.cpu.compile import serial

@serial
def double(x):
    return 2 * x
"""


@pytest.fixture
def was_cached(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would, runs it, and says whether it was loaded."""
    (tmp_path / "kernel.py").write_text(SOURCE)
    (tmp_path / "tmp").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def run():
        kernel = importlib.import_module("kernel").double
        assert kernel(21) == 42
        del sys.modules["kernel"]
        return bool(kernel.stats.cache_hits)

    return run


@pytest.fixture
def read_only(tmp_path, monkeypatch):
    """Files stand where the folders should be, since permissions do not stop root."""
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_file_that_was_cut_short_is_replaced(was_cached, tmp_path, suffix, kept):
    assert [was_cached(), was_cached()] == [False, True]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(file, kept)
    assert [was_cached(), was_cached()] == [False, True]


def test_an_index_that_can_be_neither_read_nor_replaced_only_costs_time(was_cached, tmp_path):
    was_cached()
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()
    assert not was_cached()


def test_a_read_only_install_and_home_still_compile_only_once(was_cached, read_only):
    assert [was_cached(), was_cached()] == [False, True]
    assert numba.config.CACHE_DIR == ""


def test_no_code_is_taken_from_a_folder_that_others_can_write(was_cached, read_only, tmp_path):
    was_cached()
    (folder,) = (tmp_path / "tmp").iterdir()
    folder.chmod(0o777)
    assert not was_cached()


def test_a_process_waits_for_the_one_that_compiles(was_cached, tmp_path):
    was_cached()
    (index,) = tmp_path.rglob("*.nbi")
    with ThreadPoolExecutor() as pool:
        with FileLock(index.with_suffix(".lock")):
            waiting = pool.submit(was_cached)
            assert wait([waiting], 0.5).not_done
        assert waiting.result()


def test_a_save_that_was_killed_does_not_revive_old_code(was_cached, tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text(SOURCE.replace("2 * x", "30 * x"))
    assert importlib.import_module("kernel").double(1) == 30
    del sys.modules["kernel"]
    (tmp_path / "kernel.py").write_text(SOURCE)
    with monkeypatch.context() as killed:
        killed.setattr(IndexDataCacheFile, "_save_data", lambda *_: None)
        was_cached()
    assert [was_cached(), was_cached()] == [False, True]


def test_ctrl_c_inside_a_callback_of_llvm_is_not_lost(was_cached, monkeypatch):
    due = [signal.SIGINT]

    def interrupted(_):
        if due:
            signal.raise_signal(due.pop())
        return True

    # LLVM's callbacks are the first to read this.
    flag = property(interrupted, lambda *_: None)
    monkeypatch.setattr(JITCodeLibrary, "_object_caching_enabled", flag)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            was_cached()
    finally:
        signal.signal(signal.SIGINT, usual)
        del sys.modules["kernel"]
