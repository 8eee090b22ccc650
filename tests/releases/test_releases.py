"""What each release documented still works, and what it stored still opens."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import yaml

import distgnn
from distgnn.cache.digests import key_of
from distgnn.config.files import read_job
from distgnn.errors import JobError
from tests.graphs import losses
from tests.releases.interface import exists
from tests.releases.record import HERE, jobs, move, tune

ARCHIVES = sorted(path.name for path in Path(__file__).parent.glob("*.tar.xz"))
UNTRAINED = {"labelprop", "filter", "ease"}
only_the_first = pytest.mark.parametrize("archive", ["0.1.0.tar.xz"])


def stored_runs():
    for archive in ARCHIVES:
        with tarfile.open(Path(__file__).with_name(archive)) as files:
            folders = [Path(name) for name in files.getnames() if Path(name).parent == Path("runs")]
        yield from ((archive, folder.name) for folder in sorted(folders))


RUNS = list(stored_runs())


@pytest.fixture(params=ARCHIVES)
def archive(request):
    return request.param


@pytest.fixture
def release(archive, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(archive), tmp_path, filter="data")
    move(tmp_path, HERE, str(tmp_path))
    return tmp_path


def test_this_version_is_recorded():
    assert (f"{distgnn.__version__}.tar.xz", "gnamrff") in RUNS


def test_every_command_flag_key_job_and_function_still_exists(release):
    names = json.loads((release / "interface.json").read_text())
    assert [name for name in names if not exists(name)] == []


def test_a_name_that_is_gone_would_be_noticed():
    gone = ["distgnn gone", "distgnn predict --gone", "job gone", "key gone: model.name"]
    gone += ["key gone", "key train.gone", "key search.gone", "key gcn: model.gone"]
    gone += ["python gone", "python Run.gone", "python load(gone)", "python load(overrides)"]
    assert [name for name in gone if exists(name)] == []


@pytest.mark.parametrize(("archive", "name"), RUNS)
def test_a_stored_model_predicts_what_it_did(release, name):
    run = distgnn.load(release / "runs" / name)
    stored = run.predictions()
    if "score" in stored:
        found, score = run.predict(pairs=stored[["source", "target"]]), "score"
    else:
        found, score = run.predict(), "confidence"
    pd.testing.assert_series_equal(found[score], stored[score], rtol=0, atol=1e-8)


@pytest.mark.parametrize(("archive", "name"), [run for run in RUNS if run[1] not in UNTRAINED])
def test_a_stored_run_goes_on_from_its_checkpoint_and_its_cache(release, name):
    folder = release / "runs" / name
    before = (folder / "history.jsonl").read_text().splitlines()
    run = distgnn.train(folder / "job.yaml", run_dir=str(folder), train={"epochs": 3})
    *kept, added = (folder / "history.jsonl").read_text().splitlines()
    assert (kept, json.loads(added)["epoch"]) == (before, 3)
    assert set(run.metrics["cache"].values()) == {"hit"}


def data_version(path):
    return yaml.safe_load(path.read_text())["data"].get("version", 1)


def test_a_stored_search_goes_on(release):
    before = (release / "search/trials.csv").read_text().splitlines()
    version = data_version(release / "search/best.yaml")
    tune(release, 3)
    *kept, _ = after = (release / "search/trials.csv").read_text().splitlines()
    assert (kept, len(after)) == (before, 1 + 3)
    assert read_job(release / "search/best.yaml")["data"]["version"] == version


@pytest.mark.parametrize("name", ["model.safetensors", "predictions.parquet", "metrics.json"])
def test_a_stored_run_is_restored_from_its_checkpoint(release, name):
    folder = release / "runs/gcn-lrga"
    before = distgnn.load(folder).predictions()
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    run = distgnn.train(folder / "job.yaml", run_dir=str(folder))
    for found in (run.predictions(), run.predict()):
        pd.testing.assert_frame_equal(found, before, rtol=0, atol=1e-8)


def short_job(release, name):
    """The job as its user wrote it, without the keys that the release filled in."""
    (release / "jobs").mkdir(exist_ok=True)
    job = jobs(release / "jobs")[name]
    return job | {"train": {"epochs": 3, "dtype": "float64"}, "cache_dir": str(release / "cache")}


@only_the_first
def test_a_stored_run_goes_on_with_its_own_encoding_even_without_its_cache(release):
    folder, job = release / "runs/gnamrff", short_job(release, "gnamrff")
    expected = distgnn.train(folder / "job.yaml", run_dir=str(release / "new"), train={"epochs": 3})
    shutil.rmtree(release / "cache")
    found = distgnn.train(job, run_dir=str(folder))
    assert losses(found) == pytest.approx(losses(expected), abs=1e-9)
    assert read_job(folder / "job.yaml")["data"]["version"] == 1
    with pytest.raises(JobError, match=r"only with data\.version=1"):
        distgnn.train(job, run_dir=str(folder), data={"version": 2})


def test_a_stored_model_encodes_a_new_graph_as_it_was_trained(release):
    run = distgnn.load(release / "runs/gcn-lrga")
    pd.read_csv(release / "graph/nodes.csv").drop(columns="kind").to_csv(
        release / "n.csv", index=False
    )
    found = run.predict(data={"nodes": str(release / "n.csv")})
    assert "split" not in found
    pd.testing.assert_series_equal(
        found.confidence, run.predictions().confidence, rtol=0, atol=1e-8
    )


def test_a_stored_job_repeats_its_run_in_a_new_folder(release):
    stored = distgnn.load(release / "runs/gnamrff")
    again = distgnn.train(stored.path / "job.yaml", run_dir=str(release / "again"))
    pd.testing.assert_frame_equal(again.predictions(), stored.predictions(), rtol=0, atol=1e-8)
    best = distgnn.train(release / "search/best.yaml", run_dir=str(release / "best"))
    assert data_version(best.path / "job.yaml") == data_version(release / "search/best.yaml")


def test_a_stored_job_finds_its_default_folder(release, monkeypatch):
    monkeypatch.chdir(release)
    stored = json.loads((release / "runs/gnamrff/run.json").read_text())
    name = f"tables-gnamrff-{key_of(stored['settings'], stored['data'])[:8]}"
    folder = (release / "runs/gnamrff").rename(release / "runs" / name)
    assert distgnn.train(short_job(release, "gnamrff")).path == folder
    assert distgnn.train(folder / "job.yaml", train={"epochs": 4}).path == folder
