"""Getting the answer from the leading worker to the file that the user named."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distgnn.errors import JobError
from distgnn.storage.address import absolute, is_remote
from distgnn.storage.atomic import PARTIAL
from distgnn.storage.folder import Folder, explaining, open_folder
from distgnn.training.saved_data import ModelInputs


def check_target(out: str, inputs: ModelInputs, pairs: str | None) -> None:
    """`out` is absolute. An earlier answer may be replaced, but nothing that this one reads."""
    saved = inputs.saved
    own = [f"{saved.folder.address}/{name}.parquet" for name in ("predictions", "ids")]
    data = [*inputs.job.data.paths().values(), *saved.job.data.paths().values()]
    read = [*own, *data, *([absolute("--pairs", pairs)] if pairs else [])]
    if out in read or out.rpartition("/")[0] in read:
        raise JobError(f"--out is {out}, which belongs to the run or its data. Name another file.")
    if not is_remote(out) and Path(out).is_dir():
        raise JobError(f"--out is {out}, which is a folder. Name a file.")


@contextmanager
def delivering(out: str, inputs: ModelInputs) -> Iterator[tuple[Folder, str]]:
    """Yields where the leader is to write. If it fails or is killed, nothing is left behind."""
    parent, _, name = out.rpartition("/")
    # A cluster's hosts may not see this machine's disk, but they do see the run folder.
    beside = inputs.saved.folder.files if inputs.job.cluster.address else None
    target, scratch = open_folder(parent or "/"), f".predict-{uuid.uuid4().hex[:8]}{PARTIAL}"
    with explaining("--out", out), target.writing(name) as draft:
        draft.touch()  # so that a place that cannot be written is refused before the work
        beside = beside or open_folder(str(draft.parent))
        try:
            yield beside / scratch, name
            with (beside / scratch).reading(name) as written:
                shutil.move(written, draft)
        finally:
            beside.remove(scratch)
