"""A model that the package has never heard of gets every command, with no edit to the package."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import yaml
from torch import nn
from typer.testing import CliRunner

import distgnn
from distgnn import api
from distgnn.cli.main import app
from distgnn.graph.view import FEATURES
from distgnn.launch import choose
from distgnn.models.base import Model
from distgnn.models.layers.activation import ReluDropout
from distgnn.models.registry import MODELS
from distgnn.models.trained import TrainedConfig
from distgnn.progress import Progress
from tests.graphs import Recorder, losses, predictions
from tests.users_tables import table_job, write_collection


@dataclass(frozen=True, kw_only=True)
class ToyConfig(TrainedConfig):
    teleport: float = 0.2

    search_space = {"model.teleport": {"range": [0.05, 0.9]}}  # noqa: RUF012

    def build(self, inputs, outputs):
        return Toy(self, inputs, outputs)


class Toy(Model):
    """An MLP, and two steps of personalised PageRank."""

    def __init__(self, config, inputs, outputs):
        super().__init__()
        self.teleport, self.activation = config.teleport, ReluDropout(config.dropout)
        self.first, self.last = nn.Linear(inputs, config.hidden), nn.Linear(config.hidden, outputs)

    def forward(self, graph, x=FEATURES):
        whole = graph.whole
        z = h = self.last(self.activation(whole, self.first(whole.select(x))))
        for _ in range(2):
            z = (1 - self.teleport) * whole.aggregate(z, "symmetric") + self.teleport * h
        return graph.select(z)


@pytest.fixture(params=["one graph", "collection"])
def job(request, tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "toy", ToyConfig)
    settings = {"epochs": 4, "checkpoint_every": 2, "dtype": "float64"}
    if request.param == "collection":
        data, settings["batch_size"] = write_collection(tmp_path) | {"label": "kind"}, 4
    else:
        data = table_job(tmp_path / "data")["data"]
    cluster = {"workers": 2, "device": "cpu"}
    return {
        "data": data,
        "model": {"name": "toy", "hidden": 8},
        "train": settings,
        "cluster": cluster,
    }


def test_it_trains_resumes_and_predicts(train, job):
    alone, run = train(job, cluster__workers=1), train(job)
    assert len(set(losses(run))) == 4
    np.testing.assert_allclose(losses(run), losses(alone), rtol=0, atol=1e-8)

    begun, seen = train(job, train__epochs=2), Recorder()
    train(job, seen, run_dir=begun.run_dir, train__epochs=3, cluster__workers=1)
    assert seen.epochs == [3]
    resumed = train(job, run_dir=begun.run_dir)
    np.testing.assert_allclose(losses(resumed), losses(alone), rtol=0, atol=1e-8)

    again = distgnn.load(run.run_dir).predict(cluster=job["cluster"])
    pd.testing.assert_frame_equal(again, predictions(alone), rtol=0, atol=1e-8)


def test_it_tunes_over_its_own_space(train, job, tmp_path, monkeypatch):
    def one_after_another(search, *_):
        def launch(scheduler, progress, stop):
            for number, work in scheduler.ready():
                scheduler.record(number, choose.launcher(search.job)(work, progress, stop))

        return launch

    monkeypatch.setattr(choose, "trial_launcher", one_after_another)
    tuned = api.tune(job, {"search.trials": 3, "run_dir": str(tmp_path / "search")}, Progress())
    assert [trial.state for trial in tuned.trials] == ["complete"] * 3
    assert len({trial.values["model.teleport"] for trial in tuned.trials}) == 3
    best = train(f"{tuned.address}/best.yaml")
    assert (best.metrics["workers"], best.metrics["valid"]) == (2, tuned.best.valid)


def test_it_is_planned(job, tmp_path):
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    result = CliRunner().invoke(app, ["plan", str(tmp_path / "job.yaml")], catch_exceptions=False)
    rows = [line for line in result.stdout.splitlines() if line.startswith(("0 ", "1 "))]
    assert len(rows) == 2
    assert all("MB" in row for row in rows)
