"""The rows of the results page: a shipped job each, with any overrides that change its score."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from benchmarks.results.published import PUBLISHED, Published
from benchmarks.results.sets import FOLDERS
from distgnn.cache.digests import key_of
from distgnn.config.files import overridden, parse_overrides, read_job, shipped_jobs
from distgnn.data.known import DEMO

# G-NAMRFF's protocol: five seeds, Cornell's ten splits, or ten folds three times over.
# Larger sets have one run, and a job's own train.runs wins.
_RUNS = {"cora": 5, "citeseer": 5, "pubmed": 5, "cornell": 10}
_RUNS |= dict.fromkeys(("mutag", "proteins", "mutagenicity", "nci1", "ptc"), 30)


@dataclass(frozen=True)
class Row:
    job: str
    overrides: tuple[str, ...] = ()

    @classmethod
    def named(cls, name: str) -> "Row":
        job, *overrides = shlex.split(name)
        return cls(job, tuple(overrides))

    @property
    def name(self) -> str:
        return shlex.join([self.job, *sorted(self.overrides)])

    @property
    def settings(self) -> dict[str, Any]:
        shipped = overridden({}, read_job(shipped_jobs()[self.job]))
        return overridden(shipped, parse_overrides(self.overrides))

    @property
    def digest(self) -> str:
        """It changes when the job's file does, but for its comments and layout."""
        return key_of(self.settings)

    @property
    def set_name(self) -> str:
        return str(self.settings["data"]["name"])

    @property
    def runs(self) -> int:
        return int(self.settings.get("train", {}).get("runs", _RUNS.get(self.set_name, 1)))

    @property
    def reads_features(self) -> bool:
        return bool(self.settings["model"]["name"] != "labelprop")

    @property
    def published(self) -> Published | None:
        """A shortened run stands beside its job's figure. Another model does not."""
        same_model = not any(text.startswith("model") for text in self.overrides)
        return PUBLISHED.get(self.name) or (PUBLISHED.get(self.job) if same_model else None)


def public_jobs() -> list[str]:
    return [job for job in shipped_jobs() if Row(job).set_name != DEMO]


def all_rows(measured: Iterable[str]) -> list[Row]:
    """Every job on a public set, and those with overrides that were published or measured."""
    jobs, sets = public_jobs(), list(FOLDERS)
    rows = [row for row in map(Row.named, {*jobs, *PUBLISHED, *measured}) if row.job in jobs]

    def place(row: Row) -> tuple[int, str]:
        return sets.index(row.set_name) if row.set_name in sets else len(sets), row.name

    return sorted(rows, key=place)
