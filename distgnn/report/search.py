"""A search on one page: its best trial, the score against each searched key, and all trials."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from markupsafe import Markup

from distgnn.config.files import as_typed
from distgnn.config.search import Search
from distgnn.config.space import Choices, Range, is_number
from distgnn.metrics import with_spread
from distgnn.report.chart import Axis, Series, chart
from distgnn.report.page import (
    Number,
    Section,
    beside,
    cards,
    count,
    duration,
    facts,
    join,
    notice,
    page,
    panel,
    table,
)
from distgnn.report.record import metric_name, title_of
from distgnn.report.scores import PARTS, score_axis
from distgnn.tuning.trial import Trial, best_of

_NONE = Number("–", -1)
_LOG_SPAN = 100
_COLOURS = {"complete": 0, "stopped": 2}


def search_page(search: Search, trials: Sequence[Trial], address: str, notes: list[str]) -> bytes:
    best = best_of(trials)
    assert best is not None
    chosen = facts((key, as_typed(value)) for key, value in best.values.items())
    scores = _score_axis(trials, best.metric)
    plots = [_by_key(search, key, trials, scores) for key in search.space]
    rows = (beside(*plots[first : first + 2]) for first in range(0, len(plots), 2))
    by_trial = None if search.grid else panel("By trial", _by_trial(trials, scores))
    sections = [
        Section("Best trial", beside(panel("Its settings", chosen), by_trial)),
        Section("Each key", join(*rows)),
        Section("Trials", _table(trials, list(search.space))),
    ]
    lead = join(*map(notice, notes), cards(_figures(trials, best)))
    title = title_of(search.job_at(best.values).settings())
    return page(f"Search: {title}", address, lead, sections)


def _score_axis(trials: Sequence[Trial], metric: str) -> Axis:
    """Use a log axis for errors of very different sizes, so that one trial cannot hide the rest."""
    axis = score_axis(metric)
    scores = [s for trial in trials for s in (trial.valid, trial.test) if s is not None]
    is_wide = axis.kind == "linear" and 0 < _LOG_SPAN * min(scores) <= max(scores)
    return replace(axis, kind="log") if is_wide else axis


def _figures(trials: Sequence[Trial], best: Trial) -> Iterator[tuple[str, str, str]]:
    for part, remark in ("valid", f"trial {best.number}"), ("test", "not used to choose"):
        name = f"{PARTS[part].capitalize()} {metric_name(best.metric)}"
        yield name, _score(best, part).text, remark
    states = [trial.state for trial in trials]
    ends = f"{states.count('stopped'):,} stopped early, {states.count('failed'):,} failed"
    yield "Trials", f"{len(trials):,}", ends
    yield "All trials", duration(sum(trial.seconds or 0 for trial in trials)), "added up"


def _by_trial(trials: Sequence[Trial], scores: Axis) -> Markup:
    complete = [trial for trial in trials if trial.state == "complete"]
    leaders = list(accumulate(complete, _better))
    line = Series("best so far", [t.number for t in complete], _scores(leaders, "valid"), 1)
    dots = _dots(trials, [trial.number for trial in trials])
    return chart(Axis("trial", "whole"), scores, line, *dots)


def _better(one: Trial, other: Trial) -> Trial:
    return other if other.merit > one.merit else one


def _by_key(search: Search, key: str, trials: Sequence[Trial], scores: Axis) -> Markup:
    values, note = search.space[key], None
    places = [trial.values[key] for trial in trials]
    if all(map(is_number, values.extremes)):
        axis = _axis(key, values)
    else:
        axis, names = Axis(key, "whole"), list(map(as_typed, values.extremes))
        places = [values.extremes.index(value) + 1 for value in places]
        note = ", ".join(f"{place}: {name}" for place, name in enumerate(names, 1))
    series = list(_dots(trials, places))
    if search.grid:
        at = {x: [t for t, p in zip(trials, places, strict=True) if p == x] for x in sorted(places)}
        bests = {x: best for x in at if (best := best_of(at[x]))}
        for colour, (part, name) in enumerate(PARTS.items()):
            name += " of the best" if len(search.space) > 1 else ""
            series.append(Series(name, list(bests), _scores(list(bests.values()), part), colour))
        series[0] = Series("", series[0].x, series[0].y, style="dots")
    return panel(key, chart(axis, scores, *series), note=note)


def _axis(key: str, values: Choices | Range) -> Axis:
    low, *_, high = values.extremes * 2
    if low > 0 and high >= _LOG_SPAN * low and (isinstance(values, Choices) or values.log):
        return Axis(key, "log")
    is_whole = all(isinstance(value, int) for value in values.extremes)
    return Axis(key, "whole" if getattr(values, "whole", is_whole) else "linear")


def _dots(trials: Sequence[Trial], places: Sequence[float]) -> Iterator[Series]:
    for state, colour in _COLOURS.items():
        shown = [(x, t.valid) for x, t in zip(places, trials, strict=True) if t.state == state]
        x, y = [point[0] for point in shown], [point[1] or 0 for point in shown]
        yield Series(f"validation, {state}", x, y, colour, "dots")


def _scores(trials: Sequence[Trial], part: str) -> list[float]:
    return [getattr(trial, part) for trial in trials]


def _table(trials: Sequence[Trial], keys: list[str]) -> Markup:
    failed = any(trial.error for trial in trials)
    ranked = sorted(trials, key=lambda t: (t.state == "failed", t.state, t.valid and -t.merit))
    rows: list[list[str | Number]] = [
        [
            count(trial.number),
            trial.state,
            *(_score(trial, part) for part in PARTS),
            *(_value(trial.values[key]) for key in keys),
            _NONE if trial.epochs is None else count(trial.epochs),
            _NONE if trial.seconds is None else Number(duration(trial.seconds), trial.seconds),
            *[trial.error or ""] * failed,
        ]
        for trial in ranked
    ]
    headers = ["Trial", "State", "Validation", "Test", *keys, "Epochs", "Time", *["Error"] * failed]
    return panel("The best first", table(headers, rows))


def _score(trial: Trial, part: str) -> Number:
    score, deviation = getattr(trial, part), getattr(trial, f"{part}_std")
    if score is None:
        return _NONE
    return Number(with_spread(trial.metric, score, deviation), score)


def _value(value: Any) -> str | Number:
    return Number(as_typed(value), value) if is_number(value) else as_typed(value)
