"""Checking a request to predict, and answering it on the workers."""

from dataclasses import replace
from threading import Event

import numpy as np

from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.predict.neighbourhood import around
from distgnn.predict.output import is_csv, write_pieces
from distgnn.progress import Progress
from distgnn.runs.restore import ModelInputs, restored_task
from distgnn.runs.tables import as_table
from distgnn.storage.folder import Folder, explaining
from distgnn.tasks.base import Columns, PredictRequest
from distgnn.tasks.registry import task_type


def check_request(request: PredictRequest, inputs: ModelInputs) -> None:
    """Refuse what this model cannot answer."""
    job, data = inputs.job, inputs.data
    task_type(job, inputs.prepared.graph.info).check_request(request, data, inputs.new)
    if request.probabilities and data.label_kind == "regression":
        raise JobError("--probabilities needs classes, and this model predicts a quantity.")
    if request.threshold and data.label_kind not in ("binary", "multilabel"):
        raise JobError(
            f"--threshold is for binary and multi-label runs, and this one is {data.label_kind}. "
            "Leave it out."
        )
    if request.vectors and not job.model.trainable:
        raise JobError(f"{job.model.name} learns no node vectors. Leave --vectors out.")


def predict_on_worker(
    inputs: ModelInputs,
    request: PredictRequest,
    folder: Folder,
    name: str,
    comm: Communicator,
    progress: Progress,
    _: Event,
) -> int:
    """Write the predictions to the file `name`. The main worker returns the number of rows."""
    graph = inputs.prepared.graph
    if request.numbers and inputs.reach is not None:
        needs = task_type(inputs.job, graph.info).needs(inputs.job)
        prepared = around(inputs.prepared, needs, np.array(request.numbers), inputs.reach)
        inputs = replace(inputs, prepared=prepared)
    with restored_task(inputs, comm, progress) as task:
        pieces = task.predict(request, graph, progress)
        if not comm.is_main:
            return sum(1 for _ in pieces)  # iterating does this worker's share of each piece
        tables = (as_table(_unlabelled(piece) if inputs.new else piece, graph) for piece in pieces)
        if request.numbers:  # one piece, which is sorted by number
            places = np.unique(request.numbers, return_inverse=True)[1]
            tables = (table.take(places) for table in tables)
        with explaining("--out", folder.address), folder.writing(name) as draft:
            return write_pieces(draft, tables, is_csv(name))


def _unlabelled(columns: Columns) -> Columns:
    return {k: v for k, v in columns.items() if k.partition("_")[0] not in ("split", "label")}
