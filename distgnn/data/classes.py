"""The last step of reading any format: which labels count, and which class is the positive."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.collection import is_labelled
from distgnn.data.config import DataConfig
from distgnn.data.dataset import UNLABELLED, UNUSED, Dataset
from distgnn.data.formats.arrays import relabelled
from distgnn.data.formats.base import Source
from distgnn.data.label_values import FLAGS, find_unlabelled, matching, require_found
from distgnn.data.leaks import refuse_copied_features
from distgnn.data.tables.rows import listed, quoted
from distgnn.errors import DataError, JobError


def resolve_labels(source: Source, data: Dataset, config: DataConfig) -> Dataset:
    """Apply the keys about labels that the source's reader has left, and look for leaks."""
    if not data.classes:
        if config.positive is not None or config.unlabelled is not None:
            key = "unlabelled" if config.positive is None else "positive"
            raise JobError(f"data.{key} is set, but {source.name} has no labels. Set data.label.")
        return data
    data = replace(data, notes=list(data.notes))
    if config.label_kind and "label_kind" not in source.keys:
        data = _split_only_labelled(relabelled(source.name, data, config))
    elif "unlabelled" not in source.keys:
        data = _without_unlabelled(source.name, data, config)
    refuse_copied_features(source.name, data, config)
    return _with_positive(source.name, data, config)


def _without_unlabelled(name: str, data: Dataset, config: DataConfig) -> Dataset:
    if data.label_values is not None:
        if config.unlabelled is None:
            return data
        values, counts = np.unique(data.label_values, return_counts=True)
        found = find_unlabelled(name, pa.array(values), counts, config, data.notes)
        kept = np.where(np.isin(data.label_values, values[found]), np.nan, data.label_values)
        labels = np.where(np.isnan(kept).all(1), UNLABELLED, data.labels)
        data = replace(data, labels=labels, label_values=kept)
    else:
        # The reader has decided that these are classes, however many there are.
        as_classes = replace(config, label_kind=data.label_kind)
        found = find_unlabelled(name, pa.array(data.classes), _sizes(data), as_classes, data.notes)
        if found.any():
            data = _with_classes(data, np.flatnonzero(~found))
            if len(data.classes) < 2:
                raise DataError(f"{name} has fewer than two classes left. Check data.unlabelled.")
            if len(data.classes) == 2:
                data = replace(data, label_kind=config.label_kind or "binary")
    require_found(name, config, bool(found.any()))
    return _split_only_labelled(data) if found.any() else data


def _split_only_labelled(data: Dataset) -> Dataset:
    known = data.labels != UNLABELLED
    if data.collection:
        known = is_labelled(data.collection, data.edges, data.labels)
    return replace(data, splits=np.where(known, data.splits, UNUSED).astype(np.int8))


def _with_positive(name: str, data: Dataset, config: DataConfig) -> Dataset:
    """Put the positive class of a binary label last, where scores and metrics look for it."""
    classes, given = data.classes, config.positive
    if given is None:
        if data.label_kind != "binary":
            return data
        positive = 1 if config.version == 1 else _usual_positive(classes, _sizes(data))
    else:
        if data.label_values is not None or len(classes) != 2 or config.label_kind == "multiclass":
            raise JobError(
                f"data.positive is for a binary label, and that of {name} is {data.label_kind}: "
                f"{listed(classes)}. Leave it out, or name values in data.unlabelled."
            )
        named = np.array([value == given for value in classes])
        named = named if named.any() else matching(pa.array(classes), [given])
        if named.sum() != 1:
            raise JobError(
                f"data.positive is {quoted(given)}, but must be one of the classes of {name}: "
                f"{listed(classes)}."
            )
        positive = int(named.argmax())
    data = _with_classes(data, np.array([1 - positive, positive]))
    sizes = _sizes(data)
    data.notes.append(
        f"The positive class is {quoted(data.classes[1])}, with {sizes[1]:,} of {sizes.sum():,} "
        "labels." + " data.positive can name the other." * (given is None)
    )
    return replace(data, label_kind="binary")


def _usual_positive(classes: list[Any], sizes: NDArray[Any]) -> int:
    """Choose true, yes or 1, and else the rarer class."""
    words = [str(value).casefold() for value in classes]
    # A letter alone, such as the T of a nucleotide, is a flag only beside its opposite.
    flags = set(words) <= set(FLAGS)
    for index in (1, 0):
        word = words[index]
        if word == "positive" or (FLAGS.get(word) and (flags or word not in ("t", "y"))):
            return index
    return int(sizes[1] <= sizes[0])


def _sizes(data: Dataset) -> NDArray[Any]:
    return np.bincount(data.labels[data.labels != UNLABELLED], minlength=len(data.classes))


def _with_classes(data: Dataset, kept: NDArray[Any]) -> Dataset:
    """Keep these classes, in this order. Rows of the others become unlabelled."""
    codes = np.full(len(data.classes) + 1, UNLABELLED, np.int32)
    codes[kept] = np.arange(len(kept))
    return replace(data, labels=codes[data.labels], classes=[data.classes[code] for code in kept])
