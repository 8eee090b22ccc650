"""Checkpoints of one run: a folder for each, which any number of workers can resume from."""

import re
from dataclasses import dataclass
from pathlib import Path

from distgnn.cache import atomic
from distgnn.progress import Progress
from distgnn.training.state import TrainingState
from distgnn.training.tensors import DamagedFile, open_tensors, write_tensors

_KEPT = 2
_SHARED = "shared.safetensors"


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def epochs(self) -> list[int]:
        """The saved epochs, latest first."""
        names = (re.fullmatch(r"epoch-(\d+)", path.name) for path in self.folder.glob("*"))
        return sorted((int(name[1]) for name in names if name), reverse=True)

    def _path(self, epoch: int) -> Path:
        return self.folder / f"epoch-{epoch:06d}"

    def save(self, state: TrainingState) -> None:
        if not state.team.leads:
            return
        with atomic.atomically(self._path(state.epoch)) as draft:
            draft.mkdir(parents=True)
            write_tensors(draft / _SHARED, state.tensors(), {"best": state.best})
        for epoch in self.epochs()[_KEPT:]:
            atomic.remove(self._path(epoch))

    def resume(self, state: TrainingState, progress: Progress) -> None:
        """Bring the state to the latest checkpoint that is whole, if there is one."""
        damaged = []
        for epoch in state.team.each(self.epochs())[0]:
            try:
                with open_tensors(self._path(epoch) / _SHARED) as (file, notes):
                    tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            except DamagedFile as error:
                progress.note(f"{error} Going back to what came before it.")
                damaged.append(self._path(epoch))
                continue
            state.restore(tensors, epoch, notes["best"])
            break
        state.team.each(None)  # nothing is removed while a worker may still be reading
        if state.team.leads:
            for path in [*damaged, *self.folder.glob(f"*{atomic.PARTIAL}")]:
                atomic.remove(path)
