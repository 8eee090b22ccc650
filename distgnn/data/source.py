"""From a job's `data` section to the files that it means, without parsing them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from distgnn.data import collection_source
from distgnn.data.collection_source import Found
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.download import fetch
from distgnn.data.encoding import as_trained, check_collection, check_version
from distgnn.data.formats import (
    geom_gcn,
    graph_objects,
    npz,
    ogb_graphs,
    ogb_layout,
    ogb_links,
    ogb_nodes,
    planetoid,
)
from distgnn.data.formats.arrays import relabelled
from distgnn.data.known import DEMO, GENERATED, SUBSETS
from distgnn.data.subset import at_most
from distgnn.data.synthetic import demo
from distgnn.data.tables import graph as tables
from distgnn.errors import DataError, JobError
from distgnn.progress import Progress

_FORMATS = (
    "OGB (raw/edge.csv.gz, raw/num-node-list.csv.gz, ...), Planetoid (ind.NAME.x, "
    f"ind.NAME.graph, ...), Geom-GCN ({geom_gcn.NODES}, {geom_gcn.EDGES}) or TU "
    "(NAME_A.txt, NAME_graph_indicator.txt, ...)"
)
_OTHERS = "A single file may be .npz, DGL's or NAME_v2.pt; for tables, set data.edges instead."
# The keys that shape a parse, by what can use them.
_ANY_KEYS: tuple[str, ...] = ("label_kind", "directed", "degrees")
_OBJECT_KEYS = (*_ANY_KEYS, "label", "features", "weight")
_TABLE_KEYS = (*_OBJECT_KEYS, "split_column", "id", "source", "target", "header", "decimal")

Encoding = Mapping[str, Any]


@dataclass(frozen=True)
class Source:
    name: str
    """Short, for display and folder names."""
    format: str
    """With the files' content, all that the result depends on."""
    files: tuple[Path, ...]
    """Every file whose content affects the result, in a stable order."""
    task: Literal["node", "link", "graph", "edge"]
    """What the data is for."""
    reader: Callable[[], Dataset] = field(repr=False, compare=False)
    directed: bool = False
    degrees: bool = False
    collection: bool = False
    """Whether it holds many graphs."""

    def read(self) -> Dataset:
        """Parse and check the files."""
        return self.reader()


def locate(
    options: DataConfig, downloads: Path, progress: Progress, encoding: Encoding | None = None
) -> Source:
    """Find the data, downloading a known set into `downloads` if it is not there yet.

    With a trained model's `encoding`, the graph is read for that model to predict on.
    """
    keys = _ANY_KEYS
    source: Source | Found | None
    if options.edges:
        source, keys = _tables(options, encoding, progress), _TABLE_KEYS
    elif options.path and (source := _single_file(options)):
        keys = _OBJECT_KEYS if source.format == "dgl" else keys
    else:
        source = _published(options, encoding, downloads, progress)
        if isinstance(source, Source) and (kind := options.label_kind):
            name, read = source.name, source.reader
            source = replace(source, reader=lambda: relabelled(name, read(), kind))
    if isinstance(source, Found):
        reader, keys = partial(source.read, encoding), (*_ANY_KEYS, *source.keys)
        source = Source(
            source.name, source.format, source.files, source.level, reader, collection=True
        )
    return _shaped(source, options, keys, encoding)


def _shaped(
    source: Source, options: DataConfig, keys: tuple[str, ...], encoding: Encoding | None
) -> Source:
    """The source with the options that it uses in its format, and so in the cache's key."""
    given = {
        key: getattr(options, key)
        for key in (
            *_TABLE_KEYS,
            "graph_id",
            "edge_features",
            *(() if options.edges else ("feature_file",)),
        )
        if getattr(options, key) != getattr(DataConfig, key)
    }
    if unused := [key for key in given if key not in keys]:
        raise JobError(
            f"data.{unused[0]} is for tables, and has no meaning for {source.name}. Leave it out, "
            "or set data.edges."
        )
    source = replace(source, directed=options.directed, degrees=options.degrees)
    if most := options.max_graphs:
        if not source.collection:
            raise JobError(f"data.max_graphs is set, but {source.name} is one graph. Leave it out.")
        given["max_graphs"], whole = most, source.reader
        source = replace(source, reader=lambda: at_most(whole(), most))
    if encoding is not None:
        check_version(encoding)
        check_collection(source.name, source.collection, encoding)
        given["encoding"], name, read = dict(encoding), source.name, source.reader
        source = replace(
            source,
            reader=lambda: as_trained(name, read(), encoding),
            directed=encoding["directed"],
            degrees=encoding["degrees"],
        )
    suffix = f" {json.dumps(given, sort_keys=True)}" if given else ""
    return replace(source, format=source.format + suffix)


def _tables(options: DataConfig, encoding: Encoding | None, progress: Progress) -> Source | Found:
    stem = Path(options.edges or "").name.partition(".")[0]
    name = stem.removesuffix("edges").rstrip("_- ") or "tables"
    if options.graph_id:
        return collection_source.in_tables(name, options, progress)
    files = tables.TableFiles.of(options)
    # A split by fractions leaves the split column unread, so the two parses differ.
    by_column = bool(options.split_column) and not isinstance(options.split, tuple)
    layout = f"tables-{tables.VERSION}-{len(files.edges)}-{len(files.nodes)}-{by_column}"
    reader = partial(tables.read, files, options, encoding, progress)
    return Source(name, layout, (*files.edges, *files.nodes, *files.features), "node", reader)


