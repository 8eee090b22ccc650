import itertools
import random
from pathlib import Path
from threading import Event

import pandas as pd
import pytest

from distgnn import api
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DistgnnError
from distgnn.launch import choose
from distgnn.progress import Progress
from tests.users_tables import NODES, node_table, table_job


class Killed(BaseException):
    pass


def alone(work):
    return work(Communicator(), Progress(), Event())


@pytest.fixture
def job(tmp_path):
    """`job(change)` has a split that no label affects. `change` edits the table of nodes."""
    numbers = itertools.count()

    def make(change=None):
        nodes = node_table().assign(part=["train", "valid", "test"] * (NODES // 3))
        settings = table_job(tmp_path / f"data-{next(numbers)}", change(nodes) if change else nodes)
        settings["data"] |= {"split_column": "part", "features": ["a", "b"]}
        settings["model"] = {"name": "gnamrff", "frequencies": 4, "order": 1}
        settings["train"]["epochs"] = 4
        space = {"train.lr": {"log": [1e-3, 1]}, "model.order": {"range": [0, 3]}}
        return settings | {"search": {"trials": 14, "parallel": 3, "space": space}}

    return make


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """`api.tune` without Ray. Running trials end in an order that `timing` seeds."""
    numbers = itertools.count()

    def run(job, timing=0, killed_after=None, progress=None, do=alone, **overrides):
        def launch(scheduler, *_):
            running, order = {}, random.Random(timing)
            while running.update(scheduler.ready()) or running:
                if len(run.started) == killed_after:
                    raise Killed
                run.started.append(number := order.choice(list(running)))
                try:
                    outcome = do(running.pop(number))
                except DistgnnError as error:
                    outcome = error
                scheduler.record(number, outcome)

        run.started = []
        monkeypatch.setattr(choose, "trial_launcher", lambda *_: launch)
        given = {key.replace("__", "."): value for key, value in overrides.items()}
        given.setdefault("run_dir", str(tmp_path / f"search-{next(numbers)}"))
        return api.tune(job, given, progress or Progress())

    run.Killed = Killed
    run.table = lambda tuned: pd.read_csv(Path(tuned.address) / "trials.csv", index_col="trial")
    return run
