"""From run folders to a page in a file."""

import re
from collections.abc import Callable, Sequence

from distgnn.errors import DistgnnError, JobError
from distgnn.progress import Progress
from distgnn.report.comparison import comparison
from distgnn.report.effort import effort, setup
from distgnn.report.markup import Html
from distgnn.report.page import Section, notice, page
from distgnn.report.record import Record, read_record
from distgnn.report.results import results
from distgnn.report.scores import headline, learning
from distgnn.storage.address import absolute
from distgnn.storage.folder import explaining, open_folder

NAME, COMPARISON = "report.html", "comparison.html"
_has_explanations = re.compile(rb'<h2>Explanations</h2>(?!<p class="notice">)').search

Explain = Callable[[str], Html]
"""Given the address of a finished G-NAMRFF run, its `explanations`."""


def write_report(
    run_dirs: Sequence[str], out: str | None, explain: Explain, progress: Progress
) -> str:
    """One run's page, or a comparison of several. Returns where it is."""
    if out is not None and not out.lower().endswith((".html", ".htm")):
        raise JobError(f"--out is {out}, but must name a file that ends in .html.")
    records = list({r.folder.address: r for r in map(read_record, run_dirs)}.values())
    alone = len(records) == 1
    default = f"{records[0].folder.address}/{NAME}" if alone else COMPARISON
    target = absolute("--out", out or default)
    parent, _, name = target.rpartition("/")
    folder = open_folder(parent or "/")
    content = _run_page(records[0], explain, progress) if alone else comparison(records)
    with explaining("run_dir" if alone and not out else "--out", target):
        may_lose = alone and not out and records[0].metrics and not _has_explanations(content)
        if may_lose and _has_explanations(folder.read(name) or b""):
            progress.note(f"The run's {NAME} has them, so it stays as it is.")
        else:
            folder.write(name, content)
    return target


def report_quietly(run_dir: str, explain: Explain, progress: Progress) -> None:
    """For the end of a run, which has succeeded whatever happens here."""
    try:
        progress.note(f"The report is {write_report([run_dir], None, explain, progress)}")
    except Exception as error:
        progress.note(f"The run is complete, but {NAME} could not be drawn: {_reason(error)}")


def _run_page(record: Record, explain: Explain, progress: Progress) -> bytes:
    explained = None
    if record.metrics and record.job["model"].get("name") == "gnamrff":
        try:
            explained = Section("Explanations", explain(record.folder.address))
        except Exception as error:  # the rest of the page is still worth having
            progress.note(missing := f"The explanations cannot be drawn. {_reason(error)}")
            explained = Section("Explanations", notice(missing))
    sections = [learning(record), explained, results(record), effort(record), setup(record)]
    return page(record.title, record.folder.address, headline(record), sections)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, DistgnnError) else f"{type(error).__name__}: {error}"
