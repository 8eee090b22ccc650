"""What the folders of a run and of a search have in common.

Each has one JSON record, which carries its own checksum and lists those of the other files under
"files". So the other files stay plain JSON, YAML, CSV and Parquet.
"""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from threading import Event
from typing import Any

from distgnn.errors import StorageError
from distgnn.progress import Progress
from distgnn.storage.atomic import PARTIAL
from distgnn.storage.checksum import checksum, dump_checked, file_checksum, load_checked
from distgnn.storage.folder import Folder, explaining

FORMAT = 2
Checksums = dict[str, str | None]
"""By file name. A file of format 1 has None."""


@dataclass(frozen=True)
class OutputFolder:
    files: Folder

    @property
    def address(self) -> str:
        return self.files.address

    def explaining(self) -> AbstractContextManager[None]:
        return explaining("run_dir", self.address)

    @contextmanager
    def _held(self, activity: str, lost: Event, progress: Progress) -> Iterator[None]:
        with self.files.claimed(lost, progress) as held:
            if not held:
                raise StorageError(
                    f"Another process is {activity} in {self.address}. Wait for it, or set run_dir."
                )
            yield

    @contextmanager
    def _reading_record(self, name: str) -> Iterator[dict[str, Any]]:
        """Yield the folder's record. A failure to use it reports it as damaged."""
        try:
            stored = json.loads(content := self.files.read(name) or b"")
            if stored["format"] != 1 or "files" in stored:
                stored = load_checked(content)
            if stored["format"] > FORMAT:
                raise StorageError(f"{self.address} is from a newer distgnn. Upgrade to open it.")
            # A folder goes on with the defaults of the release that began it.
            yield {"first_format": stored["format"]} | stored
        except (ValueError, KeyError, TypeError):
            raise StorageError(
                f"{self.address}/{name} is damaged, so the folder's job and data are no longer "
                "known. Restore that file from a backup, or train again in a new folder."
            ) from None

    def _write_record(self, name: str, record: Mapping[str, Any]) -> None:
        self.files.write(name, dump_checked({**record, "format": FORMAT}) + b"\n")

    def _write_text(self, name: str, text: str) -> Checksums:
        self.files.write(name, text.encode())
        return {name: checksum(text.encode())}

    def _keep_changed(self, names: Iterable[str], written: Checksums, progress: Progress) -> None:
        """Copy aside each file that is not as it was written, since the change may be a user's."""
        for name in names:
            with self.files.reading(name) as path:
                found = path.is_file() and file_checksum(path)
                if found and written.get(name, "") not in (None, found):
                    with self.files.writing(copy := f"changed-{found[:8]}-{name}") as draft:
                        shutil.copyfile(path, draft)
                    progress.note(f"{name} is not as distgnn wrote it, and is kept as {copy}.")

    def _remove_drafts(self, of: Iterable[str]) -> None:
        for name in self.files.names():
            if (draft := re.fullmatch(rf"(.+)\.[0-9a-f]{{8}}\{PARTIAL}", name)) and draft[1] in of:
                self.files.remove(name)

    def _refusal(self, problem: str) -> StorageError:
        return StorageError(
            f"{self.address}{problem}. Set run_dir to a new folder, or leave it out to get one."
        )


def differing_key(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> str | None:
    keys = (key for key in theirs.keys() | ours.keys() if theirs.get(key) != ours.get(key))
    return min(keys, default=None)


def both_values(key: str, theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> str:
    return f"its {key} is {theirs.get(key, 'the default')}, not {ours.get(key, 'the default')}"
