import numpy as np
import pytest
import torch

from distgnn.config.job import TrainConfig
from distgnn.training.optimizer import Schedule
from tests.graphs import Recorder, history, losses, predictions, random_edges, write_node_set


def test_the_rate_follows_torchs_plateau_scheduler():
    options, scores = TrainConfig(plateau=3), np.random.default_rng(0).normal(size=60).cumsum()
    optimizer = torch.optim.SGD([torch.zeros(1)], options.lr)
    oracle = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, "max", factor=0.5, patience=2, threshold=0, eps=0
    )
    schedule = Schedule(options.lr)
    for epoch, score in enumerate(scores, 1):
        schedule = schedule.after(epoch, scores[:epoch].argmax() + 1, options)
        oracle.step(score)
        assert schedule.lr == optimizer.param_groups[0]["lr"]
    assert schedule.lr < options.lr / 8
    assert not schedule.stopped


@pytest.fixture
def job(tmp_path):
    return {
        "data": {"path": write_node_set(tmp_path / "set")},
        "model": {"name": "mlp", "hidden": 8},
        "train": {"epochs": 300, "lr": 0.1, "dtype": "float64", "checkpoint_every": 2},
    }


def test_patience_ends_a_run_and_more_epochs_do_not_revive_it(train, job):
    run = train(job, train__patience=4)
    last = run.metrics["best_epoch"] + 4
    assert len(history(run)) == run.metrics["runs"][0]["epochs"] == last
    again = train(job, train__patience=4, train__epochs=400, run_dir=run.path)
    assert (len(history(again)), again.metrics["test"]) == (last, run.metrics["test"])


def test_a_resumed_run_halves_and_stops_where_an_uninterrupted_one_does(train, job, tmp_path):
    job["train"] |= {"plateau": 3, "min_lr": 0.01}
    whole = train(job)
    rates = [line["lr"] for line in history(whole)]
    assert sorted(set(rates)) == [0.0125, 0.025, 0.05, 0.1]
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at=len(rates) - 2), run_dir=tmp_path / "cut")
    resumed = train(job, run_dir=tmp_path / "cut")
    assert [line["lr"] for line in history(resumed)] == rates
    assert losses(resumed) == losses(whole)
    constant = train(job, train__plateau=0, train__epochs=len(rates))
    assert losses(constant)[-1] != losses(whole)[-1]


def test_a_perfect_score_at_once_does_not_keep_untrained_weights(train, tmp_path):
    labels = (np.arange(120) % 5 == 0).astype(int)
    features = np.random.default_rng(0).normal(size=(120, 4)) / 4 + labels[:, None]
    np.savez(
        path := tmp_path / "set.npz",
        edges=random_edges(120, 200),
        node_features=features,
        node_labels=labels,
    )
    job = {
        "data": {"path": str(path)},
        "model": {"name": "gnamrff", "order": 0},
        "train": {"epochs": 300, "patience": 10, "checkpoint_every": 2},
    }
    run = train(job)
    assert history(run)[0]["valid"] == 1
    assert (predictions(run).prediction == labels).all()
    assert len(history(run)) == run.metrics["best_epoch"] + 10 < 300
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at=4), run_dir=tmp_path / "cut")
    assert train(job, run_dir=tmp_path / "cut").metrics["runs"] == run.metrics["runs"]
