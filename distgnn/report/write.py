"""Writes the report of one run, or a comparison of several."""

import re
from collections.abc import Callable, Sequence

from markupsafe import Markup

from distgnn.config.files import as_typed, to_yaml
from distgnn.errors import DistgnnError, JobError
from distgnn.progress import Progress
from distgnn.report.candidates import candidates
from distgnn.report.comparison import comparison
from distgnn.report.page import SIGNATURE, Section, facts, notice, page, panel, tag
from distgnn.report.record import Record, read_record
from distgnn.report.results import results
from distgnn.report.scores import headline, learning
from distgnn.report.timing import timing
from distgnn.storage.address import absolute
from distgnn.storage.folder import Folder, explaining, open_folder

NAME, COMPARISON = "report.html", "comparison.html"
_shows_explanations = re.compile(rb'<h2>Explanations</h2>(?!<p class="notice">)').search

Explain = Callable[[str], Markup]
"""Draws the explanations of the finished run at an address."""


def write_report(
    run_dirs: Sequence[str],
    out: str | None,
    explain: Explain,
    progress: Progress,
    overwrite: bool = False,
) -> str:
    """Write one run's page, or a comparison of several. Returns its address."""
    if out is not None and not out.lower().endswith((".html", ".htm")):
        raise JobError(f"--out is {out}, but must name a file that ends in .html.")
    records = list({r.folder.address: r for r in map(read_record, run_dirs)}.values())
    alone = len(records) == 1
    default = f"{records[0].folder.address}/{NAME}" if alone else COMPARISON
    target = absolute("--out", out or default)
    parent, _, name = target.rpartition("/")
    folder = open_folder(parent or "/")
    with explaining("run_dir" if alone and not out else "--out", target):
        if not (overwrite or may_replace(folder, name)):
            raise JobError(
                f"distgnn did not write {target}. Give `distgnn report` another --out, or add "
                "--overwrite to replace it."
            )
        content = _run_page(records[0], explain, progress) if alone else comparison(records)
        may_lose = alone and not out and records[0].metrics and not _shows_explanations(content)
        if may_lose and _shows_explanations(folder.read(name) or b""):
            progress.note(f"The run's {NAME} has them, so it stays as it is.")
        else:
            folder.write(name, content)
    return target


def may_replace(folder: Folder, name: str) -> bool:
    """Whether there is no such file, or it is a page that distgnn drew."""
    content = folder.read(name)
    return content is None or f'<footer class="note">{SIGNATURE} '.encode() in content


def report_quietly(run_dir: str, explain: Explain, progress: Progress) -> None:
    """Write a finished run's report. A failure is only a note, since the run has succeeded."""
    try:
        progress.note(f"The report is {write_report([run_dir], None, explain, progress)}")
    except Exception as error:
        progress.note(f"The run is complete, but {NAME} could not be drawn: {_reason(error)}")


def _run_page(record: Record, explain: Explain, progress: Progress) -> bytes:
    explained = None
    if record.has_explanations:
        try:
            explained = Section("Explanations", explain(record.folder.address))
        except Exception as error:  # the rest of the page is still worth having
            progress.note(missing := f"The explanations cannot be drawn. {_reason(error)}")
            explained = Section("Explanations", notice(missing))
    sections = [candidates(record), learning(record), explained, results(record)]
    sections += [timing(record), _job_section(record)]
    return page(record.title, record.folder.address, headline(record), sections)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, DistgnnError) else f"{type(error).__name__}: {error}"


def _job_section(record: Record) -> Section:
    chosen = facts((key, as_typed(value)) for key, value in record.chosen.items())
    whole = tag("details", tag("summary", "Every setting"), tag("pre", to_yaml(record.job)))
    panels = [panel("Settings", chosen, whole)]
    if record.metrics:
        note = "A hit means that an earlier run had built it."
        panels.append(panel("Cache", facts(record.metrics["cache"].items()), note=note))
        panels.append(panel("Versions", facts(record.metrics["versions"].items())))
    return Section("Job", tag("div.beside.narrow", *panels))
