"""Object storage and full disks, with one worker and no Ray."""

import json
import sys

import pytest

from tests.cluster.hosts import DISK, wait_for
from tests.cluster.store import BUCKET

pytestmark = pytest.mark.slow

FETCH_A_QUARTER = """
import sys, numpy as np
from distgnn.cache.remote import open_cache
rows = np.arange(2**23, dtype=np.int64).reshape(-1, 64)
entry = open_cache(sys.argv[1]).get("rows", [], "rows", lambda writer: writer.add("rows", rows))
part = range(len(rows) // 2, len(rows) * 3 // 4)
assert (entry.part("rows", part)[part] == rows[part]).all()
"""


def train_on(host, job, *overrides):
    (host.disk / "home" / job.file).write_text(job.text)
    command = ["-m", "distgnn", "train", job.file, "cluster.workers=1", *overrides]
    return host.start(sys.executable, *command)


def ended(process):
    output, errors = process.communicate(timeout=600)
    assert "Traceback" not in errors, errors
    return process.returncode, output + errors


def test_a_host_copies_only_the_rows_that_it_needs_and_only_once(cluster):
    builder, reader = cluster.others
    command = [sys.executable, "-c", FETCH_A_QUARTER, f"s3://{BUCKET}/quarters"]

    def received():
        links = json.loads(reader.must("ip", "-j", "-s", "link", "show", "eth0"))
        return links[0]["stats64"]["rx"]["bytes"] / 2**20

    builder.must(*command)
    counts = [received()]
    for _ in range(2):
        reader.must(*command)
        counts.append(received())
    assert 16 <= counts[1] - counts[0] < 28  # of 64 MiB
    assert counts[2] - counts[1] < 1


def test_two_hosts_that_start_together_on_one_cache_both_succeed(cluster, train):
    jobs = [cluster.job(), cluster.job()]
    cache = f"cache_dir=s3://{BUCKET}/cache-{jobs[0].name}"
    started = [train_on(*pair, cache) for pair in zip(cluster.others, jobs, strict=True)]
    for process, job in zip(started, jobs, strict=True):
        status, output = ended(process)
        assert status == 0, output
        job.assert_as_alone(train)


def test_a_damaged_entry_and_a_truncated_checkpoint_in_the_store_lose_nothing(cluster, train):
    job, store, (first, second) = cluster.job(), cluster.store, cluster.others
    cache = f"cache-{job.name}"
    where = f"cache_dir=s3://{BUCKET}/{cache}"
    assert ended(train_on(first, job, where, "train.epochs=4"))[0] == 0
    newest = f"{job.folder}/checkpoints/run-0/epoch-000004/shared.safetensors"
    store.write(newest, store.read(newest)[:-100])
    (entry,) = (name for name in store.names(f"{cache}/entries") if name.startswith("partition"))
    folder = f"{cache}/entries/{entry}"
    (digest,) = set(store.names(folder)) - {"entry.json"}
    array = f"{folder}/{digest}/indices.npy"
    store.write(array, store.read(array)[:-8] + b"damaged!")
    for host in cluster.others:
        host.must("rm", "-rf", ".cache/distgnn")

    status, output = ended(train_on(second, job, where))
    assert status == 1
    assert "is damaged, and has been dropped" in output
    status, output = ended(train_on(second, job, where))
    assert status == 0, output
    assert "Resuming after epoch 2." in output
    job.assert_as_alone(train)


def test_a_full_disk_loses_no_checkpoint(cluster, train):
    job, host, small = cluster.job(epochs=300), cluster.others[0], f"{DISK}/small"
    host.must("mkdir", small)
    host.must("mount", "-t", "tmpfs", "-o", "size=2m", "small", small)
    process = train_on(host, job, f"run_dir={small}/run")
    saved = ["sh", "-c", f"ls {small}/run/checkpoints/run-0/*/shared.safetensors"]
    wait_for(lambda: host.run(*saved).returncode == 0, 600, 0.02)
    while process.poll() is None:  # again and again, since old checkpoints give their room back
        host.run("sh", "-c", f"cat /dev/zero >> {small}/filler")
    status, output = ended(process)
    assert status == 1
    assert f"Cannot use run_dir {small}/run: No space left on device. Make room" in output
    host.must("rm", f"{small}/filler")
    status, output = ended(train_on(host, job, f"run_dir={small}/run"))
    assert status == 0, output
    assert "Resuming after" in output
    assert "damaged" not in output
    job.read = lambda name: host.must("cat", f"{small}/run/{name}")
    job.assert_as_alone(train)
