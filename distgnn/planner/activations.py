"""The large tensors that are alive together, at each of the fullest moments of a run.

This follows the forward and backward passes of the CPU kernels. A moment lists its tensors, each
as a number of values; 0 stands for one that the model does not have.
"""

from collections.abc import Callable, Iterator, Sequence

from distgnn.distributed import halo
from distgnn.graph import view
from distgnn.kernels.cpu.additive import lanes_for
from distgnn.models.gnamrff import GnamrffConfig
from distgnn.models.sign import Sign, SignConfig
from distgnn.models.stack import StackConfig
from distgnn.planner.shares import Rows, Share
from distgnn.planner.workload import Layer, Workload
from distgnn.tasks import node

Moment = list[int]

# Those that are arriving and leaving, those of the turn before, and the one that arrived before it.
_PIECES_IN_FLIGHT = 5


def moments(work: Workload, share: Share, recompute: bool) -> list[Moment]:
    options = work.job.model
    if isinstance(options, StackConfig):
        return list(_stack(work, options, share, recompute))
    if isinstance(options, GnamrffConfig):
        return list(_gnamrff(work, options, share))
    if isinstance(work.encoder, Sign):
        return list(_sign(work, work.encoder, share, recompute))
    return list(_spreading(work, share, [])) or [[0]]


def halo_pieces(share: Share) -> int:
    """In how many parts each peer's halo rows come."""
    return halo._PIECES if share.largest > halo._LARGE_SHARD_ROWS else 1


def scores_apart(work: Workload) -> bool:
    """Whether evaluation has a view of its own, of the validation and test rows."""
    return not work.links and work.size.scored < node._MOSTLY_SCORED * work.size.nodes


def padded(outputs: int) -> int:
    """The width that G-NAMRFF's kernel computes."""
    return outputs + -outputs % lanes_for(outputs)


def _stack(work: Workload, options: StackConfig, share: Share, recompute: bool) -> Iterator[Moment]:
    n, first = share.whole.count, work.layers[0]
    reads_own = options.name != "gcn" or options.lrga_rank or first.route != "cached"
    features = [n * work.size.features] * (bool(reads_own) + bool(options.hops))
    resident = [] if recompute else features
    held = [*resident, n * work.inputs if work.embedding and work.size.features else 0]
    for layer in work.layers:
        again = recompute and not layer.last
        if layer.first:
            own = [*(features if recompute else []), n * layer.inputs * bool(options.input_dropout)]
        else:
            held, own = [*held, n * layer.inputs], []
        rows = share.training if layer.last else share.whole
        forward, saved, backward = _layer(work, options, layer, share, rows)
        if again and not layer.ends_in_aggregation:
            forward = [[*moment, n * layer.outputs] for moment in forward]  # beside its gradient
        yield from ([*held, *own, *moment] for moment in [*forward, *backward])
        if not again:
            held = [*held, *own, *saved]
    for moment in _decoder(work, share):
        yield [*held, share.training.count * work.outputs, *moment]
    # Predicting takes the last layer to every row.
    last = work.layers[-1]
    for moment in _layer(work, options, last, share, share.whole)[0]:
        yield [*resident, n * last.inputs, *moment]
    yield from _spreading(work, share, [*resident, n * work.outputs])


def _layer(
    work: Workload, options: StackConfig, layer: Layer, share: Share, rows: Rows
) -> tuple[list[Moment], Moment, list[Moment]]:
    """Beside its input: forward's moments, what is saved for backward, and backward's moments."""
    n, r, rank = share.whole.count, rows.count, options.lrga_rank
    restricted = rows is not share.whole and not work.links
    # The input after norm, ReLU and dropout. Backward computes it again, instead of storing it.
    x = 0 if layer.first else n * layer.inputs
    x_grad = 0 if layer.fixed else n * layer.inputs
    chosen = r * layer.inputs if restricted else 0
    local, out, transit = r * layer.local, r * layer.outputs, _transit(share, rows, layer.exchanged)
    mapped = n * layer.local if layer.route == "after" else 0
    gathered = r * layer.inputs if layer.route == "before" else 0

    saved = [gathered, chosen if options.name != "gcn" else 0]
    forward = [[x, *saved, mapped, local, *transit]]
    # Where the input has a second use, the gradient from that one waits for the convolution's.
    waiting = x_grad if options.name == "sage" or rank else 0
    backward = [[x_grad, x_grad]]
    if layer.route == "after":
        backward += [[waiting, local, mapped, *transit], [waiting, mapped, x_grad]]
    elif layer.route == "before" and not layer.fixed:
        backward += [[waiting, local, gathered, gathered], [waiting, gathered, x_grad, *transit]]
    else:
        backward += [[waiting, local, gathered, x_grad]]
    if not rank:
        return forward, saved, backward

    maps, attention = n * 4 * rank, r * 2 * rank
    dropped = attention if options.dropout else 0
    kept = [*saved, local, chosen if options.lrga_skip else 0, maps]
    last_kept = [attention if restricted else 0, dropped]
    forward += [[x, *saved, local, local], [x, *kept, *last_kept, out, dropped]]
    backward += [
        [*kept, *last_kept, out, attention],
        [*kept, out, n * 2 * rank, x, x_grad],
        [*saved, waiting, local, local, local],
    ]
    return forward, [*kept, *last_kept], backward


