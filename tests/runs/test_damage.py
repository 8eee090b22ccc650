"""No damage to a run folder changes a result, and no run destroys what it did not write."""

import json
import shutil
from functools import partial
from itertools import product
from pathlib import Path
from random import Random

import pytest

import distgnn
from distgnn import api
from distgnn.config.files import read_job
from distgnn.config.identity import changed_settings
from distgnn.config.validate import validate
from distgnn.errors import JobError, StorageError
from distgnn.progress import Progress
from distgnn.storage.local import LocalFolder
from distgnn.tasks.base import PredictRequest
from distgnn.training.tensors import DamagedFile, read_tensors
from tests.cache.conftest import disk  # noqa: F401
from tests.damage import DAMAGES, contents, put
from tests.graphs import Recorder, history
from tests.users_tables import table_job


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # for speed
    job = table_job(tmp_path / "data")
    job["model"]["embedding"] = 2
    job["train"] |= {"epochs": 4, "checkpoint_every": 2}
    return job


def outcome(run):
    lines = [(line["run"], line["epoch"], line["loss"], line["valid"]) for line in history(run)]
    weights = read_tensors(LocalFolder(run.path), "model.safetensors")[0]
    tables = [(run.path / f"{name}.parquet").read_bytes() for name in ("predictions", "ids")]
    runs = json.loads((run.path / "metrics.json").read_text())["runs"]
    return lines, {name: tensor.tolist() for name, tensor in weights.items()}, tables, runs


def damaged_copies(whole):
    """Damage each file in each way, always at the same address. Yield the file's name."""
    random, original = Random(0), shutil.copytree(whole, whole.with_name("original"))
    for name, damage in product(contents(original), DAMAGES.values()):
        shutil.rmtree(whole)
        shutil.copytree(original, whole)
        damage(whole / name, random)
        yield Path(name).name


def identity_in(path):
    try:
        return changed_settings(
            validate(read_job(path) | {"cluster": None, "cache_dir": None}, Progress())
        )
    except JobError:
        return None


def test_a_reader_gets_the_undamaged_result_or_the_files_name(train, job, tmp_path):
    run, page = train(job), tmp_path / "page.html"
    readers = [
        lambda: distgnn.load(run.path).metrics,
        lambda: run.predictions().to_csv(),
        lambda: run.predict(data={"nodes": str(tmp_path / "new.csv")}).to_csv(),
        lambda: Path(api.report([run.run_dir], str(page), {}, Progress())).read_bytes(),
    ]
    shutil.copy(job["data"]["nodes"], tmp_path / "new.csv")  # a new graph needs ids.parquet
    expected, refused = [read() for read in readers], set()
    identity = identity_in(run.path / "job.yaml")
    for name in damaged_copies(run.path):
        if name == "job.yaml" and identity_in(run.path / name) == identity:
            continue  # a user may edit the paths and the cluster section
        for read, undamaged in zip(readers, expected, strict=True):
            try:
                assert read() == undamaged, name
            except StorageError as error:
                assert name in str(error)
                refused.add(name)
    tables = {"predictions.parquet", "ids.parquet", "history.jsonl"}
    assert refused == tables | {"run.json", "job.yaml", "metrics.json", "model.safetensors"}


@pytest.mark.parametrize("case", ["repeated", "extended", "interrupted"])
def test_training_again_gives_the_undamaged_result(train, job, tmp_path, case, monkeypatch):
    monkeypatch.setattr("distgnn.api.jobs.report_quietly", lambda *_: None)  # for speed
    folder, epochs = tmp_path / "run", 4 if case == "repeated" else 6
    expected = outcome(train(job, train__epochs=epochs))
    if case == "interrupted":
        with pytest.raises(KeyboardInterrupt):
            train(job, Recorder(stop_at=5), train__epochs=epochs, run_dir=folder)
    else:
        train(job, run_dir=folder)
    for name in damaged_copies(folder):
        if name == "run.json":
            with pytest.raises(StorageError, match=name):
                train(job, train__epochs=epochs, run_dir=folder)
        else:
            assert outcome(train(job, train__epochs=epochs, run_dir=folder)) == expected, name
            assert distgnn.load(folder).metrics["epochs"] == epochs


def test_a_lost_model_is_restored_without_training(train, job):
    run, seen = train(job, train__runs=2), Recorder()
    before = contents(run.path)["metrics.json"], outcome(run)
    (run.path / "model.safetensors").unlink()
    train(job, seen, train__runs=2, run_dir=run.path)
    assert (contents(run.path)["metrics.json"], outcome(run)) == before
    assert not seen.epochs and any("model.safetensors" in note for note in seen.notes)


