"""What a run folder keeps for warm starts: the split of its links, and its own origin."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgnn.cache.digests import key_of
from distgnn.config.job import Job
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALID
from distgnn.data.warm.origin import Origin
from distgnn.data.warm.parts import Parts, find_nodes
from distgnn.errors import StorageError
from distgnn.prepare.stages import Prepared
from distgnn.runs.folder import LINKS, MODEL, ORIGIN, PREDICTIONS, RunFolder
from distgnn.runs.saved import SavedRun
from distgnn.runs.tables import as_table
from distgnn.storage.checksum import file_checksum

_FORMAT = 1
# Sorted keys differ by little, so a link takes about three bytes.
_PACKED = {"use_dictionary": False, "column_encoding": {"key": "DELTA_BINARY_PACKED"}}


def origin_of(earlier: SavedRun) -> Origin:
    """Read what a finished run hands on."""
    folder, of_links = earlier.folder, earlier.job.task == "link"
    parts = link_parts(earlier) if of_links else _label_parts(folder)
    if before := own_origin(earlier):
        parts = parts.joined(before.parts)
    with folder.reading(MODEL) as path:
        key = key_of(file_checksum(path), earlier.content)
    return Origin(key, of_links, folder.read_model()[1]["encoding"], parts)


def own_origin(run: SavedRun) -> Origin | None:
    """Read what a run began from, which may have been deleted since."""
    if not run.job.train.init_from:
        return None
    parts, notes = _read(run.folder, ORIGIN)
    return Origin(notes["key"], run.job.task == "link", notes["encoding"], parts)


def stage_parts(folder: RunFolder, job: Job, prepared: Prepared, origin: Origin | None) -> None:
    """Keep a run's origin, and the links that it learned from, which its predictions lack."""
    if origin:
        _stage(folder, ORIGIN, origin.parts, key=origin.key, encoding=origin.encoding)
    if (links := prepared.links) and job.model.trainable:
        nodes = as_table({"id": np.arange(prepared.graph.info["nodes"])}, prepared.graph)
        groups = (links["pairs"], TRAIN), (links["valid"], VALID), (links["test"], TEST)
        _stage(folder, LINKS, Parts.of(nodes, *groups))


def _label_parts(folder: RunFolder) -> Parts:
    table = folder.read_table(PREDICTIONS)
    table = table.filter(table["split"].is_valid())
    codes = np.asarray(pc.index_in(table["split"], pa.array(SPLIT_NAMES[1:]))) + 1
    if "graph" in table.column_names:  # a row for each node or edge, though graphs are split
        rows = pa.table({"id": table["graph"]})
        units = pa.table({"id": table["graph"].unique()})
        places = find_nodes(rows, units)
    else:
        units = table.select([name for name in ("id", "side") if name in table.column_names])
        places = np.arange(len(units))
    return Parts.of(units, (np.column_stack([places, places]), codes))


def link_parts(earlier: SavedRun) -> Parts:
    folder = earlier.folder
    if not earlier.job.model.trainable:
        return Parts.of(pa.table({"id": []}), (np.empty((0, 2), int), UNUSED))
    if LINKS not in folder.identity()["files"]:
        raise StorageError(
            f"The run in {folder.address} is from a version that did not record its training "
            "links, so they cannot be kept out of the test. Train once without train.init_from."
        )
    return _read(folder, LINKS)[0]


def _stage(folder: RunFolder, name: str, parts: Parts, **notes: object) -> None:
    metadata = {"distgnn": json.dumps({"format": _FORMAT, **notes})}
    folder.stage_table(name, parts.as_table().replace_schema_metadata(metadata), **_PACKED)


def _read(folder: RunFolder, name: str) -> tuple[Parts, dict[str, Any]]:
    table = folder.read_table(name)
    notes = json.loads(table.schema.metadata[b"distgnn"])
    if notes["format"] > _FORMAT:
        raise StorageError(f"{folder.address}/{name} is from a newer distgnn. Upgrade to open it.")
    return Parts.from_table(table.replace_schema_metadata()), notes
