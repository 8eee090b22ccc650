import pickle
import re
import sys
from pathlib import Path

import pytest

from distgnn.config.files import overridden, parse_overrides, read_job, shipped_jobs, to_yaml
from distgnn.config.validate import validate
from distgnn.errors import JobError
from distgnn.models.base import DataInfo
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
        ("model.name=gcnn", "Did you mean gcn?"),
        ("model.name=7", "model.name is 7, which is not a model"),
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


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.name=nets/sage.py:Net", "such as nets.sage:MyModel"),
        ("model.name=sage.py:Net", "such as nets.sage:MyModel"),
        ("model.name='sage:'", "a module and a class"),
        ("model.name=nets.Net", "or my_module:MyModel for a class of your own"),
        ("model.width=4", "write model.args.width."),
        ("model.args=[4]", "model.args is [4], but must be a section of keys"),
        ("model.args.rate=.nan", "model.args.rate is nan, but must be a finite number"),
        ("model.args.loop=&a [*a]", "model.args.loop"),
    ],
)
def test_a_bad_setting_of_an_own_model_is_named(override, message):
    with pytest.raises(JobError, match=re.escape(message)):
        load("model.name=my:Model", override)


def test_arguments_that_stand_for_a_huge_value_are_refused():
    value = [0]
    for _ in range(60):
        value = [value, value]
    with pytest.raises(JobError, match=r"model\.args\.sizes is over 64 KB"):
        validate(LEAST | {"model": {"name": "my:Model", "args": {"sizes": value}}}, Recorder())


def test_keys_that_do_not_reach_an_own_models_constructor_are_noted():
    seen = Recorder()
    job = load("model.name=my:Model", "model.layers=2", "model.hidden=8", progress=seen)
    job.model.resolve(job, DataInfo("set", features=3, classes=2), seen)
    assert "write model.args.layers" in seen.notes[0]
    assert "set model.args.hidden" in seen.notes[1]


def test_an_own_models_job_is_saved_read_and_sent_without_running_its_code(tmp_path, monkeypatch):
    (tmp_path / "untrusted").mkdir()
    for name in ("__init__", "net"):
        (tmp_path / "untrusted" / f"{name}.py").write_text("raise AssertionError('imported')")
    monkeypatch.chdir(tmp_path)
    job = load("model.name=untrusted.net:Net", "model.args={sizes: [8, 4]}", "model.args.rate=1e-3")
    assert job.model.args == {"sizes": [8, 4], "rate": 0.001}
    (tmp_path / "job.yaml").write_text(to_yaml(job.settings()))
    assert validate(read_job(tmp_path / "job.yaml"), Recorder()) == job
    sent, digest = pickle.dumps(job), job.model.code_digest()
    (tmp_path / "untrusted" / "net.py").write_text("raise AssertionError('changed')")
    assert job.model.code_digest() != digest
    monkeypatch.chdir(tmp_path.parent)
    assert job.model.code_path() is None
    assert pickle.loads(sent).model.code_path() == tmp_path / "untrusted"
    assert "untrusted" not in sys.modules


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


def test_the_docs_name_every_shipped_job():
    page = "".join(path.read_text() for path in (Path(__file__).parents[2] / "docs").glob("*.md"))
    assert [name for name in shipped_jobs() if f"`{name}`" not in page] == []
