"""A graph in memory, kept as a file in the cache.

From there on it is data like any other: workers reach it, and the run can be repeated, resumed
and used from the command line.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from distgnn.cache.copies import keep_copy
from distgnn.cache.store import COPIES, default_cache_dir
from distgnn.config.job import Job
from distgnn.config.validate import checked_config
from distgnn.data.config import DataConfig
from distgnn.data.formats import npz
from distgnn.data.formats.arrays import Arrays
from distgnn.data.formats.graph_objects import is_directed, is_pyg, pyg_weights, to_arrays
from distgnn.data.tables.frames import tables_in
from distgnn.errors import DataError, JobError
from distgnn.models.custom.code import is_name
from distgnn.progress import LoggedProgress
from distgnn.storage.address import absolute
from distgnn.storage.folder import Folder, explaining, open_folder

_FIELD_KEYS = ("label", "features", "weight", "time")
_FILE = "graph.npz"


@contextmanager
def as_data(
    graph: Any, settings: Mapping[str, Any], cache_dir: Any, trained_on: Job | None = None
) -> Iterator[Mapping[str, Any]]:
    """Yield the settings with `graph`, if there is one, in place of the data that they name."""
    data = {} if settings.get("data") is None else settings["data"]
    if not isinstance(data, Mapping):
        raise JobError("data must be a section of keys. Give the graph itself as graph=...")
    tables = tables_in(graph, data)
    if graph is None and not tables:
        yield settings
        return
    is_arrays = graph is not None and "edges" not in tables
    if (graph is not None and data.get("edges") is not None) or (
        is_arrays and data.get("nodes") is not None
    ):
        raise JobError("Both a graph and tables are given. Leave out data.edges and data.nodes.")
    arrays = None
    if is_arrays:
        arrays, data = _as_arrays(graph, data, settings, trained_on)
    cache = open_folder(absolute("cache_dir", str(cache_dir or default_cache_dir())))
    with explaining("cache_dir", cache.address):
        if arrays:
            paths = {"path": _keep_arrays(cache, arrays, trained_on)}
        else:
            paths = {key: _keep_table(cache, key, table) for key, table in tables.items()}
    replaced = (*_FIELD_KEYS, "name") if is_arrays else ("name", "path") if "edges" in paths else ()
    kept = {key: value for key, value in data.items() if key not in replaced}
    if is_arrays and data.get("time") and not trained_on:
        kept["time"] = npz.TIMES
    try:
        yield {**settings, "data": kept | paths}
    except DataError as error:
        message = str(error)
        for key, path in paths.items():
            message = message.replace(path, "The graph" if is_arrays else f"the table of {key}")
        raise DataError(message[:1].upper() + message[1:]) from None


def _as_arrays(
    graph: Any, data: Mapping[str, Any], settings: Mapping[str, Any], trained_on: Job | None
) -> tuple[Arrays, Mapping[str, Any]]:
    """Also return the keys of `data`. By default, a user's model gets a PyG Data as it is."""
    name = trained_on.model.name if trained_on else _value(settings, "model", "name")
    as_it_is = is_pyg(graph) and is_name(str(name))
    if as_it_is and "weight" not in data:
        data = {**data, "weight": pyg_weights(graph)}
    fields = {key: data[key] for key in _FIELD_KEYS if key in data}
    arrays = to_arrays(graph, checked_config(DataConfig, "data", fields | {"path": _FILE}))
    if as_it_is and arrays.edges.shape[1:] == (2,) and (loops := np.equal(*arrays.edges.T).sum()):
        LoggedProgress().warning(
            f"The model does not get the PyG graph's {loops:,} self-loops. GCNConv and GATConv add "
            "their own. For other layers, call add_self_loops in forward."
        )
    if as_it_is and not (trained_on or _value(settings, "train", "init_from")):
        of_nodes = arrays.labels is not None and settings.get("task") != "link"
        data = {"scaling": "none", "directed": of_nodes and is_directed(arrays), **data}
    return arrays, data


def _value(settings: Mapping[str, Any], section: str, key: str) -> Any:
    keys = settings.get(section)
    return keys.get(key) if isinstance(keys, Mapping) else None


def _keep_arrays(cache: Folder, arrays: Arrays, trained_on: Job | None) -> str:
    if trained_on and not (trained_on.data.path or "").endswith(_name_of(arrays)):
        arrays = replace(arrays, labels=None, masks={})  # prediction reads no labels
    name = _name_of(arrays)
    keep_copy(cache, name, lambda path: npz.write(path, arrays))
    return f"{cache.address}/{name}"


def _keep_table(cache: Folder, key: str, table: pa.Table) -> str:
    pyarrow.parquet.write_table(table, stream := pa.BufferOutputStream())
    content = stream.getvalue()
    name = f"{COPIES}/graph-{hashlib.sha256(content).hexdigest()[:16]}/{key}.parquet"
    keep_copy(cache, name, lambda path: path.write_bytes(content))
    return f"{cache.address}/{name}"


def _name_of(arrays: Arrays) -> str:
    return f"{COPIES}/graph-{arrays.digest()[:16]}/{_FILE}"
