"""Recognising collections of small graphs, without parsing them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset, Level
from distgnn.data.formats import benchmarking_gnns, ogb_graphs, ogb_layout, tu
from distgnn.data.graph_list import GraphList, Trained, to_dataset, trained_on
from distgnn.data.subset import first_of_each_part
from distgnn.data.synthetic import generated
from distgnn.data.tables import collection as graph_tables
from distgnn.data.tables.files import parts_of
from distgnn.errors import DataError
from distgnn.progress import Progress

_TABLE_KEYS = (
    "graph_id",
    "label",
    "features",
    "edge_features",
    "split_column",
    "id",
    "source",
    "target",
    "decimal",
)


@dataclass(frozen=True)
class Found:
    name: str
    format: str
    files: tuple[Path, ...]
    read: Callable[[Mapping[str, Any] | None], Dataset]
    """It takes a trained model's encoding, if there is one to follow."""
    level: Level = "graph"
    """What seems to be labelled. Only a parse can tell for tables and .pt files."""
    keys: tuple[str, ...] = ()
    """The job keys that only some formats have a use for."""


def _listed(
    name: str, graphs: Callable[[Trained | None], GraphList], options: DataConfig
) -> Callable[..., Dataset]:
    kind = options.label_kind
    return lambda encoding: to_dataset(name, graphs(trained_on(encoding)), kind, encoding)


def in_folder(folder: Path, options: DataConfig) -> Found | None:
    if found := tu.find(folder):
        name, parts = found
        files = tuple(path for part in parts for path in part.all())
        # The name selects the vocabulary, and no file's content shows what the file is.
        layout = f"tu-{tu.VERSION}-{name}-{[part.optional for part in parts]}"
        graphs = partial(tu.read, name, parts, options.feature_columns)
        return Found(name, layout, files, _listed(name, graphs, options), keys=("features",))
    saved = sorted(folder.glob("[!.]*_v2.pt"))
    if len(saved) > 1:
        raise DataError(
            f"data.path: {folder} holds several sets. Set it to one, such as {saved[0]}."
        )
    return in_torch_file(saved[0], options) if saved else None


def in_torch_file(path: Path, options: DataConfig) -> Found:
    name = path.stem.removesuffix("_v2")
    read = _listed(str(path), partial(benchmarking_gnns.read, path), options)
    return Found(
        name, "benchmarking-gnns", (path,), read, benchmarking_gnns.LEVELS.get(name, "graph")
    )


def in_ogb_folder(raw: Path, name: str, options: DataConfig) -> Found:
    present = [stem for stem in ogb_graphs.OPTIONAL if ogb_layout.table(raw, stem).exists()]
    read = _listed(name, partial(ogb_graphs.read, raw, name), options)
    return Found(name, f"ogb-graphs-{name}-{present}", ogb_graphs.files(raw), read)


def in_tables(name: str, options: DataConfig, progress: Progress) -> Found:
    given = {key: path for key, path in options.paths().items() if key != "path"}
    files = {key: parts_of(path, f"data.{key}") for key, path in given.items()}
    # A split by fractions leaves the split column unread, so the two parses differ.
    by_column = bool(options.split_column) and not isinstance(options.split, tuple)
    counts = {key: len(parts) for key, parts in files.items()}
    layout = f"graph-tables-{graph_tables.VERSION}-{counts}-{by_column}"
    read = partial(graph_tables.read, files, options, progress)
    return Found(name, layout, sum(files.values(), ()), read, keys=_TABLE_KEYS)


def generator(name: str, options: DataConfig) -> Found:
    read = _listed(name, lambda _: generated.generate(name, options.max_graphs), options)
    level = benchmarking_gnns.LEVELS[name.upper()]
    return Found(name, f"generated-{name}-{generated.VERSION}", (), read, level)


def limited(found: Found, counts: Sequence[int]) -> Found:
    """Only the first graphs of the train, valid and test parts."""
    return replace(
        found,
        format=f"{found.format}-{counts}",
        read=lambda encoding: first_of_each_part(found.read(encoding), counts),
    )
