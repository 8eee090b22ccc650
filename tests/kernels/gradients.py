import torch


def with_gradients(function, *inputs):
    """The function's results, then its gradients for a fixed random direction in them."""
    inputs = [x.detach().clone().requires_grad_() for x in inputs]
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    return [*results, *gradients(results, inputs)]


def gradients(results, inputs):
    generator = torch.Generator().manual_seed(1)
    directions = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in results]
    return list(torch.autograd.grad(results, inputs, directions))


def randn(*shape, dtype=torch.float64, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape))).to(dtype)


def assert_near(actual, expected, tolerance):
    """Each tensor is within `tolerance` of its counterpart, relative to the largest value."""
    for mine, theirs in zip(actual, expected, strict=True):
        scale = theirs.abs().max().item() if theirs.numel() else 0
        torch.testing.assert_close(mine.double(), theirs.double(), rtol=0, atol=tolerance * scale)
