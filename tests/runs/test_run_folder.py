import json
import shutil
import statistics

import numpy as np
import pytest
import yaml
from safetensors.torch import load_file

from distgnn.errors import DistgnnError, JobError, StorageError, TrainingError
from tests.graphs import Recorder, history, losses, predictions, write_node_set
from tests.shared_data import shared


@pytest.fixture
def job(tmp_path):
    return {
        "data": {"path": write_node_set(tmp_path / "set")},
        "model": {"name": "gcn", "hidden": 8, "lrga_rank": 2},
        "train": {"epochs": 12, "checkpoint_every": 3, "dtype": "float64"},
    }


def test_the_files_agree_with_each_other_and_with_ogb(train, job):
    from ogb.nodeproppred import Evaluator

    run = train(job, train__eval_every=5)
    metrics, table = json.loads((run.path / "metrics.json").read_text()), predictions(run)
    evaluated = [line for line in history(run) if "valid" in line]
    assert [line["epoch"] for line in evaluated] == [5, 10, 12]
    best = max(evaluated, key=lambda line: line["valid"])
    assert metrics["best_epoch"] == best["epoch"]
    assert list(table) == ["id", "split", "label", "prediction", "confidence"]
    assert table.id.tolist() == list(range(120))
    assert set(table.label) == {5, 15, 25}
    assert table.confidence.between(1 / 3, 1).all()
    for part in ("valid", "test"):
        rows = table[table.split == part]
        given = {"y_true": rows[["label"]].to_numpy(), "y_pred": rows[["prediction"]].to_numpy()}
        assert metrics[part] == best[part] == Evaluator("ogbn-arxiv").eval(given)["acc"]
    weights = load_file(run.path / "model.safetensors")
    assert metrics["parameters"] == sum(t.numel() for k, t in weights.items() if "running" not in k)
    assert metrics["epoch_seconds"] == statistics.median(
        line["seconds"] for line in history(run)[1:]
    )


def test_the_saved_job_is_complete_and_repeats_the_run(train, job):
    run = train(job)
    assert yaml.safe_load((run.path / "job.yaml").read_text())["model"]["dropout"] == 0.5
    assert losses(train(run.path / "job.yaml")) == losses(run)


def test_several_runs_are_the_single_runs_of_consecutive_seeds(train, job):
    singles = [train(job, train__seed=seed) for seed in (4, 5, 6)]
    run, scores = train(job, train__seed=4, train__runs=3), [s.metrics["test"] for s in singles]
    assert run.metrics["test"] == pytest.approx(np.mean(scores))
    assert run.metrics["test_std"] == pytest.approx(np.std(scores, ddof=1))
    assert predictions(run).equals(predictions(max(singles, key=lambda s: s.metrics["valid"])))


def test_several_runs_take_a_sets_splits_in_turn(train):
    job = {"data": {"path": shared("geom-gcn/cornell")}, "model": {"name": "mlp", "hidden": 8}}
    both = train(job, train__epochs=2, train__runs=2)
    assert losses(both)[2:] == losses(train(job, train__epochs=2, train__seed=1, data__split=1))


@pytest.mark.parametrize(("stop_at", "workers", "first"), [(2, 1, 1), (8, 1, 7), (8, 3, None)])
def test_an_interrupted_run_resumes_to_the_same_result(
    train, job, tmp_path, stop_at, workers, first
):
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at), run_dir=tmp_path / "run")
    assert not (tmp_path / "run/metrics.json").exists()
    seen = Recorder()
    resumed, whole = (
        train(job, seen, run_dir=tmp_path / "run", cluster__workers=workers),
        train(job),
    )
    assert next(iter(seen.epochs), None) == first
    np.testing.assert_allclose(losses(resumed), losses(whole), rtol=0, atol=1e-8)
    assert resumed.metrics["runs"] == whole.metrics["runs"]


def test_more_epochs_extend_a_run_and_fewer_are_refused(train, job):
    run = train(job, train__epochs=5, train__runs=2)
    longer = train(job, train__runs=2, run_dir=run.path)
    expected = train(job, train__runs=2)
    assert sorted(losses(longer)) == sorted(losses(expected))
    assert len(list((run.path / "checkpoints/run-0").iterdir())) == 2
    with pytest.raises(JobError, match="has done 12"):
        train(job, train__epochs=5, train__runs=2, run_dir=run.path)
    assert json.loads((run.path / "metrics.json").read_text()) == longer.metrics


