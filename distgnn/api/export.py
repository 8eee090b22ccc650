"""A job's filtered features SʰX under the user's ids, for use outside distgnn."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import torch

from distgnn.api.given_graph import as_data
from distgnn.api.run import as_texts
from distgnn.cache.entry import Entry
from distgnn.cache.matrices import as_scipy
from distgnn.cache.remote import open_cache
from distgnn.config.files import JobSource, settings_of
from distgnn.config.job import AutoJob, Job
from distgnn.config.resolve import open_data, resolve, resolve_keys
from distgnn.config.validate import validate
from distgnn.data.dataset import SPLIT_NAMES, UNLABELLED
from distgnn.data.tables.rows import index_of
from distgnn.errors import JobError, require
from distgnn.explain.ids import find_ids
from distgnn.graph.cached import open_table
from distgnn.graph.hops import Hops, Reordered
from distgnn.kernels.adjacency import Array, Norm
from distgnn.kernels.sparse import SparseMatrix
from distgnn.launch import choose
from distgnn.predict.output import check_beside_data, is_csv, staged_output, write_pieces
from distgnn.prepare.formats import graph_ids, read_sides, user_ids
from distgnn.prepare.split import run_split
from distgnn.prepare.stages import Needs, Prepared, prepare_stages
from distgnn.progress import LoggedProgress, Progress, WithoutRepeats
from distgnn.runs.tables import as_table
from distgnn.storage.address import absolute
from distgnn.tasks.registry import task_type
from distgnn.tasks.targets import labels_of

_USUAL_ORDER, _HIGHEST_ORDER = 2, 64
_ROWS = ("train", "valid", "test", "labelled")
_VALUES_AT_ONCE = 1 << 24
# Parquet describes each column of each piece, which for a few wide rows outweighs the values.
_FEWEST_ROWS, _MOST_VALUES = 1 << 13, 1 << 27


@dataclass(frozen=True)
class FeaturesRequest:
    """The flags of `features`. With none, it asks for every row of the hops of the job's model."""

    hops: tuple[int, ...] | None = None
    operator: Norm | None = None
    rows: tuple[str, ...] | None = None
    ids: tuple[str, ...] | None = None
    labels: bool = False
    all_edges: bool = False

    @classmethod
    def of(cls, hops: Any, operator: Any, rows: Any, ids: Any, *flags: bool) -> "FeaturesRequest":
        """Take hops and rows as Python's values, or as text such as "0-3" and "train,valid"."""
        rows = map(str.strip, rows.split(",")) if isinstance(rows, str) else rows
        return cls(_as_hops(hops), operator, as_texts(rows), as_texts(ids), *flags)

    def __post_init__(self) -> None:
        for flag in ("hops", "rows", "ids"):
            if getattr(self, flag) == ():
                raise JobError(f"--{flag} is empty. Give it a value, or leave it out.")
        for hop in self.hops or ():
            in_range = type(hop) is int and 0 <= hop <= _HIGHEST_ORDER
            require(in_range, "--hops", hop, f"whole numbers from 0 to {_HIGHEST_ORDER}")
        known = self.operator in (None, *get_args(Norm))
        require(known, "--operator", self.operator, "symmetric, mean or sum")
        for part in self.rows or ():
            require(part in _ROWS, "--rows", part, "train, valid, test or labelled")
        if self.rows and self.ids:
            raise JobError("--rows and --ids both choose the rows. Leave one out.")


class HopArrays(NamedTuple):
    ids: Array
    """The id of each row. Where ids may recur, records that also have the `graph` or `side`."""
    names: list[str]
    """The feature of each column."""
    hops: dict[int, Any]
    """SʰX for each h: a NumPy array, or a SciPy CSR array if the cache holds it sparsely."""


