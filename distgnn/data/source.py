"""From a job's `data` section to the files that it means, without parsing them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from distgnn.data import demo, geom_gcn, ogb_layout, ogb_links, ogb_nodes, planetoid
from distgnn.data.dataset import Dataset
from distgnn.data.download import fetch
from distgnn.data.known import DEMO
from distgnn.data.options import DataOptions
from distgnn.errors import DataError
from distgnn.progress import Progress

_FORMATS = (
    "OGB (raw/edge.csv.gz, raw/num-node-list.csv.gz, ...), Planetoid (ind.NAME.x, "
    f"ind.NAME.graph, ...) or Geom-GCN ({geom_gcn.NODES}, {geom_gcn.EDGES})"
)


@dataclass(frozen=True)
class Source:
    name: str
    """Short, for display and folder names."""
    format: str
    files: tuple[Path, ...]
    """Every file whose content affects the result, in a stable order."""
    task: Literal["node", "link"]
    """What the data is for."""
    reader: Callable[[], Dataset] = field(repr=False, compare=False)

    def read(self) -> Dataset:
        """Parse and check the files."""
        return self.reader()


def locate(options: DataOptions, downloads: Path, progress: Progress) -> Source:
    """Find the data, downloading a known set into `downloads` if it is not there yet."""
    if options.path:
        return _detect(options.path, options.name)
    assert options.name is not None
    if options.name == DEMO:
        return Source(DEMO, f"generated-{demo.VERSION}", (), "node", demo.read)
    folder = fetch(options.name, downloads, progress)
    return replace(_detect(str(folder), options.name), name=options.name)


def _detect(given: str, wanted: str | None) -> Source:
    try:
        path = Path(given).expanduser().absolute()
        if not path.exists():
            raise DataError(f"data.path: {path} does not exist. Set it to the set's folder.")
        if not path.is_dir():
            raise DataError(
                f"data.path: {path} is a file. Set it to a folder, unpacked, in one of these "
                f"formats: {_FORMATS}."
            )
        # A linked raw/ belongs with the split/ beside the link, so links are not followed.
        if path.name == "..":
            path = path.resolve()
        for folder in (path / "raw", path):
            if folder.is_dir() and (source := _recognise(folder, wanted)):
                return source
        inside = [raw.parent.name for raw in sorted(path.glob("*/raw"))]
    except (OSError, RuntimeError, ValueError) as error:
        raise DataError(
            f"data.path: cannot look into {given} ({error}). Check the path."
        ) from error
    hint = f" Did you mean {path / inside[0]}?" if inside else ""
    raise DataError(
        f"data.path: {path} holds no data set that can be recognised.{hint} Set it to a folder "
        f"in one of these formats: {_FORMATS}."
    )


def _recognise(folder: Path, wanted: str | None) -> Source | None:
    name = (folder.parent if folder.name == "raw" else folder).name
    if sets := planetoid.sets_in(folder):
        return _planetoid(folder, sets, wanted)
    if geom_gcn.holds_set(folder):
        return Source(
            name, "geom-gcn", geom_gcn.files(folder), "node", partial(geom_gcn.read, folder)
        )
    if folder.name == "raw" and ogb_layout.holds_tables(folder):
        return _ogb(folder, name)
    return None


def _planetoid(folder: Path, sets: list[str], wanted: str | None) -> Source:
    name = sets[0] if len(sets) == 1 else wanted
    if name is None or name not in sets:
        raise DataError(
            f"data.path: {folder} holds several Planetoid sets. Set data.name to one of "
            f"{', '.join(sets)} as well."
        )
    files = planetoid.files(folder, name)
    return Source(name, "planetoid", files, "node", partial(planetoid.read, folder, name))


def _ogb(raw: Path, name: str) -> Source:
    # OGB's own loader stores ogbn-arxiv in a folder called ogbn_arxiv.
    if name.startswith(("ogbn_", "ogbl_")):
        name = name.replace("_", "-", 1)
    if split := ogb_links.find_split(raw):
        # The split folder's name decides the metrics, and no file's content shows it.
        files, reader = ogb_links.files(raw, split), partial(ogb_links.read, raw, split)
        return Source(name, f"ogb-link-{split.name}", files, "link", reader)
    return Source(name, "ogb", ogb_nodes.files(raw), "node", partial(ogb_nodes.read, raw))
