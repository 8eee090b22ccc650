"""What each worker does for `model.name: auto`: the race, and then the winner's runs."""

from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

import torch

from distgnn.auto.heats import Heats
from distgnn.auto.rules import ROUNDS, Entrant, run_race
from distgnn.config.candidates import Candidate, Race
from distgnn.config.identity import changed_settings
from distgnn.config.job import AutoJob
from distgnn.distributed.communicator import Communicator
from distgnn.errors import TrainingError
from distgnn.metrics import as_text
from distgnn.planner.plan import Planner
from distgnn.progress import Progress
from distgnn.runs.choice import Choice
from distgnn.runs.folder import RunFolder
from distgnn.runs.history import History
from distgnn.runs.writer import RunWriter
from distgnn.training.memory import worker_bytes
from distgnn.training.trainer import build_task, compute_context, train_on_worker

_TIMED_EPOCHS = 3
# A candidate whose epochs cost less than a second for each of these bytes is not worth planning.
_AMPLE_BYTES_PER_SECOND = 1 << 32


def race_on_worker(
    job: AutoJob, race: Race, folder: RunFolder, comm: Communicator, progress: Progress, stop: Event
) -> dict[str, Any]:
    """Choose a candidate, unless that was done before a worker was lost, and train it on."""
    with folder.explaining():
        choice = comm.broadcast_object(folder.choice() if comm.is_main else None)
    if not choice:
        heats = Heats(race, folder, job.model.time_budget is not None, comm, progress, stop)
        choice = _choose(job, heats)
        if comm.is_main:
            _hand_over(job, choice, heats)
        comm.barrier()
    winner, prepared = choice.left_to_train(choice.job_for(job)), race.named(choice.name).prepared
    return train_on_worker(winner, prepared, RunWriter(folder, 0), comm, progress, stop)


def _choose(job: AutoJob, heats: Heats) -> Choice:
    race = heats.race
    heats.progress.note(f"Racing {len(race.candidates)} candidates on the validation set:")
    entrants, winner, epochs = _race(job, heats)
    heats.progress.note(f"Choosing {winner.name}.")
    settings = race.named(winner.name).job.with_values("train", epochs=epochs).settings()
    results: dict[str, Any] = {
        "candidates": [_summary(entrant, entrant is winner, heats) for entrant in entrants]
    }
    if race.constant:
        results["baseline"] = {"model": race.constant.name, "valid": _score(race.constant, heats)}
    others = [_other_split(job, heats, split) for split in range(1, race.splits)]
    asked = changed_settings(job)
    return Choice(winner.name, asked, settings["model"], settings["train"], results, others)


def _race(job: AutoJob, heats: Heats) -> tuple[list[Entrant], Entrant, int]:
    """Return the entrants, the winner, and the epochs that it may train in all."""
    race, seconds = heats.race, job.model.time_budget
    entrants = [_entrant(candidate, heats) for candidate in race.candidates]
    if seconds:
        seconds /= job.train.runs
        _time(entrants, seconds * ROUNDS[0][0], heats)
    outcome = run_race(entrants, seconds or race.seconds, heats.run, race.validation_rows)
    if not outcome:
        raise TrainingError(f"No candidate could be trained. {entrants[0].failure}")
    winner, epochs = outcome
    return entrants, winner, job.given.get("train.epochs", epochs)


def _other_split(job: AutoJob, first: Heats, split: int) -> dict[str, Any]:
    """Race and train on a later run's split, whose test nodes the first race may have scored."""
    heats = replace(first, progress=Progress(), split=split, results={})

    def trained() -> dict[str, Any]:
        _, winner, epochs = _race(job, heats)
        return {"run": heats.finish(heats.race.named(winner.name), epochs)}

    if split == 1:
        first.progress.note("The runs' splits differ, so each has a race of its own:")
    run: dict[str, Any] = heats.once(first.folder.race_files, f"result-{split}", trained)["run"]
    if heats.comm.is_main:
        with heats.folder.explaining():
            heats.folder.race_files.remove(f"run-{split}")
    score = as_text(first.metric, run["valid"])
    first.progress.note(f"  run {split + 1} of {heats.race.splits}: {run['model']}, valid {score}")
    return run


def _entrant(candidate: Candidate, heats: Heats) -> Entrant:
    name, epochs = candidate.name, (candidate.trial_epochs, candidate.job.train.epochs)
    files = heats.folder_of(candidate).files
    fit = heats.once(files, "memory", partial(_fit_in_memory, candidate, heats.comm))
    if failure := fit["failure"]:
        heats.progress.note(f"  {name} is out. {failure}")
    return Entrant(name, *epochs, candidate.epoch_seconds, candidate.may_win, failure=failure)


def _fit_in_memory(candidate: Candidate, comm: Communicator) -> dict[str, Any]:
    limit, needed = min(comm.all_gather_object(worker_bytes(comm))), 0
    if comm.is_main and candidate.epoch_seconds * _AMPLE_BYTES_PER_SECOND > limit:
        job = candidate.job.with_values("cluster", device=comm.device.type)
        plan = Planner(job, candidate.prepared).plan(comm.world_size, limit)
        needed = max(worker.needed for worker in plan.workers)
    failure = f"It needs {needed / 1e9:.1f} GB, and a worker has {limit / 1e9:.1f}: add workers."
    return {"failure": failure if needed > limit else None}


def _time(entrants: list[Entrant], seconds: float, heats: Heats) -> None:
    """Learn what each entrant's epochs take. Those that there is no time for are out."""
    for entrant in (entrant for entrant in entrants if not entrant.failure):
        has_one = any(e.epochs and e.may_win and not e.failure for e in entrants)
        if has_one and sum(e.spent for e in entrants) > seconds:
            entrant.failure = "model.time_budget left no time for it."
            heats.progress.note(f"  {entrant.name} is out. {entrant.failure}")
        else:
            heats.run(entrant, min(_TIMED_EPOCHS, entrant.most_epochs))


def _summary(entrant: Entrant, chosen: bool, heats: Heats) -> dict[str, Any]:
    job = heats.race.named(entrant.name).job
    changed, uses_graph = changed_settings(job), job.model.needs_partition or bool(job.model.hops)
    settings = {key: changed[key] for key in changed if key.startswith(("model.", "train."))}
    summary = {"model": entrant.name, "valid": None, "seconds": 0.0, "epochs": 0, "chosen": chosen}
    summary |= heats.results.get(entrant.name, {})
    return summary | {"failure": entrant.failure, "uses_graph": uses_graph, "settings": settings}


def _score(untrained: Candidate, heats: Heats) -> float:
    with compute_context(untrained.job):
        task = build_task(untrained.job, untrained.prepared, heats.comm, 0)
        with torch.no_grad():
            return task.evaluate()["valid"]


def _hand_over(job: AutoJob, choice: Choice, heats: Heats) -> None:
    """Make the folder that of the winner's job, with its first run where the race left it."""
    winner, own = choice.job_for(job), heats.folder_of(heats.race.named(choice.name))
    with heats.folder.explaining():
        own.checkpoints(0).copy_to(heats.folder.checkpoints(0), winner.train.epochs)
        if winner.train.tensorboard:
            runs = choice.left_to_train(winner).train.runs
            heats.progress.start_training(runs, winner.train.epochs, heats.metric)
            for line in History(own.files).records:
                heats.progress.epoch(line)
        heats.folder.adopt(choice, winner)
