"""Callbacks get each epoch once, in the calling process, and end a run at the same epoch."""

import os

import numpy as np
import pandas as pd
import pytest

import distgnn
from distgnn.errors import JobError, TrainingError
from tests.graphs import history, losses, predictions
from tests.users_tables import table_job


@pytest.fixture
def job(tmp_path):
    job = table_job(tmp_path / "data") | {"run_dir": str(tmp_path / "run")}
    return job | {"train": {"epochs": 9, "dtype": "float64", "checkpoint_every": 2}}


def after_five(record):
    return np.int64(record["epoch"]) >= 5


def test_a_run_that_is_ended_is_the_shorter_run(job, tmp_path):
    keys, seen = {"eval_every": 2, "runs": 2}, []
    run = distgnn.train(job, train=keys, callbacks=[after_five, seen.append, lambda _: "receipt"])
    short = distgnn.train(job, train=keys | {"epochs": 5}, run_dir=str(tmp_path / "short"))
    assert run.metrics["runs"] == short.metrics["runs"]
    assert [line["loss"] for line in seen] == losses(run) == losses(short)
    pd.testing.assert_frame_equal(predictions(run), predictions(short))
    assert losses(distgnn.train(job, train=keys | {"epochs": 20})) == losses(short)


def test_a_finished_run_says_that_it_was_cut_short_or_calls_nothing(job, tmp_path, caplog):
    distgnn.train(job, callbacks=[after_five])
    distgnn.train(job, run_dir=str(tmp_path / "whole"))
    assert "finished" not in caplog.text
    assert distgnn.train(job).metrics["ended_by_callback"]
    assert "already finished, cut short by a callback" in caplog.text
    distgnn.train(job, callbacks=[after_five], run_dir=str(tmp_path / "whole"))
    assert "already finished, so no callback is called" in caplog.text


def test_after_a_failure_they_get_each_epoch_from_the_first(job):
    def tracker(record):
        if record["epoch"] == 4:
            raise ConnectionError("the server is away")

    with pytest.raises(TrainingError, match="tracker failed at epoch 4: ConnectionError: the serv"):
        distgnn.train(job, callbacks=[tracker])
    run = distgnn.train(job, callbacks=[(seen := []).append, after_five])
    assert seen == history(run) and [line["epoch"] for line in seen] == [1, 2, 3, 4, 5]
    with pytest.raises(JobError, match="must be a list of functions"):
        distgnn.train(job, callbacks=tracker)


@pytest.mark.slow
def test_they_get_the_epochs_of_autos_winner_alone(job):
    job |= {"model": {"name": "auto"}, "train": {"patience": 0, "epochs": 400}}
    run = distgnn.train(job, callbacks=[(seen := []).append, after_five])
    winner = next(entry for entry in run.metrics["candidates"] if entry["chosen"])
    assert seen == history(run) and len(seen) == winner["epochs"] < 400


@pytest.mark.slow
def test_on_ray_they_run_here_and_end_the_run_at_the_same_epoch(job, tmp_path):
    smoothing, places = 0.1, []

    def loss(outputs, labels):
        return (smoothing - outputs.log_softmax(1)).gather(1, labels[:, None])[:, 0]

    keys = {
        "train": {"loss": loss},
        "callbacks": [after_five, lambda _: places.append(os.getpid())],
    }
    run = distgnn.train(job, cluster={"workers": 2, "device": "cpu"}, **keys)
    assert places == [os.getpid()] * 5 and run.metrics["workers"] == 2
    alone = distgnn.train(job, run_dir=str(tmp_path / "alone"), **keys)
    np.testing.assert_allclose(losses(run), losses(alone), atol=1e-8)
