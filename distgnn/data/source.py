"""Finds the data that a job's `data` section names, without parsing it."""

import json
from dataclasses import replace
from pathlib import Path

from distgnn.data.classes import resolve_labels
from distgnn.data.collection import at_most, first_of_each_part
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.encoding import as_trained, check_encoding
from distgnn.data.formats.base import Encoding, Request, Source
from distgnn.data.formats.registry import recognise
from distgnn.data.known import DEMO, GENERATED, SUBSETS
from distgnn.data.synthetic import demo, generated
from distgnn.data.tables import collection, graph
from distgnn.data.tables.table import KEYS as TABLE_KEYS
from distgnn.data.warm.origin import Origin, as_continued
from distgnn.errors import JobError
from distgnn.progress import Progress

# These apply to every source, whether or not its reader uses them.
_LABEL_KEYS = ("label_kind", "unlabelled", "positive", "leak_check")
_COMMON_KEYS = (*_LABEL_KEYS, "directed", "degrees", "scaling", "day_first")


def locate(
    config: DataConfig,
    downloads: Path,
    progress: Progress,
    encoding: Encoding | None = None,
    origin: Origin | None = None,
) -> Source:
    """Find the data. A known set must already be in `downloads`.

    With a trained model's `encoding`, the graph is read for that model to predict on or, if it is
    that of `origin`, to be trained on.
    """
    training = encoding is None or origin is not None
    # A new graph's labels are dropped, so none of them is unclear.
    reading = config if training else replace(config, unlabelled=())
    source = _find(Request(reading, progress, encoding, origin is not None), downloads)
    keys = (*_COMMON_KEYS, *TABLE_KEYS, "bipartite", *(() if config.edges else ("feature_file",)))
    given = {key: getattr(config, key) for key in keys}
    given = {key: value for key, value in given.items() if value != getattr(DataConfig, key)}
    if unused := [key for key in given if key not in (*_COMMON_KEYS, *source.keys)]:
        raise JobError(
            f"data.{unused[0]} is for tables, and has no meaning for {source.name}. Leave it out, "
            "or set data.edges."
        )
    if config.time:
        given["split"] = config.split
    if config.max_graphs:
        if not source.collection:
            raise JobError(f"data.max_graphs is set, but {source.name} is one graph. Leave it out.")
        given["max_graphs"] = config.max_graphs
    if encoding is not None:
        check_encoding(source.name, source.collection, encoding)
        given["encoding"] = dict(encoding)
    if origin:  # links are split as they are read
        given["origin"] = [origin.key, *([config.split, config.split_seed] * origin.of_links)]

    def read() -> Dataset:
        data = source.read()
        if training:
            data = resolve_labels(source, data, config)
        if config.max_graphs:
            data = at_most(data, config.max_graphs)
        if origin:
            return as_continued(source.name, data, origin, config)
        return data if encoding is None else as_trained(source.name, data, encoding)

    return replace(
        source,
        format=f"{source.format} {json.dumps(given, sort_keys=True)}" if given else source.format,
        reader=read,
        directed=encoding["directed"] if encoding else config.directed,
        degrees=encoding["degrees"] if encoding else config.degrees,
        version=config.version,
    )


def _find(request: Request, downloads: Path) -> Source:
    config, name = request.config, request.config.name or ""
    if config.edges:
        return collection.source(request) if config.graph_id else graph.source(request)
    if config.path:
        return recognise(config.path, request)
    if name == DEMO:
        return Source(DEMO, f"generated-{demo.VERSION}", (), "node", demo.read)
    if name in GENERATED:
        return generated.source(name, request)
    whole = replace(recognise(str(downloads / name), request), name=name)
    if not (whole.collection and name in SUBSETS):
        return whole
    return replace(
        whole,
        format=f"{whole.format}-{SUBSETS[name]}",
        reader=lambda: first_of_each_part(whole.read(), SUBSETS[name]),
    )