@pytest.mark.parametrize("ending", [b"", bytes(100)], ids=["truncated", "zeroed"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(train, job, ending):
    run = train(job, train__epochs=9)
    for file in (run.path / "checkpoints/run-0/epoch-000009").iterdir():
        file.write_bytes(file.read_bytes()[:-100] + ending)
    seen = Recorder()
    assert losses(train(job, seen, run_dir=run.path)) == losses(train(job))
    assert seen.epochs[0] == 7
    assert any("damaged" in note for note in seen.notes)


@pytest.mark.parametrize("eval_every", [2, 8])
def test_where_a_run_stopped_before_does_not_affect_its_scores(train, job, tmp_path, eval_every):
    def scores(run):
        return [line.get("valid") for line in history(run)], run.metrics["runs"]

    job["train"]["eval_every"] = eval_every
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at=5), run_dir=tmp_path / "run")
    for epochs in (3, 11):
        resumed = train(job, train__epochs=epochs, run_dir=tmp_path / "run")
        assert scores(resumed) == scores(train(job, train__epochs=epochs))
    assert json.loads((tmp_path / "run/metrics-epoch-3.json").read_text())["epochs"] == 3


@pytest.mark.parametrize(("epochs", "message"), [(2, "has done 12"), (20, "no checkpoint")])
def test_a_finished_run_without_its_checkpoints_is_not_overwritten(train, job, epochs, message):
    run = train(job)
    shutil.rmtree(run.path / "checkpoints")
    with pytest.raises(DistgnnError, match=message):
        train(job, train__epochs=epochs, run_dir=run.path)
    assert len(history(run)) == 12


def test_another_job_does_not_adopt_checkpoints_that_lost_their_history(train, job, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at=5), run_dir=tmp_path / "run")
    (tmp_path / "run/history.jsonl").unlink()
    with pytest.raises(StorageError, match="different run"):
        train(job, train__seed=5, run_dir=tmp_path / "run")


def test_the_users_own_files_stay_and_all_results_are_equally_readable(train, job, tmp_path):
    (tmp_path / "thesis.pdf.partial").touch()
    train(job, run_dir=tmp_path)
    names = ("thesis.pdf.partial", "model.safetensors", "metrics.json")
    assert len({(tmp_path / name).stat().st_mode for name in names}) == 1


def test_link_settings_on_a_node_job_are_ignored_aloud(train, job):
    run, seen = train(job), Recorder()
    train(job, seen, train__steps=7, run_dir=run.path)
    assert "Ignoring train.steps: it is for link prediction." in seen.notes


def test_a_finished_run_is_not_trained_again(train, job):
    run, seen = train(job), Recorder()
    assert train(job, seen, run_dir=run.path).metrics == run.metrics
    assert not seen.epochs


def test_another_job_or_other_data_never_overwrites_a_run(train, job, tmp_path):
    run = train(job)
    before = {path: path.read_bytes() for path in run.path.rglob("[!.]*.*")}
    with pytest.raises(StorageError, match=r"train\.lr is the default, not 0\.5"):
        train(job, train__lr=0.5, run_dir=run.path)
    write_node_set(tmp_path / "set", seed=1)
    with pytest.raises(StorageError, match="other data"):
        train(job, run_dir=run.path)
    assert {path: path.read_bytes() for path in run.path.rglob("[!.]*.*")} == before


def test_a_folder_with_the_users_own_job_file_is_left_alone(train, job, tmp_path):
    (tmp_path / "job.yaml").write_text("mine")
    with pytest.raises(StorageError, match="not a run"):
        train(job, run_dir=tmp_path)
    assert (tmp_path / "job.yaml").read_text() == "mine"


def test_a_run_in_progress_refuses_a_second(train, job, tmp_path):
    class Intruder(Recorder):
        def epoch(self, record):
            train(job, run_dir=tmp_path / "run")

    with pytest.raises(StorageError, match="Another process"):
        train(job, Intruder(), run_dir=tmp_path / "run")


def test_the_default_folder_follows_the_settings_that_matter(train, job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = train(job, run_dir=None).path
    assert first.parent == tmp_path / "runs"
    assert train(job, run_dir=None, train__epochs=13, cluster__threads=1).path == first
    assert train(job, run_dir=None, model__hidden=9).path != first


@pytest.mark.parametrize("workers", [1, 2])
def test_a_diverged_run_fails_and_reports_no_success(train, job, tmp_path, workers):
    with pytest.raises(TrainingError, match=r"at epoch \d+.*train\.lr"):
        train(job, train__lr=1e300, run_dir=tmp_path / "run", cluster__workers=workers)
    assert not (tmp_path / "run/metrics.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("cora-gcn", 0.80), ("cora-gnamrff", 0.79)])
def test_the_cora_jobs_reach_their_accuracy(train, name, least):
    run = train(name, data__path=shared("planetoid/cora"), train__runs=5)
    assert run.metrics["test"] >= least
