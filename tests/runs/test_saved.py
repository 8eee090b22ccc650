"""Opening a finished run again."""

import shutil
import sys

import pandas as pd
import pytest

from distgnn import api
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DataError, JobError, StorageError
from distgnn.progress import Progress
from distgnn.runs.restore import restored_task
from distgnn.storage.checksum import dump_checked
from tests.graphs import Recorder
from tests.users_tables import EDGES, IDS, LINEAR_MODEL, node_table, table_job, write_tables


@pytest.fixture
def job(tmp_path):
    return table_job(tmp_path / "data") | {"cache_dir": str(tmp_path / "cache")}


def reopen(run, trust=False, progress=None, **overrides):
    return api.reopen(run.run_dir, overrides, trust, progress or Progress())


def test_results_are_under_the_users_ids(job, train):
    written = pd.read_parquet(train(job).path / "predictions.parquet")
    assert dict(written[["id", "label"]].values) == dict(node_table()[["id", "kind"]].values)
    links = pd.read_parquet(
        train(job, task="link", train__metric="auc").path / "predictions.parquet"
    )
    true = {frozenset(pair) for pair in EDGES}
    for source, target, label in links[["source", "target", "label"]].values:
        assert {source, target} <= set(IDS)
        assert (frozenset((source, target)) in true) == label


def test_the_best_runs_model_and_split_come_back_with_the_encoding(job, train):
    run = train(job, train__runs=3, model__embedding=2)
    inputs, written = reopen(run), pd.read_parquet(run.path / "predictions.parquet")
    with restored_task(inputs, Communicator(), Progress()) as restored:
        codes, _ = restored.predictions()["split"]
        confidence = restored.model(restored.graph).softmax(1).amax(1)
    assert confidence.tolist() == pytest.approx(
        written.confidence[restored.graph.host_ids].tolist()
    )
    assert ((codes == 2) == (written.split == "test")).all()
    notes = inputs.saved.folder.read_model()[1]
    assert notes["feature_names"] == ["a", "b", "town=Lima", "town=Oslo", "town=Rome"]
    assert notes["encoding"]["columns"][0]["knots"][-1] == pytest.approx(node_table().a.max())


def test_training_data_that_is_gone_moved_or_changed(job, train, tmp_path):
    run = train(job)
    moved = (tmp_path / "data").rename(tmp_path / "moved")
    assert reopen(run).prepared.outcomes["graph"] == "hit"
    shutil.rmtree(tmp_path / "cache" / "entries")
    with pytest.raises(DataError, match=r"neither in the cache.*add data\.edges=.*edges\.csv"):
        reopen(run)
    inputs = reopen(run, data={key: moved / f"{key}.csv" for key in ("edges", "nodes")})
    assert not inputs.new and inputs.prepared.outcomes["graph"] == "built"
    changed = write_tables(tmp_path / "data", edges=EDGES[1:])
    with pytest.raises(DataError, match="has changed since the run"):
        reopen(run)
    assert reopen(run, data=changed).new


def test_a_folder_that_cannot_be_opened_is_refused(job, train, tmp_path):
    with pytest.raises(StorageError, match="not a run folder"):
        api.reopen(tmp_path, {}, False, Progress())
    run = train(job)
    with pytest.raises(JobError, match="model was fixed in training"):
        reopen(run, model={"hidden": 4})
    saved = run.path / "job.yaml"
    saved.write_text(saved.read_text().replace("hidden: 8", "hidden: 9"))
    with pytest.raises(StorageError, match=r"job\.yaml is damaged or missing, or was edited"):
        reopen(run)
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at=1), run_dir=tmp_path / "begun")
    with pytest.raises(StorageError, match="has not finished"):
        api.reopen(tmp_path / "begun", {}, False, Progress())
    (run.path / "run.json").write_bytes(dump_checked({"format": 3}))
    with pytest.raises(StorageError, match="newer distgnn"):
        reopen(run)


def test_own_code_needs_trust_and_an_edit_is_noticed(job, train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "saved_net.py").write_text(LINEAR_MODEL)
    job["model"] = {"name": "saved_net:Net"}
    run = train(job, run_dir=None)
    del sys.modules["saved_net"]
    with pytest.raises(JobError, match="--trust-code"):
        reopen(run)
    assert "saved_net" not in sys.modules
    (tmp_path / "saved_net.py").write_text(LINEAR_MODEL.replace("(x)", "(2 * x)"))
    opening, resuming = Recorder(), Recorder()
    reopen(run, True, opening)
    train(job, resuming, run_dir=run.run_dir)
    assert any("not as it was" in note for note in opening.notes)
    assert any("has changed since" in note for note in resuming.notes)
    assert train(job, run_dir=None).run_dir != run.run_dir
    del sys.modules["saved_net"]
