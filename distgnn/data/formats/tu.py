"""TUDataset's text format: NAME_A.txt and its companions, or three such sets as one split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.checks import RESTORE, check_count, check_finite, require_files
from distgnn.data.collection import (
    class_labels,
    consecutive_split,
    from_fields,
    no_label_error,
    quantity_labels,
    starts_of,
)
from distgnn.data.dataset import Collection, Dataset
from distgnn.data.fields import Field, each_column
from distgnn.data.formats.base import Request, Source
from distgnn.data.formats.numeric_text import read_floats, read_integers
from distgnn.data.formats.vocabularies import TU_SETS, Vocabulary
from distgnn.data.labels import Labels
from distgnn.data.tables.rows import first
from distgnn.errors import DataError, JobError

DESCRIPTION = "TU (NAME_A.txt, NAME_graph_indicator.txt, ...)"
# Part of the cache key. Raise it whenever the same files would be read differently.
VERSION = 1
_NODE_FILES = ("node_labels", "node_attributes")
_EDGE_FILES = ("edge_labels", "edge_attributes")
_LABEL_FILES = ("graph_labels", "graph_attributes")
_OPTIONAL = (*_NODE_FILES, *_EDGE_FILES, *_LABEL_FILES)
_PARTS = (("train",), ("val", "valid"), ("test",))


@dataclass(frozen=True)
class Files:
    folder: Path
    name: str

    def __getitem__(self, content: str) -> Path:
        return self.folder / f"{self.name}_{content}.txt"

    @property
    def optional(self) -> list[str]:
        return [content for content in _OPTIONAL if self[content].is_file()]

    def all(self) -> list[Path]:
        require_files([self["graph_indicator"], self["A"]], may_be_empty=self["A"])
        return [self[content] for content in ("A", "graph_indicator", *self.optional)]


def recognise(path: Path, request: Request) -> Source | None:
    if not (found := _find(path)):
        return None
    name, parts = found
    files = tuple(file for part in parts for file in part.all())
    # The name selects the vocabulary, and no file's content shows which file it is.
    format = f"tu-{VERSION}-{name}-{[part.optional for part in parts]}"
    read, keys = partial(_read, name, parts, request), ("label_kind", "features")
    return Source(name, format, files, "graph", read, collection=True, keys=keys)


def _find(folder: Path) -> tuple[str, list[Files]] | None:
    """The set in `folder`, or its train, valid and test parts there or in folders below."""
    here = _sets_in(folder, "")
    if len(here) == 1:
        return here[0].name, here
    found = {files.name: files for files in here or _sets_in(folder, "*/", "*/raw/")}
    for name in (name.removesuffix("_train") for name in found if name.endswith("_train")):
        parts = [[found[n] for end in ends if (n := f"{name}_{end}") in found] for ends in _PARTS]
        if all(parts):
            return name, [part[0] for part in parts]
        raise DataError(
            f"data.path: {folder} holds {name}_train, but not both {name}_val and {name}_test. "
            "Add them, or set data.path to a folder with one set."
        )
    if found:
        example = "" if here else f", such as {next(iter(found.values())).folder}"
        raise DataError(
            f"data.path: {folder} holds TU sets ({', '.join(found)}). Set it to a folder that has "
            f"the files of only one{example}."
        )
    return None


def _sets_in(folder: Path, *below: str) -> list[Files]:
    found = {
        (path.parent, path.name.removesuffix(end))
        for end in ("_A.txt", "_graph_indicator.txt")
        for place in below
        for path in folder.glob(f"{place}[!.]*{end}")
    }
    return [Files(*pair) for pair in sorted(found)]


def _read(name: str, parts: Sequence[Files], request: Request) -> Dataset:
    wanted = request.config.feature_columns  # here, the node files that become features
    contents, vocabulary = parts[0].optional, TU_SETS.get(name, Vocabulary())
    if not request.training:
        contents = [content for content in contents if content not in _LABEL_FILES]
    offered = [content for content in _NODE_FILES if content in contents]
    if absent := [content for content in wanted or () if content not in offered]:
        raise JobError(
            f"data.features: {name} has no {absent[0]!r}. Choose from {offered}, or leave it out."
        )
    read_parts = [_read_part(files, contents, parts[0]) for files in parts]
    before = starts_of([part["sizes"].sum() for part in read_parts])
    for files, part, offset in zip(parts, read_parts, before, strict=False):
        part["A"] += offset
        for content in contents:
            if part[content].shape[1:] != read_parts[0][content].shape[1:]:
                raise DataError(
                    f"{files[content]} has another number of columns than {parts[0][content]}. "
                    "Give all three parts the same features."
                )
    arrays = {key: np.concatenate([part[key] for part in read_parts]) for key in read_parts[0]}
    target = _target(parts[0], arrays, vocabulary) if request.training else None
    ids = arrays["ids"] if len(parts) == 1 else np.arange(1, len(arrays["ids"]) + 1)
    counts = [len(part["sizes"]) for part in read_parts]
    chosen = {key: arrays[key] for key in (offered if wanted is None else wanted)}
    metric = "accuracy" if target is None or target.label_values is None else "mae"
    collection = Collection(
        starts_of(arrays["sizes"]), ids=pa.array(ids, pa.int64()), metric=metric
    )
    atoms = _fields("node", chosen, "atom", vocabulary.atoms)
    bonds = _fields("edge", arrays, "bond", vocabulary.bonds)
    splits = consecutive_split(counts) if len(parts) > 1 else None
    data = from_fields(
        name, request, collection, arrays["A"], atoms, bonds, target, splits, notes=[]
    )
    return replace(data, ids=pa.array(np.arange(1, data.nodes + 1)))


def _read_part(files: Files, contents: list[str], like: Files) -> dict[str, NDArray[Any]]:
    if odd := sorted(set(like.optional) ^ set(files.optional)):
        lacking = files if odd[0] in like.optional else like
        raise DataError(f"{lacking[odd[0]]} is missing, though another part has it. {RESTORE}")
    indicator = files["graph_indicator"]
    graph_of = read_integers(indicator, width=1)[:, 0]
    _check_indicator(indicator, graph_of)
    ids, sizes = np.unique(graph_of, return_counts=True)
    arrays = {"ids": ids, "sizes": sizes, "A": _read_edges(files, graph_of)}
    counts = {"graph": len(ids), "node": len(graph_of), "edge": len(arrays["A"])}
    for content in contents:
        path, (level, kind) = files[content], content.split("_")
        values = read_integers(path, None) if kind == "labels" else read_floats(path)
        check_count(
            path, len(values), counts[level], files["A"] if content in _EDGE_FILES else indicator
        )
        # NaN is a graph without a target.
        check_finite(
            path, np.where(np.isnan(values), 0, values) if content in _LABEL_FILES else values
        )
        arrays[content] = values
    return arrays


def _check_indicator(path: Path, graph_of: NDArray[Any]) -> None:
    if not len(graph_of):
        raise DataError(f"{path} lists no node. {RESTORE}")
    steps = np.diff(graph_of, prepend=0)
    steps[0] += graph_of[0] == 0
    if (row := first((steps < 0) | (steps > 1))) is not None:
        after = f"follows graph {graph_of[row - 1]}" if row else "comes first"
        raise DataError(
            f"{path}, row {row + 1}: graph {graph_of[row]} {after}. Number the graphs 1, 2, 3 and "
            "so on, and list the nodes of each together."
        )


def _read_edges(files: Files, graph_of: NDArray[Any]) -> NDArray[Any]:
    path, nodes = files["A"], len(graph_of)
    edges = read_integers(path, width=2)
    if (row := first(((edges < 1) | (edges > nodes)).any(1))) is not None:
        raise DataError(
            f"{path}, row {row + 1}: the edge {edges[row, 0]}, {edges[row, 1]} has a node that "
            f"does not exist. {files['graph_indicator'].name} has {nodes:,} nodes, numbered "
            "from 1. Correct the row, unless that file was cut short."
        )
    ends = graph_of[edges - 1]
    if (row := first(ends[:, 0] != ends[:, 1])) is not None:
        raise DataError(
            f"{path}, row {row + 1}: the edge {edges[row, 0]}, {edges[row, 1]} joins graph "
            f"{ends[row, 0]} to graph {ends[row, 1]}. Remove it, or correct "
            f"{files['graph_indicator'].name}."
        )
    return edges - 1


def _fields(
    level: str, arrays: dict[str, NDArray[Any]], noun: str, known: dict[int, str] | None
) -> list[Field]:
    fields = []
    if (key := f"{level}_labels") in arrays:
        fields += each_column(key, "label", "category", arrays[key])
        if known and len(fields) == 1:
            fields = [replace(fields[0], name=noun, known=known)]
    if (key := f"{level}_attributes") in arrays:
        fields += each_column(key, "attribute", "number", arrays[key])
    return fields


def _target(files: Files, arrays: dict[str, NDArray[Any]], vocabulary: Vocabulary) -> Labels:
    key = next((key for key in _LABEL_FILES if key in arrays), _LABEL_FILES[0])
    if key not in arrays or np.isnan(arrays[key]).all():
        raise no_label_error(files[key])
    if (width := arrays[key].shape[1]) > 1:
        raise DataError(f"{files[key]} has {width} values a graph. Keep the one to be predicted.")
    if key == "graph_attributes":
        return quantity_labels(arrays[key])
    return class_labels(arrays[key][:, 0], vocabulary.classes)
