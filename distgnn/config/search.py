"""The `search` section of a job: which jobs `tune` may try."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from distgnn.config.files import overridden
from distgnn.config.job import Job
from distgnn.config.keys import search_section
from distgnn.config.space import Range, Space, read_space
from distgnn.config.validate import checked_config, validate
from distgnn.errors import JobError, require
from distgnn.progress import Progress

_MOST_TRIALS = 10_000
ABSENT = object()


@dataclass(frozen=True)
class SearchConfig:
    space: Any = None
    """The keys that Optuna varies, each with its choices or its range. If neither this nor `grid`
    is set, the model's own space is searched."""
    grid: Any = None
    """Keys with a list of values each. Every combination is trained to its end."""
    trials: int = 30
    """The number of trials in a `space`, unless it has fewer points. Raise it to go on with a
    finished search, or lower it to end one early."""
    parallel: int = 4
    """The most trials that run at once. Each needs the memory of a run."""
    stop_early: bool = True
    """Whether the poor trials of a `space` are stopped. Turn it off if good settings start
    slowly."""

    def __post_init__(self) -> None:
        expected = f"from 1 to {_MOST_TRIALS:,}"
        require(1 <= self.trials <= _MOST_TRIALS, "search.trials", self.trials, expected)
        require(1 <= self.parallel <= 1024, "search.parallel", self.parallel, "from 1 to 1024")


@dataclass(frozen=True)
class Search:
    job: Job
    """The job as it was given, before any searched key is changed."""
    settings: dict[str, Any]
    space: Space
    grid: bool
    trials: int
    parallel: int
    stop_early: bool
    probes: tuple[Job, ...]
    """Jobs at the extremes of the space. Together they need the cache entries of all trials."""

    @property
    def where(self) -> str:
        return "search.grid" if self.grid else "search.space"

    def job_at(self, values: Mapping[str, Any]) -> Job:
        return validate(overridden(self.settings, values), Progress())


def read_search(settings: Mapping[str, Any], progress: Progress) -> Search:
    job, block = validate(settings, progress), _block(settings.get("search"))
    config = checked_config(SearchConfig, "search", block)
    grid = "grid" in block
    where = "search.grid" if grid else "search.space"
    given = block.get("grid" if grid else "space", job.model.search_space)
    if given is None:
        raise JobError(
            f"search.space is missing, and {job.model.name} has no default. Add the keys to tune, "
            "such as: search: {space: {train.lr: {log: [0.001, 0.1]}, model.hidden: [64, 256]}}"
        )
    space, probes = _probed(where, read_space(where, given), settings)
    size = math.prod(values.size for values in space.values())
    if grid:
        _check_grid(space, size, block)
    elif size < config.trials:
        progress.note(f"Running {size} trials, since search.space has no more points.")
    trials = int(size if grid else min(size, config.trials))
    stop_early = config.stop_early and not grid
    return Search(job, dict(settings), space, grid, trials, config.parallel, stop_early, probes)


def value_of(job: Job, key: str) -> Any:
    """Return a dotted key's value as a job file would give it, or `ABSENT`."""
    value: Any = job.settings()
    for part in key.split("."):
        value = value.get(part, ABSENT) if isinstance(value, dict) else ABSENT
    return list(value) if isinstance(value, tuple) else value


def known_search_keys() -> list[str]:
    return [field.name for field in fields(SearchConfig)]


def _block(given: Any) -> dict[str, Any]:
    block = search_section(given, known_search_keys())
    if "space" in block and "grid" in block:
        raise JobError("search.space and search.grid are both set. Set one of them to null.")
    return block


def _check_grid(space: Space, size: float, block: Mapping[str, Any]) -> None:
    for key, values in space.items():
        if isinstance(values, Range):
            raise JobError(f"search.grid.{key} is a range. List its values, or use search.space.")
    if size > _MOST_TRIALS:
        raise JobError(f"search.grid has {size:,} points, over {_MOST_TRIALS:,}. Use search.space.")
    for key in ("trials", "stop_early"):
        if block.get(key):
            raise JobError(f"search.{key} is set, but a grid runs every point in full. Remove it.")


def _probed(where: str, space: Space, settings: Mapping[str, Any]) -> tuple[Space, tuple[Job, ...]]:
    """Validate a job for each extreme value, and learn from those which ranges are of integers."""
    highest = {key: values.extremes[-1] for key, values in space.items()}
    typed, probes = dict(space), list[Job]()
    for key, values in space.items():
        jobs = [_probe(where, settings, highest, key, value) for value in values.extremes]
        taken = [value_of(job, key) for job in jobs]
        if ABSENT in taken:
            names = space["model.name"].extremes if "model.name" in space else ()
            others = ({"model.name": name} for name in names)
            found = [_probe(where, settings, other, key, highest[key]) for other in others]
            jobs += found
            taken = [value for job in found if (value := value_of(job, key)) is not ABSENT]
        if not taken:
            raise JobError(f"{where} has {key}, but {jobs[0].model.name} has no such setting.")
        if isinstance(values, Range):
            typed[key] = replace(values, whole=all(isinstance(value, int) for value in taken))
        probes += jobs
    return typed, tuple(probes)


def _probe(
    where: str, settings: Mapping[str, Any], others: Mapping[str, Any], key: str, value: Any
) -> Job:
    """Validate one value. If it is wrong only beside the `others`, it fails its trial instead."""
    try:
        return validate(overridden(settings, {**others, key: value}), Progress())
    except JobError:
        pass
    try:
        return validate(overridden(settings, {key: value}), Progress())
    except JobError as error:
        raise JobError(f"In {where}: {error}") from None
