"""The report's section on the candidates that `model.name: auto` raced."""

from typing import Any

from markupsafe import Markup

from distgnn.config.files import as_typed
from distgnn.metrics import merit
from distgnn.report.page import Number, Section, count, duration, facts, join, panel, table, tag
from distgnn.report.record import Record, metric_name
from distgnn.report.scores import score

_NOTE = (
    "Each score is the best in the race, on the validation set of the first run. The choice goes "
    "by a mean over successive epochs, which is less a matter of luck."
)
_SPLITS = (
    "Each split had a race of its own, and the mean scores are of these winners. The saved model, "
    "its predictions and its curves are the first run's."
)


def candidates(record: Record) -> Section | None:
    if not (raced := record.metrics.get("candidates")):
        return None
    scored = [candidate for candidate in raced if not candidate["failure"]]
    scored.sort(key=lambda candidate: -merit(record.metric, candidate["valid"]))
    rows = [_row(record.metric, candidate) for candidate in scored]
    if baseline := record.metrics.get("baseline"):
        valid, nothing = score(record.metric, baseline["valid"]), Number("", 0)
        rows.append([baseline["model"], valid, nothing, nothing, "learns nothing"])
    headers = ["Model", f"Validation {metric_name(record.metric)}", "Epochs", "Time", ""]
    out = (tag("p.note", f"{c['model']} is out. {c['failure']}") for c in raced if c["failure"])
    settings = facts((candidate["model"], _overrides(candidate)) for candidate in raced)
    details = tag("details", tag("summary", "Their settings"), settings)
    race = panel("Race", table(headers, rows), note=_NOTE)
    return Section("Candidates", join(race, *out, details, *_winners(record)))


def _winners(record: Record) -> list[Markup]:
    runs = record.metrics["runs"]
    if "model" not in runs[0]:
        return []
    parts = ("valid", "test")
    rows = [
        [count(run["run"] + 1), run["model"], *(score(record.metric, run[p]) for p in parts)]
        for run in runs
    ]
    return [panel("Each split", table(["Run", "Winner", "Validation", "Test"], rows), note=_SPLITS)]


def _row(metric: str, candidate: dict[str, Any]) -> list[str | Number]:
    seconds = Number(duration(candidate["seconds"]), candidate["seconds"])
    remarks = ["chosen"] * candidate["chosen"] + ["ignores the graph"] * (
        not candidate["uses_graph"]
    )
    valid, epochs = score(metric, candidate["valid"]), count(candidate["epochs"])
    return [candidate["model"], valid, epochs, seconds, ", ".join(remarks)]


def _overrides(candidate: dict[str, Any]) -> str:
    return " ".join(f"{key}={as_typed(value)}" for key, value in candidate["settings"].items())
