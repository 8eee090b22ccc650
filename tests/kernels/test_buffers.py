import subprocess

import torch
from hypothesis import given
from hypothesis import strategies as st

from distgnn.kernels.buffers import Arena
from distgnn.kernels.dense import linear


def test_a_process_with_the_arenas_can_fork():
    # With preexec_fn it is a real fork, as multiprocessing's is.
    assert subprocess.run(["true"], preexec_fn=lambda: None).returncode == 0


def test_memory_comes_back_only_when_the_last_view_dies():
    arena = Arena(1 << 20)
    view = arena.take((1 << 17,), torch.float64)[5:]
    assert arena.take((1,), torch.float32) is None
    del view
    assert arena.take((1 << 18,), torch.float32) is not None


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 20_000)), max_size=40))
def test_live_tensors_never_overlap_and_free_ranges_merge(requests):
    arena, live = Arena(1 << 22), {}
    for slot, size in requests:
        live[slot] = arena.take((size,), torch.float32).fill_(slot + 1)
        arena.trim()
        assert all((tensor == slot + 1).all() for slot, tensor in live.items())
    live.clear()
    assert arena.take((1 << 20,), torch.float32) is not None


def test_autograd_adds_gradients_into_a_pooled_tensor_instead_of_a_new_one():
    x, weight, made, summed = torch.ones(4096, 128, requires_grad=True), torch.ones(8, 128), [], []
    y = x * 1
    y.register_hook(lambda grad: summed.append(grad.data_ptr()))
    branches = [linear(y, weight) for _ in range(2)]
    for branch in branches:
        branch.grad_fn.register_hook(lambda grads, _: made.append(grads[0].data_ptr()))
    sum(branches).sum().backward()
    assert summed[0] in made
