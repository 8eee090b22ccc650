"""Checkpoints of one run: a folder for each, which any number of workers can resume from.

Each worker saves its rows of the sharded parameters, with their original ids. The rest goes in one
shared file, which lists the others. It is written last and marks the checkpoint as complete, since
object storage has no atomic rename.
"""

import json
import re
import shutil
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.progress import Progress
from distgnn.storage.folder import Folder
from distgnn.training.state import Position, TrainingState
from distgnn.training.tensors import DamagedFile, read_tensors, write_tensors

_KEPT = 2
_SHARED = "shared.safetensors"


@dataclass(frozen=True)
class Checkpoints:
    folder: Folder

    def positions(self) -> list[Position]:
        """List the complete checkpoints, latest first."""
        return [at for at in self._started() if self.folder.has(f"{_name(at)}/{_SHARED}")]

    def up_to(self, epochs: int) -> list[Position]:
        return [at for at in self.positions() if at <= Position(epochs, 0)]

    def prune(self, finished_epochs: int) -> None:
        """Keep the latest checkpoints, and the one that restores a finished run's results."""
        for position in set(self.positions()[_KEPT:]) - set(self.up_to(finished_epochs)[:1]):
            self._remove(position)

    def copy_to(self, other: "Checkpoints", epochs: int) -> None:
        """Replace the other's checkpoints by the latest of these within `epochs`."""
        for position in other._started():
            other._remove(position)
        for position in self.up_to(epochs)[:1]:
            source, target = self.folder / _name(position), other.folder / _name(position)
            for name in sorted(source.names(), key=lambda name: name == _SHARED):
                with source.reading(name) as path, target.writing(name) as draft:
                    shutil.copyfile(path, draft)

    def _started(self) -> list[Position]:
        names = (re.fullmatch(r"epoch-(\d+)(?:-step-(\d+))?", name) for name in self.folder.names())
        return sorted((Position(int(n[1]), int(n[2] or 0)) for n in names if n), reverse=True)

    def save(self, state: TrainingState, history: list[dict[str, Any]]) -> None:
        """Save the state, with the main worker's record of each epoch so far."""
        comm, tensors, target = state.comm, state.tensors(), self.folder / _name(state.position)
        rows = {
            key: tensors.pop(key)
            for key in list(tensors)
            if key.partition("/")[2] in state.sharded and tensors[key].ndim
        }
        shards = []
        if rows:
            name = f"rows-{comm.rank}-{uuid.uuid4().hex[:8]}.safetensors"
            write_tensors(target, name, rows | {"ids": next(iter(state.sharded.values())).ids}, {})
            shards = comm.all_gather_object(name)
        if comm.is_main:
            text = bytearray(json.dumps(history).encode())  # a header is limited in size
            tensors["history"] = torch.frombuffer(text, dtype=torch.uint8)
            write_tensors(target, _SHARED, tensors, state.notes() | {"shards": shards})

    def resume(
        self, state: TrainingState, epochs: int, progress: Progress
    ) -> list[dict[str, Any]] | None:
        """Bring the state to the latest whole checkpoint within `epochs`, if there is one.

        Returns the history up to there, or None for a checkpoint of format 1, which has none.
        """
        comm = state.comm
        history: list[dict[str, Any]] | None = []
        usable = comm.broadcast_object(self.up_to(epochs) if comm.is_main else None)
        while usable:
            damage = None
            try:
                tensors, notes = self._read(state, usable[0])
            except DamagedFile as error:
                damage = str(error)
            if not (damage := next(filter(None, comm.all_gather_object(damage)), None)):
                text = tensors.pop("history", None)
                history = text if text is None else json.loads(text.numpy().tobytes())
                state.restore(tensors, notes)
                break
            progress.note(f"{damage} Going back to what came before it.")
            del usable[0]
        if comm.is_main:
            for position in set(self._started()) - set(usable):
                if position <= Position(epochs, 0):  # later ones are an unfinished extension's
                    self._remove(position)
        comm.barrier()  # or a new checkpoint could be removed too
        return history

    def _read(self, state: TrainingState, at: Position) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, notes = read_tensors(self.folder / _name(at), _SHARED)
        for name in notes["shards"]:
            mine = next(iter(state.sharded.values())).ids.numpy()
            shard, _ = read_tensors(self.folder / _name(at), name)
            _, here, there = np.intersect1d(mine, shard.pop("ids"), return_indices=True)
            for key, rows in shard.items():
                if key not in tensors:
                    tensors[key] = rows.new_empty(len(mine), rows.shape[1])
                tensors[key][here] = rows[there]
        return tensors, notes

    def _remove(self, position: Position) -> None:
        self.folder.remove(f"{_name(position)}/{_SHARED}")
        self.folder.remove(_name(position))


def _name(position: Position) -> str:
    return f"epoch-{position.epoch:06d}" + (f"-step-{position.step:06d}" if position.step else "")
