"""`predict --top`: each source's best new links."""

import time
from collections.abc import Iterator

import numpy as np

from distgnn.graph.pairs import PairLoader
from distgnn.kernels.adjacency import Adjacency
from distgnn.kernels.mapped import upload
from distgnn.models.links.model import PairModel
from distgnn.progress import Progress
from distgnn.tasks.base import Columns, PredictRequest
from distgnn.tasks.suggestions.lists import Lists
from distgnn.tasks.suggestions.search import Finite, NearSearch, PairScores, Search
from distgnn.tasks.suggestions.shortlist import ShortlistSearch, choose_search

_SECONDS_BETWEEN_NOTES = 10
_CHECKED_SOURCES = 50


def top_links(
    loader: PairLoader,
    model: PairModel,
    known: list[Adjacency],
    request: PredictRequest,
    finite: Finite,
    progress: Progress,
) -> Iterator[Columns]:
    """Yield the top K of each source on the main worker, leaving out the `known` links."""
    graph, comm = loader.graph, loader.graph.comm
    assert request.top
    k, named = min(request.top, graph.nodes), request.source_numbers
    sources = graph.sides.sources if named is None else np.unique(named)
    search: Search
    if request.near and model.pair_feature is None:
        search = NearSearch(graph, PairScores(loader, model, finite))
    else:
        search = choose_search(loader, model, finite, len(sources), request.exact)
    if isinstance(search, ShortlistSearch):
        sample = np.sort(np.random.default_rng(1).permutation(sources)[:_CHECKED_SOURCES])
        progress.note(
            f"Scoring a shortlist for each source. For {len(sample)} random sources, it holds "
            f"{search.recall(sample, k, known):.1%} of the exact top {k}. --exact scores all pairs."
        )
    noted = time.monotonic()
    for found in search.run(sources, np.full(len(sources), k), known):
        source, target, score = (comm.gather(upload(column, comm.device)) for column in found)
        lists = Lists(*(column.cpu().numpy() for column in (source, target, finite(score))))
        if not comm.is_main:
            continue
        ends = {"source": lists.source, "target": lists.target}
        yield ends | {"rank": lists.ranks() + 1, "score": lists.score}
        if len(source) and time.monotonic() - noted > _SECONDS_BETWEEN_NOTES:
            done = np.searchsorted(sources, lists.source[-1]) + 1
            progress.note(f"  {done:,} of {len(sources):,} sources")
            noted = time.monotonic()