def _gnamrff(work: Workload, options: GnamrffConfig, share: Share) -> Iterator[Moment]:
    n, t, width, outputs = share.whole.count, share.training.count, work.inputs, work.outputs
    top = [t * padded(outputs), *max(_decoder(work, share), key=sum)]
    held, hops = [], options.order + 1
    if work.cached:
        held = [hops * t * width]
        yield [*held, t * width, t * width, *top]
    else:
        # Every hop is kept for the gradient of its coefficient. Then two sums and a gradient.
        chain = [n * width] * (hops + 3)
        yield [n * work.size.features, *chain, *_transit(share, share.whole, width), *top]
    if work.embedding or (work.links and work.cached):  # links evaluate on the training view
        yield from _spreading(work, share, [n * work.size.features, n * outputs])
        return
    yield from _on_hops(work, share, hops, held, padded(outputs), lambda rows: [rows * width])


def _sign(work: Workload, model: Sign, share: Share, recompute: bool) -> Iterator[Moment]:
    options, t = work.job.model, share.training.count
    assert isinstance(options, SignConfig)
    held, run = [(options.order + 1) * t * work.inputs], min(t, model.rows_at_once)
    stored = (run if recompute else t) * model.floats_per_node()

    def passing(rows: int) -> Moment:
        """The sum over the branches, and a layer's input, its product and its result."""
        return [min(rows, model.rows_at_once) * options.hidden] * (2 + min(2, options.layers))

    pieces = _parts(stored, 1 + stored // max(1, run * options.hidden))
    yield [*held, *pieces, *passing(t)[:2], t * work.outputs]
    yield from _on_hops(work, share, options.order + 1, held, work.outputs, passing)


def _on_hops(
    work: Workload,
    share: Share,
    hops: int,
    held: Moment,
    outputs: int,
    passing: Callable[[int], Moment],
) -> Iterator[Moment]:
    """Evaluating, then predicting, from cached hops. `passing` is what so many rows need."""
    n, row = share.whole.count, hops * work.inputs
    for rows in [share.scored.count, n] if scores_apart(work) else [n]:
        if rows * row * work.itemsize <= view._RESIDENT_HOP_BYTES:
            held = [*held, rows * row]
            yield [*held, *passing(rows), rows * outputs]
        else:
            run = view._STREAMED_HOP_BYTES // work.itemsize
            parts = _parts(rows * outputs, -(-rows * row // run))
            yield [*held, run, run, *parts]
            yield [*held, run, *passing(run // row), *parts]
    yield from _spreading(work, share, [*held, n * work.outputs])


def _spreading(work: Workload, share: Share, held: Moment) -> Iterator[Moment]:
    """What is spread, and the two tensors that the iterations take turns to fill."""
    if work.spreads:
        tables = [share.whole.count * work.outputs] * 3
        yield [*held, *tables, *_transit(share, share.whole, work.outputs)]


def _parts(values: int, runs: int) -> Sequence[int]:
    # Which arena they go to is all that depends on their number, so a few dozen serve for more.
    runs = min(runs, 64)
    return [values // runs] * runs


def _decoder(work: Workload, share: Share) -> list[Moment]:
    """Beside the node vectors: among the pairs' layers, and when their gradient comes back."""
    if not work.links:
        return [[]]
    options = work.job.model
    assert isinstance(options, StackConfig | GnamrffConfig)
    pairs = 2 * work.batch // share.workers * work.outputs
    # The product and the common neighbours' sum each fetch rows, and each return a gradient.
    uses = 2 if options.decoder == "ncn" else 1
    saved = 0 if options.decoder == "dot" else options.decoder_layers + 2 * (uses - 1)
    fetched = work.fetched(share.workers) * work.outputs if share.workers > 1 else 0
    return [
        [*[pairs] * (saved + 2), fetched],
        [pairs, fetched, fetched, *[share.whole.count * work.outputs] * uses],
    ]


def _transit(share: Share, rows: Rows, width: int) -> Moment:
    """The halo rows that are on their way in or out at once."""
    pieces = halo_pieces(share)
    in_flight = min(_PIECES_IN_FLIGHT, 2 * pieces * (share.workers - 1))
    return [int(rows.halo.max()) // pieces * width] * in_flight
