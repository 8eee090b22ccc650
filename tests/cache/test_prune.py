"""`cache prune` takes the least recently used, and never what a job is using."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from distgnn import api
from distgnn.api.given_graph import as_data
from distgnn.cache import usage
from distgnn.cache.remote import open_cache
from distgnn.cli.cache import app
from distgnn.errors import DistgnnError
from distgnn.progress import Progress
from tests.damage import contents, put
from tests.users_tables import table_job


def command(address, words):
    arguments = [*words.split(), "--cache-dir", str(address)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def entry(address, label):
    """One of 100 kB."""
    return open_cache(str(address)).get(
        "rows", [label], label, lambda w: w.add("a", np.ones(12_500))
    )


def labels(address):
    return "".join(sorted(listing.label for listing in open_cache(str(address)).list()))


def age(folder, name, days):
    os.utime(folder / usage.mark_of(name), (time.time() - days * 86_400,) * 2)


@pytest.mark.parametrize("remote", [False, True])
def test_the_least_recently_used_goes_first_and_the_users_files_stay(disk, remote):
    folder = disk / "bucket/cache"
    address = "s3://bucket/cache" if remote else folder
    for label, days in {"a": 40, "b": 5, "c": 20, "d": 10, "e": 50}.items():
        age(folder, name := entry(address, label).name, days)
    (folder / usage.mark_of(name)).unlink()  # as release 0.1.0 left it: its files' age counts
    mine = put(folder, f"entries/{name}/mine.npy", "entries/notes/old.txt")
    assert "Would remove" in command(address, "prune --older-than 1h --dry-run")
    command(address, "prune --older-than 4w")
    assert labels(address) == "bcde"
    entry(address, "c")
    command(address, "prune --max-size 250kB")
    assert labels(address) == "ce"
    command(address, "prune --max-size 1kB")
    assert labels(address) == ("c" if remote else "")  # in S3, it may still be in use
    assert mine.items() <= contents(folder).items()


def test_an_entry_stays_until_the_last_process_that_has_it_is_killed(tmp_path):
    script = "import pickle, sys; e = pickle.load(sys.stdin.buffer); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], **pipes
    ) as worker:
        worker.stdin.write(pickle.dumps(entry(tmp_path, "a")))
        worker.stdin.flush()
        worker.stdout.readline()
        entry(tmp_path, "b")
        assert "in use" in command(tmp_path, "list")
        assert "over 1kB" in command(tmp_path, "prune --max-size 1kB --older-than 0h")
        with pytest.raises(DistgnnError, match="a running job uses"):
            command(tmp_path, "remove --all")
        assert labels(tmp_path) == "a"
        worker.kill()
    command(tmp_path, "prune --older-than 0h")
    assert labels(tmp_path) == ""


def test_in_s3_a_job_renews_its_mark_and_holds_its_hosts_copy(disk, monkeypatch):
    monkeypatch.setattr(usage, "RENEW_SECONDS", 0.01)
    address, folder, host = "s3://bucket/cache", disk / "bucket/cache", disk / "host/distgnn"
    (held := entry(address, "a"))["a"]
    age(folder, held.name, 1)
    while not usage.in_use(open_cache(address).folder, held.name):
        time.sleep(0.01)
    assert "leaves 1 entries" in command(host, "prune --older-than 0h")
    del held
    assert "leaves 0 entries" in command(host, "prune --older-than 0h")


def test_a_job_holds_its_entries_and_its_copy_of_the_data_which_the_list_names(tmp_path):
    cache = tmp_path / "cache"
    job = table_job(tmp_path) | {"cache_dir": str(cache)}
    api.prepare(job, {}, Progress())
    assert {listing.data for listing in open_cache(str(cache)).list()} == {job["data"]["edges"]}
    graph = {"edges": np.array([[0, 1]]), "features": np.eye(30), "labels": np.arange(30) % 2}
    with as_data(graph, job | {"data": None}, cache) as settings:
        running = api.prepare(settings, {}, Progress())
    command(cache, "prune --older-than 0h")
    left = open_cache(str(cache)).list()
    assert [item.name.split("-")[0] for item in left] == ["copy", "graph", "hops", "partition"]
    assert {item.data for item in left} == {running.job.data.path}


@pytest.mark.parametrize("words", ["", "--older-than 30", "--max-size big", "--max-size 0GB"])
def test_a_limit_that_is_unclear_removes_nothing(tmp_path, words):
    entry(tmp_path, "a")
    with pytest.raises(DistgnnError, match=r"--older-than|--max-size"):
        command(tmp_path, f"prune {words}")
    assert labels(tmp_path) == "a"
