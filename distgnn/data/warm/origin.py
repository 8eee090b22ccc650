"""Data for a warm start: it takes the earlier run's classes, and tests on nothing that it saw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNLABELLED, UNUSED, VALID, Dataset
from distgnn.data.encoding import check_features
from distgnn.data.link_split import DEFAULT_FRACTIONS
from distgnn.data.sides import SIDE_NAMES, TARGET
from distgnn.data.tables.rows import listed
from distgnn.data.warm.parts import Parts
from distgnn.errors import DataError

_COLD = "train from the start, without train.init_from."


@dataclass(frozen=True)
class Origin:
    """What the run that `train.init_from` names, and those before it, hand on."""

    key: str
    """It identifies that run's weights and data."""
    of_links: bool
    encoding: dict[str, Any]
    parts: Parts


def as_continued(name: str, data: Dataset, origin: Origin, config: DataConfig) -> Dataset:
    """`data` has been read with the origin's encoding."""
    check_features(name, data, origin.encoding)
    data = replace(data, notes=[*data.notes, "The features are those of the earlier run."])
    if origin.of_links:
        return _with_edge_parts(data, origin.parts, config)
    data = _with_classes(name, data, origin.encoding, config)
    units = _units(data)
    earlier = origin.parts.find(units, np.arange(len(units)).repeat(2).reshape(-1, 2))
    data.notes.append(_kept_out(earlier, "graphs" if data.collection else "nodes"))
    return replace(data, earlier_parts=earlier)


def keeping(codes: NDArray[Any], earlier: NDArray[Any], kept: NDArray[Any] | None) -> NDArray[Any]:
    """Return a split in which no row that has been trained on validates or tests.

    In a random split, the `kept` rows all stay in their earlier parts, so that each keeps its size.
    """
    stays = (earlier == TRAIN) & (codes != UNUSED) if kept is None else kept & (earlier != UNUSED)
    codes = np.where(stays, earlier, codes).astype(np.int8)
    for code in (VALID, TEST):
        if code not in codes:
            raise DataError(
                f"The earlier run has trained on all that is now in the {SPLIT_NAMES[code]} part, "
                f"so its score would be false. Put new rows there, or {_COLD}"
            )
    return codes


def _units(data: Dataset) -> pa.Table:
    """Name what is split, as a table of predictions does."""
    graphs = data.collection
    ids, count = (graphs.ids, graphs.graphs) if graphs else (data.ids, data.nodes)
    table = pa.table({"id": np.arange(count) if ids is None else ids})
    if data.sides is None:
        return table
    return table.append_column("side", pa.array(SIDE_NAMES).take((data.sides == TARGET) * 1))


def _kept_out(earlier: NDArray[Any], what: str) -> str:
    count = np.count_nonzero(earlier == TRAIN)
    return f"{count:,} {what} have been trained on, and so neither validate nor test."


def _with_edge_parts(data: Dataset, parts: Parts, config: DataConfig) -> Dataset:
    by_fractions = isinstance(config.split, tuple) and not config.time
    if not len(parts.keys) or (data.links and not by_fractions):  # or a benchmark's fixed split
        return data
    earlier = parts.find(_units(data), data.edges)
    if data.edge_parts is not None and not by_fractions:
        codes = keeping(data.edge_parts, earlier, None)
    else:
        low, high = np.sort(data.edges, axis=1).astype(np.int64).T
        distinct, pair = np.unique(low << 32 | high, return_inverse=True)
        cuts = np.cumsum(config.split if isinstance(config.split, tuple) else DEFAULT_FRACTIONS)
        drawn = np.random.default_rng(config.split_seed).random(len(distinct))
        fresh = np.array([TRAIN, VALID, TEST, UNUSED])[np.searchsorted(cuts, drawn)]
        codes = keeping(np.where(low == high, UNUSED, fresh[pair]), earlier, low != high)
    data.notes.append(_kept_out(earlier, "edges"))
    return replace(data, edge_parts=codes, earlier_parts=earlier)


def _with_classes(
    name: str, data: Dataset, encoding: dict[str, Any], config: DataConfig
) -> Dataset:
    """Number the classes as the model's outputs are."""
    kind, classes = encoding["label_kind"], encoding["classes"]
    kinds = {kind, data.label_kind}
    if not data.classes or (len(kinds) > 1 and kinds != {"binary", "multiclass"}):
        found = f"a {data.label_kind} one" if data.classes else "none"
        raise DataError(
            f"The earlier run predicts a {kind} label, and {name} has {found}. Check data.label "
            f"and data.label_kind, or {_COLD}"
        )
    if data.collection and data.collection.level != encoding["level"]:
        raise DataError(
            f"The earlier run predicts {encoding['level']}s, and {name} labels "
            f"{data.collection.level}s. Check data.label, or {_COLD}"
        )
    if kind == "regression":
        return data
    numbers = {str(value): number for number, value in enumerate(classes)}
    if unknown := [value for value in data.classes if str(value) not in numbers]:
        raise DataError(
            f"{name} has the label {listed(unknown)}, for which the earlier model has no output. "
            f"List it in data.unlabelled, or {_COLD}"
        )
    places = [numbers[str(value)] for value in data.classes]
    if data.label_values is not None:
        values = np.zeros((len(data.labels), len(classes)), data.label_values.dtype)
        values[data.labels == UNLABELLED], values[:, places] = np.nan, data.label_values
        return replace(data, classes=classes, label_values=values)
    if data.label_kind == "binary" and (kind, places) != ("binary", [0, 1]):
        if config.positive is not None:
            raise DataError(f"data.positive is not the earlier run's. Leave it out, or {_COLD}")
        data.notes[:] = [note for note in data.notes if not note.startswith("The positive class")]
    labels = np.array([*places, UNLABELLED], np.int32)[data.labels]
    return replace(data, label_kind=kind, classes=classes, labels=labels)
