"""The race's rules, on made-up validation curves."""

import pytest

from distgnn.auto.rules import Entrant, run_race


def race(curves, seconds, costs=None, may_not_win=(), rows=None):
    """A curve maps an epoch to its score, or to None where the entrant fails."""
    costs = costs or {}
    entrants = [
        Entrant(name, 20, 10_000, costs.get(name, 1), name not in may_not_win) for name in curves
    ]

    def heat(entrant, epochs):
        entrant.merits = [curves[entrant.name](epoch) for epoch in range(1, epochs + 1)]
        entrant.epochs, entrant.spent = epochs, epochs * entrant.epoch_seconds
        entrant.failure = "diverged" if None in entrant.merits else None

    winner, epochs = run_race(entrants, seconds, heat, rows)
    others = sum(entrant.spent for entrant in entrants if entrant is not winner)
    return winner.name, others + epochs * winner.epoch_seconds, {e.name: e.epochs for e in entrants}


@pytest.mark.parametrize("seconds", [100, 1000, 10_000])
def test_the_poor_are_dropped_early_and_the_winner_gets_what_is_left(seconds):
    curves = {str(level): lambda _, level=level: level for level in range(7)}
    winner, spent, epochs = race(curves, seconds)
    assert (winner, spent) == ("6", seconds)
    assert epochs["0"] < epochs["4"] < epochs["6"]


def test_one_lucky_epoch_does_not_win():
    curves = {"lucky": lambda epoch: 0.9 if epoch == 7 else 0.7, "steady": lambda _: 0.8}
    assert race(curves, 1000)[0] == "steady"


@pytest.mark.parametrize("scores", [(0.5, 0.51), (-10.0, -9.8)], ids=["share", "error"])
def test_a_small_lead_counts_only_on_a_large_validation_set(scores):
    curves = {"preferred": lambda _: scores[0], "ahead": lambda _: scores[1]}
    assert [race(curves, 1000, rows=rows)[0] for rows in (100, 10_000)] == ["preferred", "ahead"]


def test_a_cheap_one_has_time_to_start_slowly():
    curves = {str(level): lambda _: 0.8 for level in range(5)} | {"cheap": lambda e: float(e > 90)}
    assert race(curves, 1000, {"cheap": 0.1})[0] == "cheap"


def test_one_that_was_dropped_comes_back_when_the_leaders_fail():
    curves = {str(level): lambda e: 1 if e <= 20 else None for level in range(4)}
    curves |= {"last": lambda _: 0, "baseline": lambda _: 2}
    assert race(curves, 1000, may_not_win=["baseline"])[0] == "last"