def test_an_edit_that_leaves_the_run_the_same_is_no_damage(train, job, tmp_path):
    run, seen = train(job), Recorder()
    answer, saved = run.predict(), run.path / "job.yaml"
    text = saved.read_text().replace("epochs: 4", "epochs: 5")
    saved.write_text(text.replace(read_job(saved)["cache_dir"], str(tmp_path)) + "# A note.\n")
    assert distgnn.load(run.path).predict().equals(answer)
    assert "epochs: 4" in Path(api.report([run.run_dir], None, {}, Progress())).read_text()
    train(saved, seen, run_dir=run.path)
    assert seen.epochs == [5] and not any("damaged" in note for note in seen.notes)


def test_the_job_is_restored_without_a_checkpoint(train, job):
    run = train(job)
    before = (run.path / "job.yaml").read_bytes()
    shutil.rmtree(run.path / "checkpoints")
    put(run.path, "job.yaml")
    train(job, run_dir=run.path)
    assert (run.path / "job.yaml").read_bytes() == before


@pytest.mark.parametrize("lost", ["model.safetensors", "metrics.json"])
def test_a_finished_run_is_restored_during_an_extension(train, job, lost):
    run, restoring, extending = train(job), Recorder(), Recorder()
    before = outcome(run)
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at=11), train__epochs=12, run_dir=run.path)
    (run.path / lost).unlink()
    assert outcome(train(job, restoring, run_dir=run.path)) == before
    longer = train(job, extending, train__epochs=12, run_dir=run.path)
    assert outcome(longer) == outcome(train(job, train__epochs=12))
    assert not restoring.epochs and extending.epochs[0] >= 11


def test_a_finished_run_draws_its_missing_report(train, job):
    page = train(job).path / "report.html"
    before = page.read_bytes()
    page.unlink()
    train(job, run_dir=page.parent)
    assert page.read_bytes() == before


def test_a_damaged_record_gives_advice_that_suits_a_reader(train, job):
    put(folder := train(job).path, "run.json")
    with pytest.raises(StorageError, match=r"run\.json is damaged.* from a backup"):
        distgnn.load(folder)


def test_the_checksum_of_tensors_covers_their_types(train, job):
    path = train(job).path / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(b"F64", b"I64", 1))
    with pytest.raises(DamagedFile):
        read_tensors(LocalFolder(path.parent), path.name)


def test_a_finished_run_stays_usable_until_its_extension_has_finished(train, job):
    class InTheSecondRun(Recorder):
        def epoch(self, record):
            if record["run"] == 1:
                raise KeyboardInterrupt

    job["train"]["runs"] = 2
    run = train(job)
    before, answer = contents(run.path), run.predict()
    with pytest.raises(KeyboardInterrupt):
        train(job, InTheSecondRun(), train__epochs=12, run_dir=run.path)
    assert run.predict().equals(answer)
    assert train(job, run_dir=run.path).metrics == run.metrics
    api.report([run.run_dir], None, {}, Progress())
    for name in ("job.yaml", "model.safetensors", "predictions.parquet", "report.html"):
        assert contents(run.path)[name] == before[name]
    longer = train(job, train__epochs=12, run_dir=run.path)
    assert outcome(longer) == outcome(train(job, train__epochs=12))
    assert not list(run.path.glob("changed-*"))


def test_a_run_loses_no_file_that_the_user_wrote_or_edited(train, job, tmp_path):
    folder, seen = tmp_path / "run", Recorder()
    mine = put(folder, "report.html", "job.yaml.old.partial", "metrics-epoch-4.json")
    train(job, seen, run_dir=folder)
    put(folder, "job.yaml", "predictions.parquet", content=b"edited")
    train(job, train__epochs=5, run_dir=folder)
    assert contents(folder).items() >= mine.items()
    assert any("did not write" in note for note in seen.notes)
    assert [path.read_bytes() for path in folder.glob("changed-*")] == [b"edited"] * 2


def test_a_run_and_its_output_in_a_bucket_are_checked_too(train, job, disk):  # noqa: F811
    run, bucket = train(job, run_dir="s3://bucket/run"), disk / "bucket"
    predict = partial(api.predict, run.run_dir, "s3://bucket/a.csv", PredictRequest(), {}, False)
    predict(Progress())
    before = (bucket / "a.csv").read_bytes()
    DAMAGES["flip"](bucket / "run/model.safetensors", Random(0))
    with pytest.raises(StorageError, match=r"s3://bucket/run/model\.safetensors"):
        predict(Progress())
    train(job, run_dir=run.run_dir)
    predict(Progress())
    assert (bucket / "a.csv").read_bytes() == before
    put(bucket, "a.csv")
    with pytest.raises(JobError, match="--overwrite"):
        predict(Progress())
