"""Recognising collections of small graphs, without parsing them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from distgnn.data import tu
from distgnn.data.dataset import Dataset, Level
from distgnn.data.graph_list import GraphList, to_dataset
from distgnn.data.options import DataOptions


@dataclass(frozen=True)
class Found:
    name: str
    format: str
    files: tuple[Path, ...]
    graphs: Callable[[], GraphList]
    level: Level = "graph"
    keys: tuple[str, ...] = ()
    """The job keys that only this format has a use for."""

    def read(self, encoding: Mapping[str, Any] | None) -> Dataset:
        return to_dataset(self.name, self.graphs(), encoding)


def in_folder(folder: Path, options: DataOptions) -> Found | None:
    if found := tu.find(folder):
        name, parts = found
        files = tuple(path for part in parts for path in part.all())
        # The name selects the vocabulary, and no file's content shows what the file is.
        layout = f"tu-{name}-{[part.optional for part in parts]}"
        reader = partial(tu.read, name, parts, options.feature_columns)
        return Found(name, layout, files, reader, keys=("features",))
    return None
