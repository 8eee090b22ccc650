"""A file that holds a whole graph, which is read as its tables of edges and of nodes."""

from dataclasses import replace
from pathlib import Path

from distgnn.data.formats.base import Request, Source
from distgnn.data.tables import graph

DESCRIPTION = "GraphML (.graphml), GML (.gml) or Matrix Market (.mtx)"


def recognise(path: Path, request: Request) -> Source | None:
    if not (path.is_file() and {".graphml", ".gml", ".mtx"} & set(map(str.lower, path.suffixes))):
        return None
    config = replace(request.config, edges=str(path), path=None)
    return graph.source(replace(request, config=config))
