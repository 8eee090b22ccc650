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


HOLD_THE_LEASE = """
import sys, threading
from distgnn.progress import Progress
from distgnn.storage.folder import open_folder
progress, lost = Progress(), threading.Event()
progress.note = print
with open_folder(sys.argv[1]).claimed(lost, progress) as held:
    print("held" if held else "refused", flush=True)
    lost.wait(float(sys.argv[2]))
"""
REPLACE_WITHIN_A_SECOND = """
import sys, pathlib
from distgnn.cache.copies import local_copy
from distgnn.progress import Progress
from distgnn.storage.folder import open_folder
for number in range(6):
    open_folder(sys.argv[1]).write("file", content := b"%d" % number)
    copy = local_copy("data.path", sys.argv[1], pathlib.Path("copies"), Progress())
    assert (copy / "file").read_bytes() == content
copy.joinpath("file").write_bytes(b"x")
local_copy("data.path", sys.argv[1], pathlib.Path("copies"), Progress())
assert (copy / "file").read_bytes() == content
"""
REMOVE_ALL = """
import sys, numpy as np
from distgnn.cache.remote import open_cache
cache = open_cache(sys.argv[1])
for key in "ab":
    entry = cache.get("rows", [key], "rows", lambda writer: writer.add("rows", np.ones(9)))
mine = {f"entries/{entry.name}/mine.npy", "entries/diary-2024010112000000", "entries/a.txt"}
mine |= {"entries/graph-2024010112000000/features.npy", "downloads/mnist/MNIST_v2.pt"}
for name in mine:
    cache.folder.write(name, b"mine")
assert len(cache.list()) == 2
for listing in cache.list():
    cache.remove(listing)
assert (cache.list(), set(cache.folder.sizes())) == ([], mine)
"""


@pytest.fixture
def python(network, store):
    """Start a script on a host of its own, which has the store's keys and no Ray."""

    def start(script, folder, *arguments):
        host, command = network.add("script"), [script, f"s3://{BUCKET}/{folder}", *arguments]
        return host, host.start(sys.executable, "-c", *command, environment=store.environment)

    return start


def test_a_lease_is_refused_while_its_holder_lives_and_taken_over_once_it_is_dead(python, store):
    host, holder = python(HOLD_THE_LEASE, "leased", 600)
    assert holder.stdout.readline() == "held\n"
    assert ended(python(HOLD_THE_LEASE, "leased", 0)[1])[1].endswith("refused\n")
    host.kill()
    assert len(store.names("leased/.lock")) == 1
    status, output = ended(python(HOLD_THE_LEASE, "leased", 0)[1])
    assert (status, output.splitlines()[-1]) == (0, "held")
    assert "or was killed while it did" in output
    assert store.names("leased/.lock") == []


def test_a_copy_follows_its_object_and_mends_itself(python):
    assert ended(python(REPLACE_WITHIN_A_SECOND, "replaced")[1]) == (0, "")


def test_removing_entries_spares_the_users_objects(python):
    assert ended(python(REMOVE_ALL, "removed")[1]) == (0, "")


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
