"""OGB's layout for link prediction, as in ogbl-ppa, ogbl-collab and ogbl-ddi."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import check_node_ids, damaged, require_files
from distgnn.data.dataset import UNLABELLED, Dataset, LinkSplit
from distgnn.data.formats import ogb_layout
from distgnn.data.formats.ogb_layout import PARTS, table
from distgnn.data.formats.torch_file import load
from distgnn.data.link_split import DEFAULT_METRIC
from distgnn.errors import DataError

# A set's folder may have any name, but OGB gives each set's split folder its own.
_METRICS = {"throughput": ("hits@100",), "time": ("hits@50", "hits@10"), "target": ("hits@20",)}
_PUBLISHED_WITH_FEATURES = ("throughput", "time")
_MOST_UNMENTIONED_NODES = 10_000_000


def find_split(raw: Path) -> Path | None:
    """The split folder of a link set, or None if this is another kind of set."""
    found = [
        folder
        for folder in ogb_layout.split_folders(raw)
        if any((folder / f"{part}.pt").exists() for part in PARTS)
    ]
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found)
        raise DataError(f"{found[0].parent} holds several link splits ({names}). Keep one.")
    return found[0] if found else None


def files(raw: Path, split: Path) -> tuple[Path, ...]:
    # raw/edge is not among them: train.pt lists the same edges.
    paths = [table(raw, "num-node-list"), *(split / f"{part}.pt" for part in PARTS)]
    if table(raw, "node-feat").exists():
        paths.append(table(raw, "node-feat"))
    require_files(paths)
    return (*paths, *ogb_layout.stand_in_files(raw))


def read(raw: Path, split: Path) -> Dataset:
    nodes = ogb_layout.read_count(table(raw, "num-node-list"))
    edges, _, weights = _read_part(split / "train.pt", nodes, negatives=False)
    valid, valid_negatives, valid_weights = _read_part(split / "valid.pt", nodes, negatives=True)
    test, test_negatives, _ = _read_part(split / "test.pt", nodes, negatives=True)

    notes = ogb_layout.stand_in_notes(raw)
    if table(raw, "node-feat").exists():
        features = ogb_layout.read_features(raw, nodes)
    else:
        _check_plausible(table(raw, "num-node-list"), nodes, edges)
        features = np.empty((nodes, 0), np.float32)
        if split.name in _PUBLISHED_WITH_FEATURES:
            notes.append("The set has no raw/node-feat file, so its nodes have no features.")
    metrics = list(_METRICS.get(split.name, (DEFAULT_METRIC,)))
    return Dataset(
        nodes=nodes,
        edges=edges,
        features=features,
        labels=np.full(nodes, UNLABELLED, np.int32),
        classes=[],
        splits=np.empty((0, nodes), np.int8),
        notes=notes,
        weights=weights,
        links=LinkSplit(valid, valid_negatives, test, test_negatives, valid_weights, metrics),
    )


def _check_plausible(path: Path, nodes: int, edges: NDArray[Any]) -> None:
    """Without features nothing confirms the count, and a false one would exhaust memory."""
    if nodes - (last := int(edges.max())) > _MOST_UNMENTIONED_NODES:
        raise DataError(
            f"{path}, row 1: it declares {nodes:,} nodes, but no training edge goes beyond node "
            f"{last}. Correct the count."
        )


def _read_part(
    path: Path, nodes: int, negatives: bool
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
    """One file's edges, negatives (no rows unless asked for) and weights."""
    arrays = _load(path)
    edges = _pairs(path, arrays, "edge", nodes)
    return (
        edges,
        _pairs(path, arrays, "edge_neg", nodes) if negatives else edges[:0],
        _weights(path, arrays["weight"], len(edges)) if "weight" in arrays else None,
    )


def _load(path: Path) -> dict[str, NDArray[Any]]:
    content = load(path)
    try:
        return {key: np.asarray(value) for key, value in content.items()}
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, "it holds no dictionary of arrays") from error


def _pairs(path: Path, arrays: dict[str, NDArray[Any]], key: str, nodes: int) -> NDArray[Any]:
    if key not in arrays:
        raise DataError(
            f"{path} has no array {key!r}. Link sets must be laid out like ogbl-ppa, ogbl-collab "
            "or ogbl-ddi."
        )
    pairs = arrays[key]
    if pairs.size == 0:
        raise DataError(f"{path}: {key!r} is empty. Give it at least one pair.")
    if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,):
        raise DataError(
            f"{path}: {key!r} is {pairs.dtype} of shape {list(pairs.shape)}. Save it as integers "
            "of shape [pairs, 2]."
        )
    check_node_ids(f"{path}, {key!r}", pairs, nodes)
    return np.ascontiguousarray(pairs, np.int32)


def _weights(path: Path, values: NDArray[Any], edges: int) -> NDArray[Any]:
    if values.dtype.kind not in "iuf" or values.shape not in ((edges,), (edges, 1)):
        raise DataError(
            f"{path}: 'weight' is {values.dtype} of shape {list(values.shape)}. Save one number "
            f"for each of the {edges:,} edges."
        )
    with np.errstate(over="ignore"):
        weights = values.reshape(edges).astype(np.float32)
    if not (sound := np.isfinite(weights) & (weights > 0)).all():
        raise DataError(
            f"{path}, 'weight', row {sound.argmin() + 1}: found {weights[sound.argmin()]}. "
            "Give a finite, positive weight."
        )
    return weights
