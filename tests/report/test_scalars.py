import json
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from distgnn.errors import JobError
from distgnn.progress import Progress
from distgnn.report import scalars
from distgnn.storage.local import LocalFolder
from tests.users_tables import table_job


@pytest.mark.parametrize("appends", [True, False])
def test_tensorboard_reads_the_history_of_an_extended_run(train, tmp_path, monkeypatch, appends):
    if not appends:  # as to an object store
        monkeypatch.setattr(scalars, "LocalFolder", type(None))
    job = table_job(tmp_path) | {"run_dir": str(tmp_path / "run")}
    options = {"run_dir": job["run_dir"], "train__runs": 2, "train__eval_every": 2}
    train(job, train__epochs=2, train__tensorboard=True, **options)
    run = train(job, train__epochs=5, train__tensorboard=True, **options)
    history = [json.loads(line) for line in (run.path / "history.jsonl").read_text().splitlines()]
    for number in range(2):
        events = EventAccumulator(str(run.path / f"tensorboard/run-{number}")).Reload()
        for tag, key in {"train/loss": "loss", "valid/accuracy": "valid"}.items():
            lines = [line for line in history if line["run"] == number and key in line]
            assert [event.step for event in events.Scalars(tag)] == [
                line["epoch"] for line in lines
            ]
            values = [event.value for event in events.Scalars(tag)]
            assert values == pytest.approx([line[key] for line in lines])
    assert train(job, train__epochs=5, **options).metrics == run.metrics


def test_epochs_that_are_done_again_replace_the_lost_ones(tmp_path):
    job = SimpleNamespace(train=SimpleNamespace(tensorboard=True))
    with scalars.with_scalars(job, LocalFolder(tmp_path), Progress()) as progress:
        for epoch, loss in [(1, 8.0), (2, 7.0), (3, 6.0), (2, 5.0), (3, 4.0)]:
            progress.epoch({"run": 0, "epoch": epoch, "loss": loss})
        progress.epoch({"run": 0, "epoch": 3, "loss": 4.0, "valid": 0.5})
    events = EventAccumulator(str(tmp_path / "tensorboard/run-0")).Reload()
    assert [(e.step, e.value) for e in events.Scalars("train/loss")] == [(1, 8), (2, 5), (3, 4)]
    assert [(e.step, e.value) for e in events.Scalars("valid/score")] == [(3, 0.5)]


def test_a_missing_tensorboard_is_named_before_any_work(train, tmp_path, monkeypatch):
    monkeypatch.setattr(scalars, "find_spec", lambda _: None)
    with pytest.raises(JobError, match=r"distgnn\[tensorboard\]"):
        train(table_job(tmp_path), train__tensorboard=True)
    assert not list(tmp_path.glob("run*"))
