import re
from pathlib import Path

import pytest

from distgnn.errors import JobError
from distgnn.job.files import overridden, parse_overrides, read_job, shipped_jobs, to_yaml
from distgnn.job.validate import validate
from distgnn.models.catalogue import MODELS
from tests.graphs import Recorder

LEAST = {"data": {"name": "demo"}, "model": {"name": "gcn"}}


def load(*overrides, progress=None):
    return validate(overridden(LEAST, parse_overrides(overrides)), progress or Recorder())


@pytest.mark.parametrize("name", shipped_jobs())
def test_shipped_jobs_are_valid_and_survive_being_saved(name, tmp_path):
    seen = Recorder()
    job = validate(read_job(name), seen)
    (tmp_path / "job.yaml").write_text(to_yaml(job.settings()))
    assert validate(read_job(tmp_path / "job.yaml"), seen) == job
    assert not seen.notes


def test_overrides_are_yaml_values():
    job = load(
        "train.lr=1e-3", "data.split=[0.5, 0.25, 0.25]", "model={layers: 2}", "run_dir=2026-01-31"
    )
    assert (job.train.lr, job.data.split, job.model.layers) == (0.001, (0.5, 0.25, 0.25), 2)
    assert job.run_dir.endswith("/2026-01-31")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Unknown key train.epoch. Did you mean train.epochs?"),
        ("modle.name=gcn", "Unknown key modle. Did you mean model?"),
        ("lr=0.1", "Did you mean train.lr?"),
        ("train.dropout=0.1", "Did you mean model.dropout?"),
        ("train.epochs=many", "train.epochs is 'many', but must be a whole number."),
        ("train.epochs=true", "train.epochs is True, but must be a whole number."),
        ("train.epochs=2.5", "must be a whole number"),
        ("train.epochs=0", "train.epochs is 0, but must be at least 1."),
        ("train.lr=.nan", "must be a finite number"),
        ("model.dropout=1", "model.dropout is 1.0"),
        ("model.name=gnc", "Did you mean gcn?"),
        ("model.name=", "model.name is missing"),
        ("model=gcn", "such as model.name"),
        ("cluster.device=gpu", "must be auto, cpu or cuda"),
        ("data.split=[1, 2]", "a whole number or a list of 3 numbers"),
        ("run_dir=7", "Put it in quotes."),
        ("train.lr", "must be key=value"),
        ("train.lr=[", "Invalid YAML in the value of train.lr"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(JobError, match=re.escape(message)):
        load(override)


def test_another_models_keys_are_ignored_aloud():
    seen = Recorder()
    assert load("model.name=gnamrff", "model.layers=3", progress=seen).model.order == 4
    assert seen.notes == ["Ignoring model.layers: gnamrff has no such setting."]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_job_files_from_windows_are_read(tmp_path, encoding):
    (tmp_path / "job.yaml").write_bytes("train:\r\n  lr: 1e-3\r\n".encode(encoding))
    assert read_job(tmp_path / "job.yaml") == {"train": {"lr": 0.001}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"train:\n  lr: 1\n  lr: 2\n", "line 3: lr is set twice"),
        (b"", "must hold keys and values"),
        (b"\xff\x00\x01", "Save it as UTF-8"),
        (b"a: !!python/object/apply:os.getcwd []", "Invalid YAML"),
    ],
)
def test_a_bad_job_file_is_named(tmp_path, content, message):
    (tmp_path / "job.yaml").write_bytes(content)
    with pytest.raises(JobError, match=message) as caught:
        read_job(tmp_path / "job.yaml")
    assert "job.yaml" in str(caught.value)


def test_a_missing_job_suggests_a_shipped_one():
    with pytest.raises(JobError, match="Did you mean cora-gcn"):
        read_job("cora-gcnn")


def test_the_docs_name_every_key_and_shipped_job():
    page = "".join(path.read_text() for path in (Path(__file__).parents[2] / "docs").glob("*.md"))
    settings = [load(f"model.name={name}").settings() for name in MODELS]
    keys = {
        key for job in settings for part in job.values() if isinstance(part, dict) for key in part
    }
    assert [key for key in keys if f"\n| `{key}` |" not in page] == []
    assert [name for name in shipped_jobs() if f"`{name}`" not in page] == []