def _single_file(options: DataConfig) -> Source | Found | None:
    try:
        path = Path(options.path or "").expanduser().absolute()
        if not path.is_file():
            return None
        with path.open("rb") as file:
            is_dgl = file.read(8) == graph_objects.DGL_MAGIC
    except (OSError, RuntimeError, ValueError) as error:
        raise DataError(f"data.path: cannot read {options.path} ({error}).") from error
    if is_dgl:
        reader = partial(graph_objects.read_dgl, path, options)
        return Source(path.stem, "dgl", (path,), "node", reader)
    if path.suffix.lower() == ".npz":
        return Source(path.stem, "npz", (path,), "node", partial(npz.read, path, options))
    return collection_source.in_torch_file(path, options) if path.suffix == ".pt" else None


def _published(
    options: DataConfig, encoding: Encoding | None, downloads: Path, progress: Progress
) -> Source | Found:
    if options.path:
        return _detect(options.path, options, encoding)
    assert options.name is not None
    if options.name == DEMO:
        return Source(DEMO, f"generated-{demo.VERSION}", (), "node", demo.read)
    if options.name in GENERATED:
        return collection_source.generator(options.name, options)
    found = _detect(str(fetch(options.name, downloads, progress)), options, encoding)
    if isinstance(found, Found) and options.name in SUBSETS:
        found = collection_source.limited(found, SUBSETS[options.name])
    return replace(found, name=options.name)


def _detect(given: str, options: DataConfig, encoding: Encoding | None) -> Source | Found:
    try:
        path = Path(given).expanduser().absolute()
        if not path.exists():
            raise DataError(f"data.path: {path} does not exist. Set it to the set's folder.")
        if not path.is_dir():
            raise DataError(
                f"data.path: {path} is a file. Set it to a folder, unpacked, in one of these "
                f"formats: {_FORMATS}. {_OTHERS}"
            )
        # A linked raw/ belongs with the split/ beside the link, so links are not followed.
        if path.name == "..":
            path = path.resolve()
        for folder in (path / "raw", path):
            if folder.is_dir() and (source := _recognise(folder, options, encoding)):
                return source
        inside = [raw.parent.name for raw in sorted(path.glob("*/raw"))]
    except (OSError, RuntimeError, ValueError) as error:
        raise DataError(
            f"data.path: cannot look into {given} ({error}). Check the path."
        ) from error
    hint = f" Did you mean {path / inside[0]}?" if inside else ""
    raise DataError(
        f"data.path: {path} holds no data set that can be recognised.{hint} Set it to a folder "
        f"in one of these formats: {_FORMATS}. {_OTHERS}"
    )


def _recognise(
    folder: Path, options: DataConfig, encoding: Encoding | None
) -> Source | Found | None:
    name = (folder.parent if folder.name == "raw" else folder).name
    if sets := planetoid.sets_in(folder):
        return _planetoid(folder, sets, options.name)
    if geom_gcn.holds_set(folder):
        return Source(
            name, "geom-gcn", geom_gcn.files(folder), "node", partial(geom_gcn.read, folder)
        )
    if folder.name == "raw" and ogb_layout.holds_tables(folder):
        return _ogb(folder, name, options, encoding)
    return collection_source.in_folder(folder, options)


def _planetoid(folder: Path, sets: list[str], wanted: str | None) -> Source:
    name = sets[0] if len(sets) == 1 else wanted
    if name is None or name not in sets:
        raise DataError(
            f"data.path: {folder} holds several Planetoid sets. Set data.name to one of "
            f"{', '.join(sets)} as well."
        )
    files = planetoid.files(folder, name)
    return Source(name, "planetoid", files, "node", partial(planetoid.read, folder, name))


def _ogb(raw: Path, name: str, options: DataConfig, encoding: Encoding | None) -> Source | Found:
    # OGB's own loader stores ogbn-arxiv in a folder called ogbn_arxiv.
    if name.startswith(("ogbn_", "ogbl_", "ogbg_")):
        name = name.replace("_", "-", 1)
    if split := ogb_links.find_split(raw):
        # The split folder's name decides the metrics, and no file's content shows it.
        files, reader = ogb_links.files(raw, split), partial(ogb_links.read, raw, split)
        return Source(name, f"ogb-link-{split.name}", files, "link", reader)
    # Without labels, one graph looks like a collection of one, and only the model tells which.
    as_one_of_many = (
        "level" in (encoding or ()) and not ogb_layout.table(raw, "node-label").exists()
    )
    if as_one_of_many or ogb_graphs.holds_collection(raw):
        return collection_source.in_ogb_folder(raw, name, options)
    labelled = encoding is None
    files, reader = ogb_nodes.files(raw, labelled), partial(ogb_nodes.read, raw, labelled)
    return Source(name, "ogb", files, "node", reader)
