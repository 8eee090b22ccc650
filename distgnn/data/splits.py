"""Which nodes or graphs a run trains, validates and tests on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    codes: NDArray[Any], labels: NDArray[Any], every: int = _VALID_EVERY, seed: Sequence[int] = (0,)
) -> NDArray[Any]:
    """Move one in `every` training rows to validation, class by class, in place."""
    rest = _by_class(np.flatnonzero(codes == TRAIN), labels, seed)
    count = max(1, round(len(rest) / every))
    codes[rest[(2 * np.arange(count) + 1) * len(rest) // (2 * count)]] = VALID
    return codes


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
    rows = np.flatnonzero((labels != UNLABELLED) & ~np.isnan(times))
    distinct, step, sizes = np.unique(times[rows], return_inverse=True, return_counts=True)
    if len(distinct) < len(fractions):
        raise DataError(
            f"{place}: the {what} have {len(distinct)} different time(s), but training, validation "
            "and testing need one each. Set data.time to another column, or leave it out."
        )
    ends: list[int] = []
    for later, share in zip((2, 1, 0), np.cumsum(fractions), strict=True):
        nearest = np.abs(np.cumsum(sizes) - share * len(rows)).argmin()
        ends.append(np.clip(nearest, ends[-1] + 1 if ends else 0, len(distinct) - 1 - later))
    codes = np.full(len(labels), UNUSED, np.int8)
    codes[rows] = np.array([TRAIN, VALID, TEST, UNUSED])[np.searchsorted(ends, step)]
    parts = (
        f"{np.count_nonzero(codes == code):,} {SPLIT_NAMES[code]} up to {written(distinct[end])}"
        for code, end in zip((TRAIN, VALID, TEST), ends, strict=True)
    )
    notes.append(f"Split by time: {', '.join(parts)}.")
    if undated := np.count_nonzero(labels != UNLABELLED) - len(rows):
        notes.append(f"{undated:,} labelled rows have no time, and are only predicted.")
    return codes


def _by_class(rows: NDArray[Any], labels: NDArray[Any], seed: Sequence[int]) -> NDArray[Any]:
    """Shuffle, then group by class, so that evenly spaced rows are a stratified sample."""
    rows = np.random.default_rng(seed).permutation(rows)
    return rows[np.argsort(labels[rows], kind="stable")]


def quantile_bands(values: NDArray[Any]) -> NDArray[Any]:
    """Bin a regression target into deciles, to stratify by. NaN is unlabelled."""
    known = ~np.isnan(values)
    cuts = np.quantile(values[known], np.arange(1, _BANDS) / _BANDS) if known.any() else []
    return np.where(known, np.searchsorted(cuts, values), UNLABELLED)


def _empty_part(codes: NDArray[Any]) -> str | None:
    empty = (SPLIT_NAMES[code] for code in (TRAIN, VALID, TEST) if not (codes == code).any())
    return next(empty, None)
