"""Running part of a model again in backward, instead of storing what is inside it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from torch.utils.checkpoint import checkpoint

from distgnn.graph.view import Graph


def recomputed(graph: Graph, stage: Callable[..., Any], *inputs: Any) -> Any:
    """stage(*inputs), storing only those. Dropout's masks are counter-based, so they repeat."""

    @contextmanager
    def again() -> Iterator[None]:
        graph.recomputing = True
        try:
            yield
        finally:
            graph.recomputing = False

    return checkpoint(
        stage,
        *inputs,
        use_reentrant=False,
        preserve_rng_state=False,
        context_fn=lambda: (nullcontext(), again()),
    )
