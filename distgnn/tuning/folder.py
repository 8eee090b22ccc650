"""A search's folder: claiming it, and storing the trials that have ended."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from threading import Event
from typing import Any

import pyarrow as pa

from distgnn.cache.digests import key_of
from distgnn.config.files import as_typed, to_yaml
from distgnn.config.identity import changed_settings
from distgnn.config.job import Job
from distgnn.config.released import comparable
from distgnn.config.search import Search
from distgnn.config.space import is_number
from distgnn.metrics import as_text
from distgnn.predict.output import write_pieces
from distgnn.progress import Progress
from distgnn.runs.base import FORMAT, Checksums, OutputFolder, both_values, differing_key
from distgnn.storage.checksum import file_checksum
from distgnn.tuning.shared_data import SharedData
from distgnn.tuning.trial import Trial

_RECORD, _TABLE, _BEST = "search.json", "trials.csv", "best.yaml"
_SCORES = ("valid", "valid_std", "test", "test_std")
_COLUMNS = (*_SCORES, "runs", "epochs", "parameters", "epoch_seconds", "seconds", "error")


def identity_of(search: Search, shared: SharedData) -> dict[str, Any]:
    """Return the settings that make trials comparable, as they will read back from JSON.

    The number of trials, and of those that run at once, may change as a search goes on.
    """
    space = [[key, values.spelled()] for key, values in search.space.items()]
    identity = changed_settings(search.job) | {
        "train.epochs": search.job.train.epochs,
        "data": [data.content for data in shared.values()],
        "code": sorted(
            {digest for job in search.probes if (digest := job.model.code_digest())}
            | {digest for job in search.probes if (digest := job.train.loss_digest())}
        ),
        search.where: space,
    }
    if not search.grid:
        identity["search.stop_early"] = search.stop_early
    return dict(json.loads(json.dumps(identity)))


def default_search_dir(search: Search, shared: SharedData, identity: Mapping[str, Any]) -> str:
    name = next(iter(shared.values())).name
    return f"runs/{name}-{search.job.model.slug}-search-{key_of(identity)[:8]}"


@dataclass(frozen=True)
class SearchFolder(OutputFolder):
    identity: dict[str, Any]
    keys: list[str]

    @contextmanager
    def claimed(self, lost: Event, progress: Progress) -> Iterator[None]:
        """Hold the folder for this search, unless it is in use or holds something else."""
        with self.explaining():
            self.trials()
            with self._held("working", lost, progress):
                if self.files.has(_RECORD):
                    with self._reading_record(_RECORD) as stored:
                        written = stored.get("files", dict.fromkeys((_TABLE, _BEST)))
                    self._keep_changed((_TABLE, _BEST), written, progress)
                yield

    def trials(self) -> list[Trial]:
        """Read the trials that have ended."""
        present = self.files.names()
        for name in ("run.json",) if _RECORD in present else ("run.json", _TABLE, _BEST, "ray.log"):
            if name in present:
                raise self._refusal(f" has a {name}, but is not a search with a {_RECORD}")
        if _RECORD not in present:
            return []
        with self._reading_record(_RECORD) as stored:
            identity, trials = dict(stored["search"]), [Trial(**t) for t in stored["trials"]]
        if key := differing_key(identity, comparable(self.identity, self.first_format())):
            if all(trial.state == "failed" for trial in trials):
                return []  # there is nothing to lose
            long = key in ("data", "code", "search.space", "search.grid")
            how = f"its {key} differs" if long else both_values(key, identity, self.identity)
            raise self._refusal(f" holds a different search: {how}")
        return trials

    def begin(self, trials: Sequence[Trial]) -> None:
        """Remove the results and drafts of an earlier attempt, before more trials run."""
        self._remove_drafts((_RECORD, _TABLE, _BEST))
        self.files.remove(_BEST)
        self._record(trials, {_TABLE: None})  # first: a table without it would be a user's
        self.save(trials)

    def save(self, trials: Sequence[Trial]) -> None:
        self._record(trials, self._write_table(trials))

    def finish(self, trials: Sequence[Trial], best: Trial, job: Job) -> None:
        assert best.valid is not None
        score = f"validation {best.metric} {as_text(best.metric, best.valid)}"
        heading = f"# Trial {best.number}, the best of {len(trials)}: {score}.\n"
        # Without its run_dir, the job starts a run of its own.
        text = heading + to_yaml(job.settings() | {"run_dir": None})
        self._record(trials, self._write_table(trials) | self._write_text(_BEST, text))

    def _record(self, trials: Sequence[Trial], files: Checksums) -> None:
        identity = comparable(self.identity, self.first_format())
        record = {"search": identity, "trials": list(map(asdict, trials)), "files": files}
        self._write_record(_RECORD, record | {"first_format": self.first_format()})

    def first_format(self) -> int:
        """Return the format in which the search was begun."""
        if not self.files.has(_RECORD):
            return FORMAT
        with self._reading_record(_RECORD) as stored:
            return int(stored["first_format"])

    def _write_table(self, trials: Sequence[Trial]) -> Checksums:
        columns: dict[str, Any] = {
            "trial": [trial.number for trial in trials],
            "state": [trial.state for trial in trials],
            **{key: _cells([trial.values[key] for trial in trials]) for key in self.keys},
            **{name: [getattr(trial, name) for trial in trials] for name in _COLUMNS},
        }
        with self.files.writing(_TABLE) as draft:
            write_pieces(draft, [pa.table(columns)], csv=True)
            return {_TABLE: file_checksum(draft)}


def _cells(values: list[Any]) -> list[Any]:
    exact = all(is_number(value) and abs(value) < 2**53 for value in values)
    return values if exact else list(map(as_typed, values))
