"""Which explanation is asked for, and whether a run has it."""

from dataclasses import dataclass

from distgnn.config.job import Job
from distgnn.errors import JobError, require

# The flags that each table takes. A table that takes --ids requires it.
_TAKES = {
    "contributions": ("ids", "top"),
    "neighbours": ("ids", "features", "top"),
    "shares": ("ids",),
    "attention": ("ids", "top"),
    "importance": (),
    "shapes": ("features",),
    "filter": (),
    "response": (),
    "robustness": (),
}
_OF_FILTER = ("filter", "response", "robustness")
_OF_PAPER = " For the tables of a polynomial filter, train with model.form=paper."


@dataclass(frozen=True)
class ExplainRequest:
    table: str | None = None
    ids: tuple[str, ...] | None = None
    features: tuple[str, ...] | None = None
    top: int | None = None

    def __post_init__(self) -> None:
        require(self.table in (None, *_TAKES), "--table", self.table, f"one of {', '.join(_TAKES)}")
        whole = self.top is None or (type(self.top) is int and self.top >= 1)
        require(whole, "--top", self.top, "a whole number, at least 1")
        for name in ("ids", "features"):
            if getattr(self, name) == ():
                raise JobError(f"--{name} is empty. Name at least one, or leave it out.")

    def table_for(self, job: Job) -> str:
        """Return the table that is asked for, or else the most useful one. It reads no data."""
        if not (offered := job.model.explanations(job.task)):
            raise JobError(
                f"This run's model, {job.model.name}, has no exact explanation. Train with "
                "model.name=gnamrff for a term for each feature, or with model.name=gcn and "
                "model.lrga_rank=50 for attention."
            )
        fitting = [name for name in offered if all(key in _TAKES[name] for key in self._given())]
        fitting = [name for name in fitting if self.ids or "ids" not in _TAKES[name]]
        table = self.table or (fitting or offered)[0]
        if table not in offered or (self.ids and offered == _OF_FILTER):
            reason = f"A {job.task} run of {job.model.name} has no table {table}."
            if offered == _OF_FILTER and table != "attention":
                reason = (
                    "This model scores a pair by mixing the vectors of two nodes, so its scores "
                    "are not a sum of one term for each feature. With model.form=pairs they are."
                )
            hint = _OF_PAPER * (table in _OF_FILTER and "importance" in offered)
            raise JobError(f"{reason} It has the tables {', '.join(offered)}.{hint}")
        if "ids" in _TAKES[table] and not self.ids:
            raise JobError(f"The table {table} is about given nodes or graphs. Add --ids A,B.")
        for name in self._given():
            if name not in _TAKES[table]:
                raise JobError(f"--{name} does not apply to the table {table}. Leave it out.")
        return table

    def _given(self) -> list[str]:
        return [name for name in ("ids", "features", "top") if getattr(self, name)]
