"""The real command, on a real Ray. Each start takes a while, so each test checks several things."""

import json
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cluster.hosts import wait_for
from tests.graphs import history, losses
from tests.launch import command


def start(tmp_path, *overrides, wrapper=()):
    job = ["demo-lrga", "cluster.workers=2", "cluster.device=cpu", "run_dir=ray"]
    return command.start(tmp_path, "train", *job, *overrides, wrapper=wrapper)


def test_two_workers_give_the_one_worker_result_and_contact_only_loopback(train, tmp_path):
    overrides = ["train.dtype=float64", "train.epochs=20"]
    process, family = start(tmp_path, *overrides, wrapper=command.tracing(tmp_path))
    output, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (0, "")
    assert "epoch 20/20" in output
    assert json.loads((tmp_path / "ray/metrics.json").read_text())["workers"] == 2
    alone = train("demo-lrga", train__dtype="float64", train__epochs=20)
    on_ray = SimpleNamespace(path=tmp_path / "ray")
    np.testing.assert_allclose(losses(on_ray), losses(alone), rtol=0, atol=1e-8)
    assert not family()
    assert not list((tmp_path / "home").iterdir())
    command.assert_only_loopback(tmp_path)


@pytest.mark.slow
def test_an_error_in_a_worker_shows_its_own_message(tmp_path):
    process, family = start(tmp_path, "train.lr=1e38")
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 1
    assert "restart" not in output
    assert re.fullmatch(r"Error: .* diverged\. .*\n", errors)
    assert not family()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_last_epoch_and_leaves_no_process(tmp_path, number):
    process, family = start(tmp_path, "train.epochs=1000000", "train.checkpoint_every=1000000")
    lines = tmp_path / "ray/history.jsonl"
    try:
        wait_for(lambda: lines.exists() and lines.stat().st_size, 300)
        process.send_signal(number)
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert (process.returncode, family()) == (128 + number, [])
    assert errors.startswith("Stopped.")
    epochs = len(history(SimpleNamespace(path=tmp_path / "ray")))
    assert f"Saved a checkpoint after epoch {epochs}." in output
    assert (tmp_path / f"ray/checkpoints/run-0/epoch-{epochs:06d}/shared.safetensors").exists()


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["command", "worker"])
def test_a_kill_leaves_no_process_and_no_success(tmp_path, victim):
    process, family = start(tmp_path, "train.epochs=1000000", "cluster.restarts=0")
    try:
        wait_for((tmp_path / "ray/checkpoints").exists, 300)
        workers = [p for p in family() if p.name().startswith("ray::DistgnnW")]
        assert len(workers) == 2
        (process if victim == "command" else workers[0]).send_signal(signal.SIGKILL)
        _, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode != 0
    assert victim == "command" or re.fullmatch(r"Error: .* resume .*\n", errors)
    wait_for(lambda: not family(), 30)
    assert not (tmp_path / "ray/metrics.json").exists()


@pytest.mark.slow
def test_doctor_passes_here_and_fails_on_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    doctor = [sys.executable, "-m", "distgnn", "doctor", f"cache_dir={tmp_path}/file/cache"]
    done = subprocess.run(doctor, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (1, "")
    assert re.findall(r"^(\w+) +failed", done.stdout, re.M) == ["disk"]
    assert re.search(r"collective +ok +2 workers", done.stdout)


def test_a_job_that_is_refused_while_ray_starts_leaves_no_process(tmp_path):
    process, family = start(tmp_path, "train.lr=-1")
    wait_for(lambda: len(family()) > 1, 60)
    _, errors = process.communicate(timeout=120)
    assert re.fullmatch(r"Error: train.lr is -1.*\n", errors)
    wait_for(lambda: not family(), 30)
