"""A graph in memory, kept as a file in the cache.

From there on it is data like any other: workers reach it, and the run can be repeated, resumed
and used from the command line.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from distgnn.cache.copies import keep_copy
from distgnn.cache.store import COPIES, default_cache_dir
from distgnn.config.validate import checked_config
from distgnn.data.config import DataConfig
from distgnn.data.formats import npz
from distgnn.data.formats.arrays import Arrays
from distgnn.data.formats.graph_objects import to_arrays
from distgnn.errors import DataError, JobError
from distgnn.storage.address import absolute
from distgnn.storage.folder import explaining, open_folder

_FIELD_KEYS = ("label", "features", "weight")
_FILE = "graph.npz"


@contextmanager
def as_data(
    graph: Any, settings: Mapping[str, Any], cache_dir: Any, trained_on: DataConfig | None = None
) -> Iterator[Mapping[str, Any]]:
    """Yield the settings with `graph`, if there is one, in place of the data that they name."""
    data = {} if settings.get("data") is None else settings["data"]
    if not isinstance(data, Mapping):
        raise JobError("data must be a section of keys. Give the graph itself as graph=...")
    if graph is None:
        yield settings
        return
    if data.get("edges") or data.get("nodes"):
        raise JobError("Both a graph and tables are given. Leave out data.edges and data.nodes.")
    fields = {key: data[key] for key in _FIELD_KEYS if key in data}
    arrays = to_arrays(graph, checked_config(DataConfig, "data", fields | {"path": _FILE}))
    if trained_on and not (trained_on.path or "").endswith(_name_of(arrays)):
        arrays = replace(arrays, labels=None, masks={})  # prediction reads no labels
    cache = open_folder(absolute("cache_dir", str(cache_dir or default_cache_dir())))
    name = _name_of(arrays)
    with explaining("cache_dir", cache.address):
        keep_copy(cache, name, lambda path: npz.write(path, arrays))
    path = f"{cache.address}/{name}"
    kept = {key: value for key, value in data.items() if key not in (*_FIELD_KEYS, "name")}
    try:
        yield {**settings, "data": kept | {"path": path}}
    except DataError as error:
        raise DataError(str(error).replace(path, "The graph")) from None


def _name_of(arrays: Arrays) -> str:
    return f"{COPIES}/graph-{arrays.digest()[:16]}/{_FILE}"
