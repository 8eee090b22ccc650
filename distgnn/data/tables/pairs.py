"""A table of node pairs to score. It is read as a table of edges is."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.tables.edges import read_edges
from distgnn.data.tables.files import open_file
from distgnn.data.tables.header import EdgeHeader
from distgnn.data.tables.rows import holds_names
from distgnn.errors import DataError

_FIX = "--pairs takes a table with the header source,target and two of the graph's ids a row."


def read_pairs(
    paths: Sequence[Path],
    ids: pa.Array,
    sources: int,
    ends: tuple[str | None, str | None],
    notes: list[str],
) -> NDArray[Any]:
    """[pairs, 2] of places in `ids`. The file may name its columns as the graph's `ends`.

    For `sources`, see `read_edges`.
    """
    config = DataConfig(edges=str(paths[0]), nodes="the graph")
    named = DataConfig(edges=config.edges, nodes=config.nodes, source=ends[0], target=ends[1])
    try:
        files = [open_file(path, "edges", notes) for path in paths]
        files[0].find_header(EdgeHeader(named, ids, []), [])
        if holds_names(files[0].names, list(filter(None, ends))):
            config = named
        pairs = read_edges(files, config, ids, notes, lambda _: None, sources=sources).pairs
    except DataError as error:  # advice about data.* keys does not apply to this file
        problem, _, advice = str(error).rpartition(". ")
        if not problem or "data." not in advice:
            raise
        raise DataError(f"{problem}. {_FIX}") from error
    notes[:] = [re.split(r" data\.(weight|header)", note)[0] for note in notes]
    return pairs
