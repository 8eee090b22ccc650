"""From a finished run to its predictions, explanations and report."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import pyarrow as pa

from distgnn.config.files import overridden
from distgnn.explain.answer import explanation
from distgnn.explain.inquiry import Inquiry
from distgnn.launch import choose
from distgnn.predict.delivery import check_target, delivering
from distgnn.predict.output import is_csv, write_pieces
from distgnn.predict.pairs import pairs_stage
from distgnn.predict.question import Question
from distgnn.predict.worker import Errand, answer
from distgnn.progress import Progress
from distgnn.report.explanations import explanations
from distgnn.report.markup import Html
from distgnn.report.write import write_report
from distgnn.storage.address import absolute
from distgnn.training.saved import SavedRun, open_run
from distgnn.training.saved_data import ModelInputs, prepare_saved, with_all_edges


def reopen(
    run_dir: str | Path, overrides: Mapping[str, Any], trust_code: bool, progress: Progress
) -> ModelInputs:
    """A finished run, with its training graph in the cache, or the graph that `overrides` name."""
    return _with_data(open_run(run_dir), overrides, trust_code, progress)


def predict(
    run_dir: str | Path,
    out: str,
    question: Question,
    overrides: Mapping[str, Any],
    trust_code: bool,
    progress: Progress,
) -> int:
    """Write a finished run's answer to the file `out`. Returns the number of its rows."""

    def lead(launcher: choose.Launcher) -> int:
        csv, target = is_csv(out), absolute("--out", out)
        inputs = reopen(run_dir, overrides, trust_code, progress)
        question.check(inputs)
        check_target(target, inputs, question.pairs)
        if question.all_edges:
            inputs = choose.near_the_data(inputs.job, partial(with_all_edges, inputs), progress)
        pairs = pairs_stage(question.pairs, inputs, progress) if question.pairs else None
        launch, errand = launcher(inputs.job, None), Errand(inputs, question, pairs, csv)
        with delivering(target, inputs) as (folder, name):
            return int(launch(partial(answer, errand, folder, name), progress, Event()))

    return choose.on_main_rank(lead)


def explain(
    run_dir: str | Path, inquiry: Inquiry, overrides: Mapping[str, Any], progress: Progress
) -> Iterator[pa.Table]:
    """A table that explains a finished run, a piece at a time."""
    return explanation(_to_explain(run_dir, inquiry, overrides, progress), inquiry, progress)


def write_explanation(
    run_dir: str, out: str, inquiry: Inquiry, overrides: Mapping[str, Any], progress: Progress
) -> int:
    """Write that table to the file `out`. Returns the number of its rows."""
    csv, target = is_csv(out), absolute("--out", out)
    inputs = _to_explain(run_dir, inquiry, overrides, progress)
    check_target(target, inputs, None)
    with delivering(target, inputs) as (folder, name), folder.writing(name) as draft:
        return write_pieces(draft, explanation(inputs, inquiry, progress), csv)


def report(
    run_dirs: Sequence[str], out: str | None, overrides: Mapping[str, Any], progress: Progress
) -> str:
    """Draw one run's page, or a comparison of several. Returns where it is."""

    def explained(run_dir: str) -> Html:
        return draw_explanations(reopen(run_dir, overrides, False, progress), progress)

    return write_report(run_dirs, out, explained, progress)


def draw_explanations(inputs: ModelInputs, progress: Progress) -> Html:
    return choose.near_the_data(inputs.job, partial(explanations, inputs), progress)


def _to_explain(
    run_dir: str | Path, inquiry: Inquiry, overrides: Mapping[str, Any], progress: Progress
) -> ModelInputs:
    saved = open_run(run_dir)
    inquiry.table_for(saved.job)  # refuse now what would be refused after preparing
    return _with_data(saved, overrides, False, progress)


def _with_data(
    saved: SavedRun, overrides: Mapping[str, Any], trust_code: bool, progress: Progress
) -> ModelInputs:
    job, named = saved.job_with(overrides), bool(overridden({}, overrides).get("data"))
    saved.check_code(trust_code, progress)
    choose.resolve_cluster(job, progress)
    return choose.near_the_data(job, partial(prepare_saved, saved, job, named), progress)
