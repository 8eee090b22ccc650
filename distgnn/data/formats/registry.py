"""The formats that `data.path` may be in."""

from pathlib import Path

from distgnn.data.formats import (
    benchmarking_gnns,
    geom_gcn,
    graph_file,
    graph_objects,
    npz,
    ogb,
    planetoid,
    tu,
)
from distgnn.data.formats.base import Format, Request, Source
from distgnn.errors import DataError

# The first to recognise a path reads it.
FORMATS: list[Format] = [
    graph_objects,
    npz,
    graph_file,
    planetoid,
    geom_gcn,
    ogb,
    tu,
    benchmarking_gnns,
]


def recognise(given: str, request: Request) -> Source:
    """Find the format of a file, of a folder, or of that folder's `raw` subfolder."""
    try:
        path = Path(given).expanduser().absolute()
        if not path.exists():
            raise DataError(f"data.path: {path} does not exist. Set it to the set's folder.")
        # A linked raw/ belongs with the split/ beside the link, so links are not followed.
        if path.name == "..":
            path = path.resolve()
        for candidate in filter(Path.exists, (path / "raw", path)):
            for format in FORMATS:
                if source := format.recognise(candidate, request):
                    return source
        inside = sorted(path.glob("*/raw"))
    except (OSError, RuntimeError, ValueError) as error:
        raise DataError(f"data.path: cannot read {given} ({error}). Check the path.") from error
    problem = (
        "holds no data set in a known format" if path.is_dir() else "is a file of unknown format"
    )
    known = "; ".join(format.DESCRIPTION for format in FORMATS)
    hint = f" Did you mean {inside[0].parent}?" if inside else ""
    raise DataError(
        f"data.path: {path} {problem}.{hint} Set it, unpacked, to one of: {known}. "
        "For tables, set data.edges instead."
    )
