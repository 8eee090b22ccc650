"""What a user sees when a job cannot run, or is asked to stop."""

import re
import signal

import pytest

from tests.cluster.conftest import WORKER
from tests.cluster.hosts import DISK, wait_for
from tests.cluster.store import BUCKET

pytestmark = pytest.mark.slow

OWN_MODEL = """
from torch import nn
from distgnn.nn import GCNLayer

class Mine(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = GCNLayer(inputs, outputs)

    def forward(self, graph, x):
        return self.layer(graph, x)
"""


def failure(job, *overrides, **options):
    status, output = job.start(*overrides, **options).finish()
    assert status == 1, output
    assert job.read("metrics.json") is None
    (message,) = re.findall(r"^Error: .*", output, re.M)
    return message


def test_three_hosts_train_a_users_own_model_as_one_worker_does(cluster, train, monkeypatch):
    home = cluster.laptop.disk / "home"
    (home / "shipped_model.py").write_text(OWN_MODEL)
    monkeypatch.syspath_prepend(home)
    job = cluster.job()
    job.settings["model"]["name"] = "shipped_model:Mine"
    status, output = job.start("model.name=shipped_model:Mine").finish()
    assert status == 0, output
    assert job.assert_as_alone(train).workers == 3


def test_a_job_is_watched_and_stopped_by_id_and_keeps_its_folder_meanwhile(cluster):
    job = cluster.job(epochs=10**6, checkpoint_every=10**6)
    status, output = job.start("--no-wait", "cluster.workers=2").finish()
    assert status == 0, output

    def ask(command, name=None):
        done = cluster.laptop.distgnn(command, name or output.split()[-1], "--address", cluster.url)
        return done.returncode, done.stdout + done.stderr

    wait_for(lambda: job.read("history.jsonl"), 600, 1)
    assert ask("status") == (0, "running\n")
    assert "Another process is training" in failure(job, "cluster.workers=1", attached=True)
    assert ask("stop") == (0, "stopped\n")
    assert f"Saved a checkpoint after epoch {job.saved()}." in ask("logs")[1]
    assert len(job.read("history.jsonl").splitlines()) == job.saved()
    assert ask("status")[0] != 0
    assert "has no job other" in ask("status", "other")[1]


def test_ctrl_c_on_an_attached_command_saves_and_the_same_command_resumes(cluster, train):
    job = cluster.job("link", epochs=40, checkpoint_every=1000)
    job.start("cluster.workers=2", attached=True).wait_for(lambda: "epoch 1/" in job.output)
    cluster.head.processes("distgnn train")[-1].send_signal(signal.SIGINT)
    status, output = job.finish()
    assert status == 130, output
    assert "Saved a checkpoint" in output
    status, output = job.start("cluster.workers=1", attached=True).finish()
    assert status == 0, output
    assert "Resuming after" in output
    job.assert_as_alone(train)


def test_a_hung_worker_ends_in_a_time_out_and_a_restart(cluster, train):
    job = cluster.job(epochs=100).start("cluster.workers=2", "cluster.timeout=40")
    job.wait_for(job.saved)
    cluster.processes(WORKER)[-1].suspend()
    status, output = job.finish()
    assert status == 0, output
    assert "did not answer within cluster.timeout" in output
    job.assert_as_alone(train)


def test_an_error_in_the_job_is_shown_and_not_retried(cluster):
    job = cluster.job()
    assert "training diverged" in failure(job, "train.lr=1.0e+300", "cluster.workers=2")
    assert "restart" not in job.output


def test_a_request_that_cannot_be_met_says_what_there_is(cluster):
    message = failure(cluster.job(), "cluster.workers=4")
    assert re.search("asks for 4 .* room for 3: it has 3 CPU and 0 GPU", message)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        (f"cache_dir={DISK}/cache", "cache_dir is /mnt/cache, which the hosts do not share"),
        (f"run_dir={DISK}/run", "run_dir is /mnt/run, which the hosts do not share"),
        (f"data.path={DISK}/nothing", "does not exist on any host"),
        (f"data.path=s3://{BUCKET}/nothing", "there is nothing at"),
    ],
)
def test_storage_that_cannot_serve_is_found_before_training(cluster, override, expected):
    job = cluster.job()
    assert expected in failure(job, override)
    assert "Starting" not in job.output


@pytest.mark.parametrize(
    "environment", [{"RAY_AUTH_TOKEN": "not-the-token"}, {"RAY_AUTH_MODE": "disabled"}]
)
def test_a_cluster_refuses_a_submission_without_its_token(cluster, environment):
    job = cluster.job()
    assert "RAY_AUTH_TOKEN" in failure(job, environment=environment)
    assert "not-the-token" not in job.output
