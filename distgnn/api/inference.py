"""From a finished run to its predictions, explanations and report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import pyarrow as pa
from markupsafe import Markup

from distgnn.config.files import overridden
from distgnn.data.sides import SOURCE
from distgnn.explain.ids import find_ids
from distgnn.explain.request import ExplainRequest
from distgnn.explain.tables import explanation
from distgnn.launch import choose
from distgnn.predict.output import check_target, is_csv, staged_output, write_pieces
from distgnn.predict.pairs import pairs_stage
from distgnn.predict.worker import check_request, predict_on_worker
from distgnn.progress import Progress
from distgnn.report.explanations import explanations
from distgnn.report.write import write_report
from distgnn.runs.restore import ModelInputs, prepare_saved, with_all_edges
from distgnn.runs.saved import SavedRun, open_run
from distgnn.storage.address import absolute
from distgnn.tasks.base import PredictRequest


def reopen(
    run_dir: str | Path, overrides: Mapping[str, Any], trust_code: bool, progress: Progress
) -> ModelInputs:
    """Open a finished run, with its training data or the data that `overrides` name."""
    return _with_data(open_run(run_dir), overrides, trust_code, progress)


def predict(
    run_dir: str | Path,
    out: str,
    request: PredictRequest,
    overrides: Mapping[str, Any],
    trust_code: bool,
    progress: Progress,
    overwrite: bool = False,
) -> int:
    """Write a finished run's predictions to the file `out`, and return the number of rows."""

    def on_main(launcher: choose.Launcher) -> int:
        is_csv(out)  # refuse another suffix now
        target, saved = absolute("--out", out), open_run(run_dir)
        inputs = _with_data(saved, overrides, trust_code, progress, few=bool(request.ids))
        check_request(request, inputs)
        check_target(target, inputs, request.pairs)
        if request.all_edges:
            inputs = choose.near_the_data(inputs.job, partial(with_all_edges, inputs), progress)
        pairs = pairs_stage(request.pairs, inputs, progress) if request.pairs else None
        asked = replace(request, cached_pairs=pairs)
        if request.sources:
            numbers = find_ids(inputs.prepared.graph, request.sources, SOURCE)
            asked = replace(asked, source_numbers=tuple(numbers.tolist()))
        if request.ids:
            numbers = find_ids(inputs.prepared.graph, request.ids)
            asked = replace(asked, numbers=tuple(numbers.tolist()))
            if inputs.reach is None:
                title = inputs.job.model.title
                progress.note(f"{title} may need every node, so it runs on the whole graph.")
        work = partial(predict_on_worker, inputs, asked)
        launch = launcher(inputs.job, None)
        with staged_output(target, inputs, overwrite) as (folder, name):
            return int(launch(partial(work, folder, name), progress, Event()))

    return choose.on_main_rank(on_main)


def explain(
    run_dir: str | Path, request: ExplainRequest, overrides: Mapping[str, Any], progress: Progress
) -> Iterator[pa.Table]:
    """Yield a table that explains a finished run, a piece at a time."""
    return explanation(_to_explain(run_dir, request, overrides, progress), request, progress)


def write_explanation(
    run_dir: str,
    out: str,
    request: ExplainRequest,
    overrides: Mapping[str, Any],
    progress: Progress,
    overwrite: bool = False,
) -> int:
    """Write that table to the file `out`. Returns the number of its rows."""
    csv, target = is_csv(out), absolute("--out", out)
    inputs = _to_explain(run_dir, request, overrides, progress)
    check_target(target, inputs, None)
    with staged_output(target, inputs, overwrite) as (folder, name), folder.writing(name) as draft:
        return write_pieces(draft, explanation(inputs, request, progress), csv)


def report(
    run_dirs: Sequence[str],
    out: str | None,
    overrides: Mapping[str, Any],
    progress: Progress,
    overwrite: bool = False,
) -> str:
    """Draw one run's page, or a comparison of several. Returns where it is."""

    def explained(run_dir: str) -> Markup:
        inputs = _with_data(open_run(run_dir), overrides, False, progress, any_node=False)
        return draw_explanations(inputs, progress)

    return write_report(run_dirs, out, explained, progress, overwrite)


def draw_explanations(inputs: ModelInputs, progress: Progress) -> Markup:
    return choose.near_the_data(inputs.job, partial(explanations, inputs), progress)


def _to_explain(
    run_dir: str | Path, request: ExplainRequest, overrides: Mapping[str, Any], progress: Progress
) -> ModelInputs:
    saved = open_run(run_dir)
    request.table_for(saved.job)  # refuse now what would be refused after preparing
    return _with_data(saved, overrides, False, progress, any_node=bool(request.ids))


def _with_data(
    saved: SavedRun,
    overrides: Mapping[str, Any],
    trust_code: bool,
    progress: Progress,
    few: bool = False,
    any_node: bool = True,
) -> ModelInputs:
    job, named = saved.job_with(overrides), bool(overridden({}, overrides).get("data"))
    saved.check_code(trust_code, progress)
    choose.resolve_cluster(job, progress)
    return choose.near_the_data(
        job, partial(prepare_saved, saved, job, named, few, any_node), progress
    )
