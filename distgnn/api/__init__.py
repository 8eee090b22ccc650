"""One function for each command. The command line and the library both call these."""

from distgnn.api.inference import explain, predict, reopen, report, write_explanation
from distgnn.api.jobs import prepare, submit, train
from distgnn.api.run import Run
from distgnn.api.search import tune

__all__ = [
    "Run",
    "explain",
    "predict",
    "prepare",
    "reopen",
    "report",
    "submit",
    "train",
    "tune",
    "write_explanation",
]
