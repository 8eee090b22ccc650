"""Short round trips through points in a plane, by iterated 3-opt.

A tour is `order`, the cities in turn, with `place`, its inverse. Lengths are whole numbers, so
that every processor finds the same tour.
"""

import numpy as np

from distgnn.kernels.cpu.compile import Array, inline, serial

_LONGEST_STRETCH = 30


@inline
def _next(order: Array, place: Array, city: int, way: int) -> int:
    at = place[city] + way
    return order[0 if at == len(order) else at]


@inline
def _between(place: Array, first: int, city: int, last: int, way: int) -> bool:
    a, b, c = way * place[first], way * place[city], way * place[last]
    return a <= b <= c or b <= c < a or c < a <= b


@serial
def _exchange(order: Array, place: Array, a: int, b: int, c: int) -> None:
    """Of the path a, b, ..., c, d in either direction, make a, c, ..., b, d."""
    cities = len(order)
    i, j = (place[b], place[c]) if _next(order, place, a, 1) == b else (place[c], place[b])
    count = (j - i) % cities + 1
    if 2 * count > cities:  # turning the rest round gives the same tour
        i, j, count = (j + 1) % cities, (i - 1) % cities, cities - count
    for _ in range(count // 2):
        order[i], order[j] = order[j], order[i]
        place[order[i]], place[order[j]] = i, j
        i, j = (i + 1 if i + 1 < cities else 0), (j - 1 if j else cities - 1)


@serial
def _improve(order: Array, place: Array, far: Array, near: Array, t1: int, moved: Array) -> int:
    """Make the first shortening move that starts at `t1`, and return its gain, or 0.

    As in Lin and Kernighan's notation, the edges t1-t2, t3-t4 and t5-t6 give way to t2-t3, t4-t5
    and t6-t1. Their cities are written to `moved`.
    """
    for way in (1, -1):
        t2 = _next(order, place, t1, way)
        for i in range(near.shape[1]):
            t3 = near[t2, i]
            if far[t2, t3] >= far[t1, t2]:
                break
            for side in (-way, way):
                t4 = _next(order, place, t3, side)
                if t4 in (t1, t2):
                    continue
                opened = far[t1, t2] - far[t2, t3] + far[t3, t4]
                moved[0], moved[1], moved[2], moved[3] = t1, t2, t3, t4
                if side != way and opened > far[t4, t1]:
                    _exchange(order, place, t1, t2, t4)
                    moved[4], moved[5] = t1, t1
                    return opened - far[t4, t1]
                for j in range(near.shape[1]):
                    t5 = near[t4, j]
                    if far[t4, t5] >= opened:
                        break
                    inside = _between(place, t2, t5, t3, way)
                    if t5 in (t1, t3) or (side == way and not inside):
                        continue
                    for turn in (way, -way):
                        t6 = _next(order, place, t5, turn)
                        if t6 == t1 or (side != way and inside != (turn == way)):
                            continue
                        gain = opened - far[t4, t5] + far[t5, t6] - far[t6, t1]
                        if gain > 0:
                            moved[4], moved[5] = t5, t6
                            _reconnect(order, place, moved, side == way, turn == way)
                            return gain
    return 0


@inline
def _reconnect(order: Array, place: Array, t: Array, t4_follows: bool, t6_follows: bool) -> None:
    t1, t2, t3, t4, t5, t6 = t[0], t[1], t[2], t[3], t[4], t[5]
    if not t4_follows:
        _exchange(order, place, t1, t2, t4)
        _exchange(order, place, t1, t4, t6)
    elif t6_follows:
        _exchange(order, place, t1, t2, t3)
        _exchange(order, place, t1, t3, t6)
        _exchange(order, place, t3, t5, t2)
    else:
        _exchange(order, place, t1, t2, t6)
        _exchange(order, place, t2, t5, t3)


@inline
def _kick(order: Array, place: Array, far: Array, draw: Array, ends: Array) -> int:
    """A double bridge: three stretches in a row, B C D, become D C B. Returns the gain."""
    cities = len(order)
    longest, at = min(_LONGEST_STRETCH, (cities - 2) // 3), np.int64(draw[0])
    for cut in range(4):
        at += 1 + draw[cut] % longest
        ends[2 * cut], ends[2 * cut + 1] = order[at % cities], order[(at + 1) % cities]
    a, b1, b2, c1 = ends[0], ends[1], ends[2], ends[3]
    c2, d1, d2, e = ends[4], ends[5], ends[6], ends[7]
    _exchange(order, place, a, b1, d2)
    _exchange(order, place, a, d2, d1)
    _exchange(order, place, d2, c2, c1)
    _exchange(order, place, c2, b2, b1)
    before = far[a, b1] + far[b2, c1] + far[c2, d1] + far[d2, e]
    return before - (far[a, d1] + far[d2, c1] + far[c2, b1] + far[b2, e])


@serial
def short_tour(far: Array, near: Array, draws: Array) -> Array:
    """Each row of `draws`, four random numbers, is one kick, which is kept if it does no harm.

    `far` is int32 [cities, cities] of distances, for five cities or more. `near` is int64: the
    cities to which each may be joined anew, nearest first.
    """
    cities = len(far)
    order, place, best = np.arange(cities), np.arange(cities), np.arange(cities)
    waiting, is_waiting, count = np.arange(cities), np.ones(cities, np.bool_), cities
    moved, gain = np.zeros(8, np.int64), 0
    for kick in range(len(draws) + 1):
        while True:
            for city in moved:
                if not is_waiting[city]:
                    waiting[count], is_waiting[city] = city, True
                    count += 1
            gained = 0
            while count and not gained:
                count -= 1
                is_waiting[waiting[count]] = False
                gained = _improve(order, place, far, near, waiting[count], moved[:6])
            if not gained:
                break
            gain += gained
            moved[6], moved[7] = moved[0], moved[0]
        for at in range(cities):
            if gain >= 0:
                best[at] = order[at]
            else:
                order[at], place[best[at]] = best[at], at
        if kick < len(draws):
            gain = _kick(order, place, far, draws[kick], moved)
    return best
