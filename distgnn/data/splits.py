"""Which nodes or graphs a run trains, validates and tests on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.data.config import DataConfig
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNLABELLED, UNUSED, VALID
from distgnn.errors import DataError, JobError

DEFAULT_FRACTIONS = (0.6, 0.2, 0.2)
_VALID_IN_FOLDS, _VALID_EVERY, _BANDS = 10, 5, 10


def choose_split(
    labels: NDArray[Any],
    splits: NDArray[Any],
    choice: int | tuple[float, float, float] | None,
    run: int,
    seed: int,
    unit: str = "node",
) -> NDArray[Any]:
    """int8 split codes. `choice` is `data.split`; by default, runs cycle through `splits`."""
    if choice is None:
        choice = run % len(splits) if len(splits) else DEFAULT_FRACTIONS
    if not isinstance(choice, int):
        return stratified_split(labels, choice, seed, unit)
    if not 0 <= choice < len(splits):
        has = {0: "has no split of its own", 1: "has only split 0"}.get(
            len(splits), f"has splits 0 to {len(splits) - 1}"
        )
        raise JobError(
            f"data.split: there is no split {choice}; the set {has}. Leave data.split out, or "
            f"give fractions such as {list(DEFAULT_FRACTIONS)}."
        )
    codes = np.array(splits[choice], np.int8)
    if part := _empty_part(codes):
        raise DataError(
            f"The set's split {choice} has no {part} {unit}. Set data.split to another."
        )
    return codes


def stratified_split(
    labels: NDArray[Any], fractions: tuple[float, float, float], seed: int, unit: str = "node"
) -> NDArray[Any]:
    """Split the labelled nodes at random, with each class in proportion in each part."""
    nodes = np.random.default_rng(seed).permutation(np.flatnonzero(labels != UNLABELLED))
    classes = labels[nodes]
    sizes = np.bincount(classes)
    rank = np.empty(len(nodes))
    rank[np.argsort(classes, kind="stable")] = np.arange(len(nodes))
    rank -= (np.cumsum(sizes) - sizes)[classes]
    # Spreading each class evenly along one line, then cutting the line, keeps the totals exact
    # however small the classes are. Each class starts at 0, so training sees them all first.
    line = nodes[np.argsort(rank / sizes[classes], kind="stable")]
    cuts = np.rint(np.cumsum(fractions) * len(nodes)).astype(np.int64)

    codes = np.full(len(labels), UNUSED, np.int8)
    for code, members in zip((TRAIN, VALID, TEST), np.split(line, cuts)[:3], strict=True):
        codes[members] = code
    if part := _empty_part(codes):
        raise JobError(
            f"data.split: {list(fractions)} of {len(nodes):,} labelled {unit}s leaves the {part} "
            f"part empty. Raise its fraction, or label more {unit}s."
        )
    return codes


def fold_split(labels: NDArray[Any], folds: int, run: int, seed: int, unit: str) -> NDArray[Any]:
    """Test on fold `run` mod `folds`, and validate on a tenth of the rest, class by class.

    Each `folds` runs share a shuffle, and so test every labelled row exactly once.
    """
    repeat, fold = divmod(run, folds)
    labelled = np.flatnonzero(labels != UNLABELLED)
    if len(labelled) < max(folds, 4):
        raise JobError(
            f"data.folds is {folds}, but there are only {len(labelled):,} labelled {unit}s. Use "
            f"fewer folds, or label more {unit}s."
        )
    codes = np.where(labels == UNLABELLED, UNUSED, TRAIN).astype(np.int8)
    codes[_by_class(labelled, labels, [seed, repeat, 0])[fold::folds]] = TEST
    return hold_out_validation(codes, labels, _VALID_IN_FOLDS, (seed, repeat, 1 + fold))


def hold_out_validation(
    codes: NDArray[Any],
    labels: NDArray[Any] | None,
    every: int = _VALID_EVERY,
    seed: Sequence[int] = (0,),
) -> NDArray[Any]:
    """Move one in `every` training rows to validation, class by class, in place."""
    rest = _by_class(pieces.places_of(codes, TRAIN), labels, seed)
    count = max(1, round(len(rest) / every))
    for some in pieces.spans(count):
        codes[rest[(2 * np.arange(some.start, some.stop) + 1) * len(rest) // (2 * count)]] = VALID
    return codes


def count_parts(codes: NDArray[Any]) -> NDArray[Any]:
    """How often each split code occurs."""
    counts = [np.bincount(codes[some], minlength=TEST + 1) for some in pieces.spans(len(codes))]
    return np.asarray(np.sum(counts, 0))


def time_split(
    place: str,
    times: NDArray[Any],
    labels: NDArray[Any],
    config: DataConfig,
    written: Callable[[float], str],
    notes: list[str],
    what: str = "labels",
) -> NDArray[Any]:
    """Train on the earliest labels, and validate and test on those that follow.

    Rows of one time stay together, so the parts come as close to `data.split` as they can.
    `written` shows a time as the user wrote it.
    """
    fractions = config.split if isinstance(config.split, tuple) else DEFAULT_FRACTIONS
    spans = list(pieces.spans(len(times)))  # there may be a row for each edge
    used = pieces.joined((labels[some] != UNLABELLED) & ~np.isnan(times[some]) for some in spans)
    ordered = pieces.selected(times, used, True)
    ordered.sort()
    distinct = pieces.distinct(pieces.row_blocks(ordered))
    if len(distinct) < len(fractions):
        raise DataError(
            f"{place}: the {what} have {len(distinct)} different time(s), but training, validation "
            "and testing need one each. Set data.time to another column, or leave it out."
        )
    blocks = (distinct[some] for some in pieces.spans(len(distinct)))
    up_to = pieces.joined(np.searchsorted(ordered, block, "right") for block in blocks)
    ends: list[int] = []
    for later, wanted in zip((2, 1, 0), np.cumsum(fractions) * len(ordered), strict=True):
        below = max(0, int(np.searchsorted(up_to, math.ceil(wanted))) - 1)
        nearest = below + np.abs(up_to[below : below + 2] - wanted).argmin()
        ends.append(np.clip(nearest, ends[-1] + 1 if ends else 0, len(distinct) - 1 - later))
    order, lasts = np.array([TRAIN, VALID, TEST, UNUSED], np.int8), distinct[ends]
    steps = (np.where(used[some], np.searchsorted(lasts, times[some]), -1) for some in spans)
    codes = pieces.joined(map(order.take, steps))
    parts = (
        f"{count:,} {SPLIT_NAMES[code]} up to {written(last)}"
        for code, count, last in zip(order[:3], count_parts(codes)[order[:3]], lasts, strict=True)
    )
    notes.append(f"Split by time: {', '.join(parts)}.")
    labelled = sum(np.count_nonzero(labels[some] != UNLABELLED) for some in spans)
    if undated := labelled - len(ordered):
        notes.append(f"{undated:,} labelled rows have no time, and are only predicted.")
    return codes


def _by_class(rows: NDArray[Any], labels: NDArray[Any] | None, seed: Sequence[int]) -> NDArray[Any]:
    """Shuffle in place, then group by class, so that evenly spaced rows are a stratified sample."""
    np.random.default_rng(seed).shuffle(rows)
    return rows if labels is None else rows[np.argsort(labels[rows], kind="stable")]


def quantile_bands(values: NDArray[Any]) -> NDArray[Any]:
    """Bin a regression target into deciles, to stratify by. NaN is unlabelled."""
    known = ~np.isnan(values)
    cuts = np.quantile(values[known], np.arange(1, _BANDS) / _BANDS) if known.any() else []
    return np.where(known, np.searchsorted(cuts, values), UNLABELLED)


def _empty_part(codes: NDArray[Any]) -> str | None:
    empty = (SPLIT_NAMES[code] for code in (TRAIN, VALID, TEST) if not (codes == code).any())
    return next(empty, None)
