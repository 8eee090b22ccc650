"""`model.name: auto`, from the job to its run folder."""

import json
import signal
from operator import attrgetter

import numpy as np
import pytest
from typer.testing import CliRunner

import distgnn
from distgnn import api
from distgnn.auto import worker
from distgnn.cli.main import app
from distgnn.config.files import read_job
from distgnn.errors import JobError, StorageError, TrainingError
from distgnn.progress import Progress
from distgnn.tasks.node import NodeTask
from distgnn.tasks.portfolios import node
from tests.data.writers import write_ogb_nodes
from tests.graphs import Recorder, losses, predictions, random_edges

NODES = 90
LABELS = np.random.default_rng(0).choice(3, NODES, p=[0.5, 0.3, 0.2])
TRAIN, VALID, TEST = np.split(np.arange(NODES), 3)


def write_set(folder, labels=LABELS):
    features = (np.random.default_rng(1).normal(size=(NODES, 4)) + np.eye(4)[LABELS]).round(3)
    edges = random_edges(NODES, 200)
    return str(write_ogb_nodes(folder, edges, features, labels, TRAIN, VALID, TEST))


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A budget that gives each round a few epochs."""
    monkeypatch.setattr(node, "budget", lambda *_: 0.25)
    data = {"path": write_set(tmp_path / "set")}
    return {"data": data, "train": {"dtype": "float64"}}


def course(run):
    keys = ("model", "valid", "epochs", "chosen")
    return [[candidate[key] for key in keys] for candidate in run.metrics["candidates"]]


def test_the_winner_is_an_ordinary_run_and_the_same_on_any_workers(train, job):
    run = train(job)
    raced = run.metrics["candidates"]
    (winner,) = (candidate for candidate in raced if candidate["chosen"])
    assert min(candidate["epochs"] for candidate in raced) < winner["epochs"] < len(losses(run))
    assert read_job(run.path / "job.yaml")["train"]["dtype"] == "float64"
    # Its job, trained in one go, is the oracle for all the stopping and going on.
    assert losses(train(run.path / "job.yaml")) == losses(run)
    assert distgnn.load(run.path).predict().equals(predictions(run))
    majority = np.mean(LABELS[VALID] == np.bincount(LABELS[TRAIN]).argmax())
    assert run.metrics["baseline"] == {"model": "majority class", "valid": majority}
    page = (run.path / "report.html").read_text()
    assert "majority class" in page
    assert "ignores the graph" in page
    for workers in (2, 3):
        spread = train(job, cluster__workers=workers)
        assert course(spread) == course(run)
        np.testing.assert_allclose(losses(spread), losses(run), rtol=0, atol=1e-8)


def test_test_labels_change_no_choice_and_no_prediction(train, job, tmp_path):
    labels = LABELS.copy()
    labels[TEST] = (labels[TEST] + 1) % 3
    run, other = train(job), train(job, data__path=write_set(tmp_path / "other", labels))
    assert run.metrics["test"] != other.metrics["test"]
    assert course(other) == course(run)
    assert predictions(other).drop(columns="label").equals(predictions(run).drop(columns="label"))


def test_a_later_splits_test_labels_change_nothing_in_its_run(train, tmp_path, monkeypatch):
    monkeypatch.setattr(node, "budget", lambda *_: 0.1)
    # The second split tests on the nodes that the first validates on.
    masks = np.eye(3, dtype=bool).repeat(NODES // 3, axis=1)
    arrays = {"train_masks": masks[[0, 0]], "val_masks": masks[[1, 2]], "test_masks": masks[[2, 1]]}
    arrays["node_features"] = np.random.default_rng(1).normal(size=(NODES, 4)) + np.eye(4)[LABELS]
    arrays["edges"] = np.array(random_edges(NODES, 200)).reshape(-1, 2)

    def trained(name, labels, **more):
        np.savez(tmp_path / f"{name}.npz", node_labels=labels, **arrays)
        return train(
            {"data": {"path": str(tmp_path / f"{name}.npz")}, "train": {"runs": 2}}, **more
        )

    folder = tmp_path / "run"
    run = trained("set", LABELS, run_dir=folder)
    other = trained("other", np.where(masks[1], (LABELS + 1) % 3, LABELS))
    (first, second), (other_first, other_second) = run.metrics["runs"], other.metrics["runs"]
    assert first["model"] != other_first["model"]  # so one race for both would have leaked
    assert second["test"] != other_second["test"]
    assert second | {"test": 0} == other_second | {"test": 0}
    assert run.metrics["test"] == pytest.approx((first["test"] + second["test"]) / 2)
    assert distgnn.load(folder).predict().equals(predictions(run))
    assert "Each split" in (folder / "report.html").read_text()
    longer = train(folder / "job.yaml", run_dir=folder, train__epochs=run.metrics["epochs"] + 1)
    assert longer.metrics["runs"][1:] == [second]


def test_a_command_goes_on_from_wherever_it_was_stopped(train, job, tmp_path, monkeypatch):
    steps, evaluate, folder = [], NodeTask.evaluate, tmp_path / "run"
    stops = set()

    def counted(task):
        steps.append(1)
        if len(steps) in stops:
            signal.raise_signal(signal.SIGINT)
        return evaluate(task)

    monkeypatch.setattr(NodeTask, "evaluate", counted)
    whole, total = train(job), len(steps)
    stops |= {total + 5, total + total // 2, 2 * total - 1}
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            train(job, run_dir=folder)
        assert not (folder / "metrics.json").exists()
        api.report([str(folder)], None, {}, Progress())
    run = train(job, run_dir=folder)
    assert len(steps) == 2 * total  # no epoch was trained twice
    assert (course(run), losses(run)) == (course(whole), losses(whole))
    assert [path.name for path in (folder / "checkpoints").iterdir()] == ["run-0"]

    seen = Recorder()
    assert train(job, seen, run_dir=folder).metrics == run.metrics
    assert "already finished" in seen.notes[-1]
    (folder / "metrics.json").write_text("{")
    assert course(train(job, run_dir=folder)) == course(run)
    more = run.metrics["epochs"] + 2
    longer = train(folder / "job.yaml", run_dir=folder, train__epochs=more)
    assert (len(losses(longer)), course(longer)) == (more, course(run))
    assert train(job, run_dir=folder).metrics == longer.metrics
    with pytest.raises(StorageError, match=r"its train\.lr is the default, not 0\.01"):
        train(job, run_dir=folder, train__lr=0.01)


def test_only_candidates_with_the_users_keys_may_win(job):
    given = {"model.order": 1, "train.lr": 0.02, "train.epochs": 7, "data.folds": 3}
    *able, baseline = api.prepare(job, given, Progress()).race.candidates
    assert len(able) > 1
    assert all(candidate.job.model.order == 1 for candidate in able)
    assert (baseline.job.model.name, baseline.may_win) == ("mlp", False)
    trains = {(c.job.train.lr, c.job.train.epochs, c.job.train.runs) for c in (*able, baseline)}
    assert trains == {(0.02, 7, 3)}
    only = api.prepare(job, {"model.frequencies": 5}, Progress())
    assert (only.race, only.job.model.name, only.job.model.frequencies) == (None, "gnamrff", 5)
    with pytest.raises(JobError, match=r"model\.layers is 0"):
        api.prepare(job, {"model.layers": 0}, Progress())


def test_gnamrff_cannot_win_with_a_width_that_it_has_no_use_for(job):
    raced = api.prepare(job, {"model.hidden": 8}, Progress()).race.candidates
    assert {c.job.model.hidden for c in raced} == {8}
    assert "gnamrff" not in {c.name for c in raced}


@pytest.mark.parametrize("key", ["model.label_inputs", "train.batch_size"])
def test_a_candidate_that_would_ignore_a_key_cannot_win(job, key):
    value, seen = True if key.startswith("model") else 16, Recorder()
    able = [c for c in api.prepare(job, {key: value}, seen).race.candidates if c.may_win]
    assert len(able) > 1
    assert all(attrgetter(key)(candidate.job) == value for candidate in able)
    assert not any("Ignoring" in note for note in seen.notes)


def test_candidates_that_diverge_or_do_not_fit_are_out(train, job, monkeypatch):
    evaluate = NodeTask.evaluate

    def diverging(task):
        return {"valid": np.nan} if task.graph.partition else evaluate(task)

    with monkeypatch.context() as patch:
        patch.setattr(NodeTask, "evaluate", diverging)
        run = train(job, train__epochs=2)
    assert "diverged" in run.metrics["candidates"][0]["failure"]
    assert "is out" in (run.path / "report.html").read_text()
    monkeypatch.setattr(worker, "worker_bytes", lambda _: 1000)
    with pytest.raises(TrainingError, match=r"No candidate could be trained\. It needs"):
        train(job, model__order=1)


def test_a_spent_time_budget_still_gives_a_model(train, job):
    run = train(job, model__time_budget=1e-6, train__runs=2)
    first, *others = run.metrics["candidates"]
    assert (first["chosen"], run.metrics["epochs"], len(run.metrics["runs"])) == (True, 3, 2)
    assert all("time_budget" in other["failure"] for other in others)


def test_commands_need_no_job_file(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def output(command, *more):
        given = [command, f"data.path={job['data']['path']}", "train.epochs=1", *more]
        return CliRunner().invoke(app, given, catch_exceptions=False).stdout

    assert "Its candidates train one at a time" in output("plan")
    assert "was still improving" in output("train")
    (metrics,) = tmp_path.glob("runs/*-auto-*/metrics.json")
    assert json.loads(metrics.read_text())["epochs"] == 1
    tuned = output("tune", "search.trials=2", "search.parallel=1", "search.grid=null")
    assert "already finished" in tuned  # the race, whose winner it tunes
    (best,) = tmp_path.glob("runs/*-search-*/best.yaml")
    assert read_job(best)["model"]["name"] == read_job(metrics.parent / "job.yaml")["model"]["name"]
