"""Checkpoints of one run: a folder for each, which any number of workers can resume from."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distgnn.cache import atomic
from distgnn.progress import Progress
from distgnn.training.state import TrainingState
from distgnn.training.tensors import DamagedFile, read_tensors, write_tensors

_KEPT = 2
_SHARED = "shared.safetensors"
# What has a row for each node is saved by its owner, beside the original ids of those rows.
_ROWS = "rows-{}.safetensors"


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
        team, tensors, target = state.team, state.tensors(), self._path(state.epoch)
        draft = target.with_name(target.name + atomic.PARTIAL)
        draft.mkdir(parents=True, exist_ok=True)
        rows = {
            key: tensors.pop(key)
            for key in list(tensors)
            if key.partition("/")[2] in state.sharded and tensors[key].ndim
        }
        if rows:
            ids = next(iter(state.sharded.values())).ids
            write_tensors(draft / _ROWS.format(team.rank), rows | {"ids": ids}, {})
            atomic.flush(draft / _ROWS.format(team.rank))
        team.each(None)
        if team.leads:
            write_tensors(
                draft / _SHARED, tensors, {"best": state.best, "shards": team.size if rows else 0}
            )
            atomic.publish(draft, target)
            for epoch in self.epochs()[_KEPT:]:
                atomic.remove(self._path(epoch))

    def resume(self, state: TrainingState, progress: Progress) -> None:
        """Bring the state to the latest checkpoint that is whole, if there is one."""
        damaged = []
        for epoch in state.team.each(self.epochs())[0]:
            try:
                self._restore(state, epoch)
                break
            except DamagedFile as error:
                progress.note(f"{error} Going back to what came before it.")
                damaged.append(self._path(epoch))
        state.team.each(None)  # nothing is removed while a worker may still be reading
        if state.team.leads:
            for path in [*damaged, *self.folder.glob(f"*{atomic.PARTIAL}")]:
                atomic.remove(path)
        state.team.each(None)  # nor while one may already be saving

    def _restore(self, state: TrainingState, epoch: int) -> None:
        tensors, notes = read_tensors(self._path(epoch) / _SHARED)
        for index in range(notes["shards"]):
            mine = next(iter(state.sharded.values())).ids.numpy()
            shard, _ = read_tensors(self._path(epoch) / _ROWS.format(index))
            _, here, there = np.intersect1d(mine, shard.pop("ids"), return_indices=True)
            for key, rows in shard.items():
                if key not in tensors:
                    tensors[key] = rows.new_empty(len(mine), rows.shape[1])
                tensors[key][here] = rows[there]
        state.restore(tensors, epoch, notes["best"])
