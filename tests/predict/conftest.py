import itertools

import pandas as pd
import pytest

from distgnn import api
from distgnn.progress import Progress
from distgnn.tasks.base import PredictRequest
from tests.users_tables import table_job


@pytest.fixture
def job(tmp_path):
    return table_job(tmp_path / "data")


@pytest.fixture
def predict(tmp_path):
    """`api.predict` as a DataFrame. Further keywords make the question."""
    numbers = itertools.count()

    def run(trained, data=None, workers=1, progress=None, **asked):
        out = str(tmp_path / f"answer-{next(numbers)}.parquet")
        overrides = {"cluster.workers": workers, "cluster.device": "cpu", "data": data or {}}
        question = PredictRequest(**asked)
        rows = api.predict(trained.run_dir, out, question, overrides, False, progress or Progress())
        answer = pd.read_parquet(out)
        assert len(answer) == rows
        return answer

    return run
