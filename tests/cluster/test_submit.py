"""The part of the cluster's tests that `make test` runs."""

from tests.cluster.conftest import WORKER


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
