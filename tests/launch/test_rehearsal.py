import importlib

import numba
import numpy as np
import psutil
import pytest
import torch

from distgnn import api
from distgnn.kernels.cpu.compile import compiling_in_reverse
from distgnn.launch import rehearsal
from distgnn.progress import Progress

KERNELS = """
from distgnn.kernels.cpu.compile import parallel, prange
@parallel
def fill(out) -> None:
    for i in prange(len(out)):
        out[i] = 1
"""


def test_only_loops_that_fill_reals_are_skipped_and_they_are_compiled_after(tmp_path, monkeypatch):
    (tmp_path / "filling.py").write_text(KERNELS)
    monkeypatch.syspath_prepend(tmp_path)
    fill, reals, indices = importlib.import_module("filling").fill, np.zeros(2), np.zeros(2, int)
    with compiling_in_reverse():
        fill(reals)
        fill(indices)
        assert (reals.sum(), indices.sum(), len(fill.signatures)) == (0, 2, 1)
    assert len(fill.signatures) == 2
    fill(reals)
    assert reals.sum() == 2


@pytest.mark.parametrize("changes", [{}, {"model.name": "sign"}, {"task": "link"}])
def test_a_job_can_be_rehearsed_from_its_graph_alone(monkeypatch, changes):
    """The second process hides its errors, so only this would notice one."""
    expected = []
    monkeypatch.setattr(rehearsal, "expect", lambda *given: expected.append(given))
    api.prepare("demo-lrga", changes, Progress())
    rehearsal.rehearse(*expected[0])


def test_the_second_process_starts_only_for_a_compilation_and_ends_with_a_failure(monkeypatch):
    def rehearsals():
        return set(psutil.Process().children()) - before

    before = set(psutil.Process().children())
    job = "demo-lrga", {"cluster.device": "cpu"}, Progress()
    api.prepare(*job)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with pytest.raises(KeyboardInterrupt), rehearsal.rehearsing():
        api.prepare(*job)
        assert not rehearsals()
        numba.njit(lambda: 0)()
        (process,) = rehearsals()
        raise KeyboardInterrupt
    assert not process.is_running()