@dataclass(frozen=True)
class CachedHops:
    """The answer to a request, as it lies in the cache."""

    job: Job
    request: FeaturesRequest
    prepared: Prepared
    operator: Norm
    hops: tuple[int, ...]

    def tables(self) -> Iterator[pa.Table]:
        """Yield `id` and a column for each hop and feature, for some rows at a time."""
        graph, nodes = self.prepared.graph, self._nodes()
        hops, split = self._reader(nodes), self._split() if self.request.labels else None
        names = [f"hop{hop}_{name}" for hop in self.hops for name in _names(graph)]
        step = max(_VALUES_AT_ONCE // len(names), min(_FEWEST_ROWS, _MOST_VALUES // len(names)), 1)
        for some in np.split(nodes, range(step, len(nodes), step)):
            front = _id_columns(graph, some)
            if split is not None:
                front |= _label_columns(graph, some, split)
            values = [pa.array(x) for hop in self.hops for x in self._read(hops, hop, some).T]
            yield pa.table([*front.values(), *values], names=[*front, *names])

    def arrays(self) -> HopArrays:
        """Map the cache's own files or, if rows were chosen, copy those rows."""
        graph, nodes = self.prepared.graph, self._nodes()
        hops = self._reader(nodes)
        tables, found = [hops.features, *hops.filtered[self.operator]], {}
        for hop in self.hops:
            table, rows = tables[hop], nodes
            if isinstance(table, Reordered):
                rows, table = table.position[nodes], table.rows
            matrix = as_scipy(table) if isinstance(table, SparseMatrix) else table
            found[hop] = matrix[rows] if self.request.rows or self.request.ids else matrix
        columns = _id_columns(graph, nodes)
        arrays = [np.asarray(column) for column in columns.values()]
        fields = [(name, array.dtype) for name, array in zip(columns, arrays, strict=True)]
        ids = arrays[0] if len(arrays) == 1 else np.rec.fromarrays(arrays, fields)
        return HopArrays(ids, _names(graph), found)

    def _nodes(self) -> Array:
        graph, rows = self.prepared.graph, self.request.rows
        if rows and "labelled" in rows:
            return np.flatnonzero(graph["labels"] != UNLABELLED)
        if rows:
            return np.flatnonzero(np.isin(self._split(), [SPLIT_NAMES.index(row) for row in rows]))
        if not self.request.ids:
            return np.arange(graph.info["nodes"])
        numbers = find_ids(graph, self.request.ids)
        if "graphs" not in graph.info:
            return _on_both_sides(graph, numbers) if read_sides(graph).bipartite else numbers
        starts = graph["starts"]
        return np.concatenate([np.arange(starts[number], starts[number + 1]) for number in numbers])

    def _split(self) -> Array:
        return run_split(self.prepared.graph, self.job.data, 0)

    def _reader(self, nodes: Array) -> Hops:
        table = partial(open_table, self.prepared, ids=nodes)
        hops = [table(entry, "hop") for entry in self.prepared.hops[self.operator]]
        return Hops(table(self.prepared.graph, "features"), {self.operator: hops})

    def _read(self, hops: Hops, hop: int, nodes: Array) -> Array:
        rows = torch.empty(len(nodes), hops.width, dtype=self.job.train.torch_dtype)
        hops.read(self.operator, hop, nodes, rows)
        return rows.numpy()


def features(
    job: JobSource | None = None,
    /,
    *,
    graph: Any = None,
    hops: int | str | Iterable[int] | None = None,
    operator: Norm | None = None,
    rows: str | Iterable[str] | None = None,
    ids: Any = None,
    labels: bool = False,
    all_edges: bool = False,
    as_arrays: bool = False,
    **overrides: Any,
) -> Any:
    """Return a job's filtered features SʰX, as the DataFrame that `distgnn features` writes.

    `job`, `graph` and the overrides are as in `train`. `hops` is one hop or several. With
    `as_arrays`, return `(ids, names, hops)`, where `hops[h]` is mapped from the cache, read-only.
    """
    if not isinstance(job, str | os.PathLike | Mapping | None):
        raise JobError(f"A {type(job).__name__} is not a job. Give a graph as graph=...")
    if as_arrays and labels:
        raise JobError("labels adds columns to a table, so it does not go with as_arrays.")
    request = FeaturesRequest.of(hops, operator, rows, ids, labels, all_edges)
    given, progress = settings_of({} if job is None else job, overrides), LoggedProgress()
    with as_data(graph, given, given.get("cache_dir")) as settings:
        found = _near_the_data(validate(settings, progress), request, progress)
    return found.arrays() if as_arrays else pa.concat_tables(found.tables()).to_pandas()


def write_features(
    job: JobSource,
    out: str,
    request: FeaturesRequest,
    overrides: Mapping[str, Any],
    progress: Progress,
    overwrite: bool = False,
) -> int:
    """Write those hops to the file `out`, and return the number of rows."""
    csv, target = is_csv(out), absolute("--out", out)
    loaded = validate(settings_of(job, overrides), progress)
    check_beside_data(target, list(loaded.data.paths().values()))
    with staged_output(target, None, overwrite) as (folder, name), folder.writing(name) as draft:
        return write_pieces(draft, _near_the_data(loaded, request, progress).tables(), csv)


def _as_hops(given: Any) -> tuple[Any, ...] | None:
    if not isinstance(given, str):
        several = given if isinstance(given, Iterable) else [given]
        return None if given is None else tuple(np.asarray(hop).tolist() for hop in several)
    hops = list[int]()
    for part in given.split(","):
        found = re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part)
        if not (span := found and range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise JobError(f"--hops is {given!r}, but must be hops such as 0,2 or a range: 0-3.")
        hops += span
    return tuple(hops)


def _on_both_sides(graph: Entry, nodes: Array) -> Array:
    """Follow each node with the target that has its id, if that is another."""
    targets = read_sides(graph).targets
    found = index_of(user_ids(graph, nodes), user_ids(graph, targets))
    is_other = (found >= 0) & (targets[found] != nodes)
    both = np.column_stack([nodes, np.where(is_other, targets[found], -1)])
    return both[both >= 0]


def _near_the_data(job: Job, request: FeaturesRequest, progress: Progress) -> CachedHops:
    return choose.near_the_data(job, partial(_prepare, job, request), progress)


def _prepare(job: Job, request: FeaturesRequest, progress: Progress) -> CachedHops:
    progress = WithoutRepeats(progress)
    cache = open_cache(job.cache_dir, progress)
    data = open_data(cache, job.data, progress)
    info = data.graph.info
    if not info["features"]:
        raise JobError(
            f"{data.name} has no features to filter. Give some in data.nodes or "
            "data.feature_file, or filter the degrees with data.degrees=true --all-edges."
        )
    needs = Needs(False, {}, job.train.stored_dtype, None)
    names_model = not isinstance(job, AutoJob)
    if names_model or not request.all_edges:  # else the job need not be one that could train
        filled = resolve_keys(job, data, progress)
        needs = task_type(filled, info).needs(filled)
    if request.all_edges:
        needs = replace(needs, links=None)
    if (request.rows or request.labels) and (
        needs.links or "graphs" in info or not info["classes"]
    ):
        raise JobError(
            f"--{'rows' if request.rows else 'labels'} is for a job that predicts the labels of "
            "one graph's nodes. Leave it out."
        )
    operator = request.operator or next(iter(needs.hops), "symmetric")
    order = max(needs.hops.values(), default=_USUAL_ORDER)
    hops = tuple(sorted(set(request.hops or range(order + 1))))
    wanted = Needs(False, {operator: hops[-1]}, needs.dtype, needs.links, hop_dtype=needs.hop_dtype)
    wanted = replace(wanted, labelled_only=needs.labelled_only and bool(request.rows))
    prepared = prepare_stages(cache, data.graph, wanted, data.name)
    if needs.links:
        progress.note("The hops come from the training edges. --all-edges takes every edge.")
    # The rest of the job too, so that training finds it ready, unless only some hops are wanted.
    if not request.all_edges and (names_model or not request.hops):
        resolve(job, "", progress, data)
    return CachedHops(job, request, prepared, operator, hops)


def _names(graph: Entry) -> list[str]:
    """The features' names, with a count after each that is a repeat."""
    names, seen = [], Counter[str]()
    for name in graph.info["feature_names"]:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _id_columns(graph: Entry, nodes: Array) -> dict[str, Any]:
    if "graphs" not in graph.info:
        return _columns(as_table({"id": nodes}, graph))
    numbers = np.searchsorted(graph["starts"], nodes, side="right") - 1
    return {"graph": graph_ids(graph, numbers), "id": user_ids(graph, nodes)}


def _label_columns(graph: Entry, nodes: Array, split: Array) -> dict[str, Any]:
    """`split` and the labels, named as in `predictions.parquet`."""
    columns: dict[str, Any] = {"split": (split[nodes] - 1, SPLIT_NAMES[1:])}
    classes, kind = graph.info["classes"], graph.info["label_kind"]
    labels = labels_of(graph)[nodes]
    if kind == "multilabel":
        flags = np.nan_to_num(labels, nan=-1).astype(np.int8).T
        columns |= {f"label_{c}": (f, [False, True]) for c, f in zip(classes, flags, strict=True)}
    elif kind == "regression":
        columns["label"] = pa.array(labels[:, 0], from_pandas=True)  # NaN becomes null
    else:
        columns["label"] = (labels, classes)
    return _columns(as_table(columns, graph))


def _columns(table: pa.Table) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))
