"""A CPU worker's peak memory, added up from what it holds."""

from dataclasses import dataclass

from distgnn.kernels.additive import ShapeFunctions
from distgnn.models.gnamrff import Gnamrff
from distgnn.models.sign import Sign
from distgnn.models.stack import Stack
from distgnn.planner.activations import Moment, halo_pieces, moments, padded, scores_apart
from distgnn.planner.shares import Rows, Share
from distgnn.planner.workload import Workload

RUNTIME_BYTES = 460 * 2**20
"""Python, torch and the compiled kernels: the peak of a job on a graph of no size to speak of."""

# Reading one byte of a mapped file brings in this much around it.
_FAULT_BYTES = 1 << 16
# The columns of predictions.parquet, with their copies for gathering, sorting and writing.
_PREDICTION_BYTES = 54
# Weights, gradients, Adam's two moments, and the best weights so far.
_COPIES_OF_WEIGHTS = 5


@dataclass(frozen=True)
class Footprint:
    peak: int
    """The most resident bytes, as `peak_memory_mb` counts them."""
    needed: int
    """The same without mapped cache files, whose pages the system can drop and read again."""

    def plus(self, held: int) -> "Footprint":
        return Footprint(self.peak + held, self.needed + held)


def footprint(work: Workload, share: Share, recompute: bool) -> Footprint:
    size, value, n = work.size, work.itemsize, share.whole.count
    alive = [[value * tensor for tensor in moment] for moment in moments(work, share, recompute)]
    frugal = recompute and isinstance(work.encoder, Stack)
    arena = max(map(sum, alive)) if frugal else _arenas(alive)
    always = RUNTIME_BYTES + _node_arrays(work, share) + _weights(work, share)
    training = always + _operators(work, share)
    mapped = _mapped(work, share)
    leads = share.rank == 0

    written = _PREDICTION_BYTES * (size.scored if work.links else size.nodes) * leads
    # The arenas do not shrink until the results are written, so all else comes on top of them.
    phases = [(training + arena + _loss(work, share), mapped)]
    if not work.links:
        joined = 2 if isinstance(work.encoder, Gnamrff | Sign) else 1  # their logits come in runs
        phases += [(training + arena + joined * n * work.outputs * value + written, mapped)]
    if _aggregates(work):
        # Scaling an operator takes every node's degree, in two temporaries and the result.
        lists = 0 if work.links else 4 * share.whole.edges
        phases += [(training + arena + (16 + value) * size.nodes, mapped + lists)]
    if work.spreads:
        # Its operator takes every node's degree, in float64. A model's guess waits beside it.
        operator = _operator(work, share, share.whole, False, True) + 32 * size.nodes
        guess = n * work.outputs * value if work.encoder else 0
        phases += [(training + arena + operator + guess, mapped + 4 * share.whole.edges)]
    gathered = 2 * size.nodes * work.embedding * value * leads
    phases += [(training + written + gathered, mapped)]
    if work.encoder:
        # Rows are read by original id, from all over a file, whose pages are dropped afterwards.
        file = min(size.nodes * size.features * value, n * _FAULT_BYTES)
        read = sum(alive[0]) if frugal else min(map(sum, alive))
        phases += [(always + read, mapped + file)]
    return Footprint(max(map(sum, phases)), max(own for own, _ in phases))


def _arenas(alive: list[Moment]) -> int:
    """Large and small tensors have an arena each, which stays as large as it has ever been."""
    limit = max(map(max, alive)) / 4
    large = [sum(tensor for tensor in moment if tensor > limit) for moment in alive]
    return max(large) + max(sum(moment) - part for moment, part in zip(alive, large, strict=True))


def _node_arrays(work: Workload, share: Share) -> int:
    """The whole graph's split, and ids, row numbers and labels for each view."""
    if work.links:
        hidden = 2 * work.size.edges if work.job.train.hide_edges else 0
        return 16 * share.whole.count + hidden
    scored = share.scored.count if scores_apart(work) else share.whole.count
    return work.size.nodes + 16 * share.whole.count + 24 * share.training.count + 32 * scored


def _mapped(work: Workload, share: Share) -> int:
    """Cache files that stay mapped."""
    size = work.size
    if work.links:
        # Any pair may be in any worker's batch: all neighbour lists, positions and pairs.
        return 8 * size.edges + 24 * size.nodes + 8 * (size.training + size.scored)
    degrees = 8 * size.nodes + 16 * share.whole.count if _aggregates(work) or work.spreads else 0
    return 5 * size.nodes + degrees  # labels and the stored split


def _weights(work: Workload, share: Share) -> int:
    values = _COPIES_OF_WEIGHTS * (work.weights + share.whole.count * work.embedding)
    if isinstance(model := work.encoder, Gnamrff):
        shapes = ShapeFunctions(model.a, model.b)
        knots = min(2 * shapes._reach, int(work.feature_range * shapes.density.max()) + 8)
        # The waves at the knots, a table with its gradients, and the weights in two other forms.
        values += knots * (model.a.numel() + 3 * work.inputs * padded(work.outputs))
        values += 2 * work.weights
    return values * work.itemsize


def _loss(work: Workload, share: Share) -> int:
    """The log-probabilities, their gradient and that of the logits."""
    return (
        0
        if work.links or not work.steps
        else 3 * share.training.count * work.outputs * work.itemsize
    )


def _aggregates(work: Workload) -> bool:
    if isinstance(work.encoder, Gnamrff):
        return not work.cached
    return any(layer.exchanged for layer in work.layers)


def _operators(work: Workload, share: Share) -> int:
    """Each view that aggregates has a sparse matrix of its own."""
    if not _aggregates(work):
        return 0
    symmetric = work.job.model.name != "sage"
    if work.links:
        views = bool(work.job.train.hide_edges) + bool(work.job.data.valid_edges_at_test)
        evaluating = views * _operator(work, share, share.whole, False, symmetric)
        return _operator(work, share, share.whole, True, symmetric) + evaluating
    if not work.layers:
        return _operator(work, share, share.whole, True, symmetric)
    backward = any(layer.returns_gradient for layer in work.layers[:-1])
    total = _operator(work, share, share.whole, backward, symmetric)
    total += _operator(work, share, share.training, True, False)
    if scores_apart(work):
        total += _operator(work, share, share.scored, False, False)
    return total


def _operator(work: Workload, share: Share, rows: Rows, backward: bool, symmetric: bool) -> int:
    entry, halo = 4 + work.itemsize, int(rows.halo.sum())
    # A block for its own columns and one for each piece of each peer's, all with every row's start.
    blocks = 1 + (share.workers - 1) * halo_pieces(share)
    total = entry * (rows.edges + rows.count) + 8 * rows.count * blocks + 8 * halo
    if backward:  # the transposes, of which a symmetric block needs none
        total += entry * rows.cut + 8 * halo
        if not symmetric:
            total += entry * (rows.edges - rows.cut + rows.count) + 8 * share.whole.count
    return total
