"""SIGKILL, at moments that the job does not choose."""

import random
import time
from itertools import cycle, islice, product

import pytest

from tests.cluster.conftest import DRIVERS, PREPARER, WORKER
from tests.cluster.store import BUCKET

pytestmark = pytest.mark.slow

KINDS = product(["prepare", "epoch", "checkpoint"], ["worker", "host", "driver"])


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(islice(cycle(KINDS), 20))), ids=str)
def test_a_killed_run_ends_as_the_uninterrupted_one(cluster, train, seed, kind):
    (moment, victim), chance = kind, random.Random(seed)
    task = chance.choice(["node", "link"])
    every = 1 if moment == "checkpoint" else 7
    job = cluster.job(task, epochs={"node": 50, "link": 25}[task], checkpoint_every=every)
    overrides = ["cluster.workers=[1,2]"]
    if moment == "prepare":
        overrides.append(f"cache_dir=s3://{BUCKET}/cache-{job.name}")
    attached = chance.random() < 0.7  # it starts sooner
    job.start(*overrides, attached=attached)

    if moment == "prepare":
        job.wait_for(lambda: cluster.store.names(f"cache-{job.name}/sources"), 0.02)
        time.sleep(chance.uniform(0, 1))
    else:
        first = chance.randint(1, 7)
        job.wait_for(lambda: job.saved() >= first)
        time.sleep(chance.uniform(0, 0.3))
    busy = PREPARER if moment == "prepare" else WORKER
    # The head holds the cluster together: its loss is the driver's.
    host = chance.choice([host for host in cluster.others if host.processes(busy)])
    doomed = {
        "host": host,
        "worker": host.processes(busy)[0],
        "driver": cluster.head.processes(chance.choice(DRIVERS))[-1],
    }[victim]
    if moment == "checkpoint":
        job.wait_for(lambda: not all(job.checkpoints().values()), 0)
    doomed.kill()

    status, output = job.finish()
    if victim == "driver":
        assert status != 0, output
        assert job.read("metrics.json") is None
        cluster.wait_until_idle()
        status, output = job.start(*overrides, attached=attached).finish()
    else:
        assert "restart 1 of" in output, output
    assert status == 0, output
    job.assert_as_alone(train)


@pytest.mark.parametrize(("task", "epochs"), [("node", 150), ("link", 50)])
def test_a_run_on_three_hosts_goes_on_with_two_and_then_with_one(cluster, train, task, epochs):
    job, saved = cluster.job(task, epochs=epochs).start("cluster.workers=[1,3]"), 0
    for workers, host in zip((3, 2), list(cluster.others), strict=True):
        job.wait_for(lambda: f"Starting {workers} Ray" in job.output)  # noqa: B023
        saved = job.saved()
        job.wait_for(lambda: job.saved() > saved)  # noqa: B023
        host.kill()
    status, output = job.finish()
    assert status == 0, output
    assert output.count("Resuming after") == 2
    assert job.assert_as_alone(train).workers == 1
