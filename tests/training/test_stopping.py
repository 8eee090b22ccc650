import signal

import numpy as np
import pytest

from distgnn.tasks.link_steps import EdgeBatches
from tests.graphs import Recorder, losses, write_node_set


def test_ctrl_c_saves_within_an_epoch_and_other_workers_go_on(train, tmp_path, monkeypatch):
    job = {
        "task": "link",
        "data": {"path": write_node_set(tmp_path / "set")},
        "model": {"name": "gcn", "hidden": 8, "embedding": 4},
        "train": {"epochs": 3, "batch_size": 60, "metric": "auc", "dtype": "float64"},
    }
    whole, draw, seen = train(job), EdgeBatches.draw, Recorder()

    def interrupted(batches, epoch, index):
        if (epoch, index) == (2, 1):
            signal.raise_signal(signal.SIGINT)
        return draw(batches, epoch, index)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(EdgeBatches, "draw", interrupted)
        train(job, seen, run_dir=tmp_path / "run")
    assert seen.notes[-1] == "Saved a checkpoint after step 2 of epoch 2."
    assert not (tmp_path / "run/metrics.json").exists()
    resumed = train(job, run_dir=tmp_path / "run", cluster__workers=3)
    np.testing.assert_allclose(losses(resumed), losses(whole), rtol=0, atol=1e-8)
