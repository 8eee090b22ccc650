"""A hash table of texts, which are given as Arrow stores them: offsets into one run of bytes.

A slot holds a key, and the text's number plus one. A plain whole number is its own key. Any other
text has a negative hash, and is compared with the text of the slot.
"""

import numpy as np

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, inline, serial

_MOST_DIGITS, _AHEAD = 18, 8
_FNV_PRIME, _GOLDEN = 0x100000001B3, 0x9E3779B97F4A7C15


@inline
def _key(text: Array, start: int, end: int) -> np.int64:
    is_plain = 0 < end - start <= _MOST_DIGITS and (text[start] != ord("0") or end - start == 1)
    number, hashed = np.uint64(0), np.uint64(_GOLDEN)
    for at in range(start, end):
        is_plain &= ord("0") <= text[at] <= ord("9")
        number = number * np.uint64(10) + np.uint64(text[at] & 15)
        hashed = (hashed ^ np.uint64(text[at])) * np.uint64(_FNV_PRIME)
    return np.int64(number if is_plain else hashed | np.uint64(1 << 63))


@inline
def _first_slot(key: np.int64, slots: int) -> np.int64:
    mixed = np.uint64(key) * np.uint64(_GOLDEN)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(_GOLDEN)
    return np.int64((mixed >> np.uint64(32)) * np.uint64(slots) >> np.uint64(32))


@inline
def _are_equal(offsets: Array, text: Array, i: int, others: Array, other: Array, j: int) -> bool:
    size, at = offsets[i + 1] - offsets[i], 0
    if size != others[j + 1] - others[j]:
        return False
    while at < size and text[offsets[i] + at] == other[others[j] + at]:
        at += 1
    return bool(at == size)


@inline
def _prefetch(table: Array, offsets: Array, text: Array, keys: Array, i: int) -> None:
    """For later keys: the slot, then where its text lies, and then that text."""
    slots = len(table) // 2
    simd.prefetch(simd.pointer(table), 2 * _first_slot(keys[i + 3 * _AHEAD], slots))
    if keys[i + 2 * _AHEAD] < 0:
        simd.prefetch(
            simd.pointer(offsets), table[2 * _first_slot(keys[i + 2 * _AHEAD], slots) + 1]
        )
    if keys[i + _AHEAD] < 0:
        end = offsets[table[2 * _first_slot(keys[i + _AHEAD], slots) + 1]]
        simd.prefetch(simd.pointer(text), end - 1)


@serial
def look_up(
    table: Array, own_offsets: Array, own_text: Array, offsets: Array, text: Array, first: int
) -> Array:
    """Each text's number among the table's own, or -1. At least one slot must stay empty.

    Unless `first` is negative, the texts are its own from that number on, and are entered.
    """
    count, slots = len(offsets) - 1, len(table) // 2
    keys, found = np.zeros(count + 3 * _AHEAD, np.int64), np.empty(count, np.int32)
    for i in range(count):
        keys[i] = _key(text, offsets[i], offsets[i + 1])
    for i in range(count):
        _prefetch(table, own_offsets, own_text, keys, i)
        slot = _first_slot(keys[i], slots)
        while table[2 * slot + 1]:
            own = table[2 * slot + 1] - 1
            if table[2 * slot] == keys[i] and (
                keys[i] >= 0 or _are_equal(offsets, text, i, own_offsets, own_text, own)
            ):
                break
            slot = slot + 1 if slot + 1 < slots else 0
        found[i] = table[2 * slot + 1] - 1
        if found[i] < 0 <= first:
            table[2 * slot], table[2 * slot + 1] = keys[i], first + i + 1
    return found
