import io

import pandas as pd
import pytest

from tests.cluster.conftest import WORKER
from tests.cluster.store import BUCKET


def test_a_submitted_job_loses_a_host_and_gives_the_one_worker_result(cluster, train):
    job = cluster.job(epochs=30)
    job.start("cluster.workers=[2,3]")
    job.wait_for(job.saved)
    assert [len(host.processes(WORKER)) for host in cluster.hosts] == [1, 1, 1]
    cluster.others[0].kill()
    status, output = job.finish()
    assert status == 0, output
    assert "A worker was lost" in output
    assert "Resuming after" in output
    assert job.assert_as_alone(train).workers == 2
    assert list(job.checkpoints()) == ["epoch-000028", "epoch-000030"]
    assert b"<html" in job.read("report.html")
    stored = b"".join(job.read(name) for name in ("job.yaml", "run.json", "ray.log"))
    assert cluster.token not in output + stored.decode()


@pytest.mark.slow
def test_two_hosts_repeat_a_runs_predictions_for_the_head(cluster):
    job = cluster.job()
    status, output = job.start("cluster.workers=1", attached=True).finish()
    assert status == 0, output
    where = ["cluster.address=auto", "cluster.workers=2"]
    run = f"s3://{BUCKET}/{job.folder}"
    done = cluster.head.distgnn("predict", run, "--out", "answers.parquet", *where)
    assert done.returncode == 0, done.stderr
    pd.testing.assert_frame_equal(
        pd.read_parquet(cluster.head.disk / "home/answers.parquet"),
        pd.read_parquet(io.BytesIO(job.read("predictions.parquet"))),
    )
