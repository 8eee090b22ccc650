"""The interface that every file format implements."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.progress import Progress

Encoding = Mapping[str, Any]
Checksums = tuple[tuple[Path, str], ...]


@dataclass(frozen=True)
class Request:
    """How the data is to be read."""

    config: DataConfig
    progress: Progress
    encoding: Encoding | None = None
    """A trained model's feature encoding, when the data is read for that model."""
    continued: bool = False
    """Whether that model is to be trained on."""

    @property
    def training(self) -> bool:
        """Whether labels and splits are needed."""
        return self.encoding is None or self.continued


@dataclass(frozen=True)
class Source:
    """A data set that has been found, but not parsed."""

    name: str
    """A short name, for messages and run folders."""
    format: str
    """Part of the cache key: all that the result depends on, apart from the files' content."""
    files: tuple[Path, ...]
    """Every file whose content affects the result, in a stable order."""
    task: Literal["node", "link", "graph", "edge"]
    """The task that the data is for, as far as the file names show."""
    reader: Callable[[], Dataset] = field(repr=False, compare=False)
    collection: bool = False
    """Whether it holds many graphs."""
    keys: tuple[str, ...] = ()
    """The keys of `data` that the reader uses. They join the cache key; others are refused."""
    directed: bool = False
    degrees: bool = False
    version: int = 2
    """`data.version`. It is in the key of the graph stage, but not in that of the content."""
    checksums: Checksums = ()
    """Those of `files` when the cache key was made."""

    def read(self) -> Dataset:
        """Parse and check the files."""
        return self.reader()


class Format(Protocol):
    """A module that is listed in `registry.FORMATS`."""

    DESCRIPTION: str
    """Its name and typical files, for the message that lists the formats."""

    def recognise(self, path: Path, request: Request) -> Source | None:
        """Return a source if this file or folder is in the format. Do not parse it yet."""


def set_name(folder: Path) -> str:
    """The name of the set in `folder`. OGB and PyG keep a set's files in NAME/raw."""
    return (folder.parent if folder.name == "raw" else folder).name
