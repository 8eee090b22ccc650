import numpy as np
import pandas as pd

from distgnn.launch import choose
from tests.graphs import losses
from tests.guides.reader import follow


def test_a_reader_gets_from_a_pyg_script_to_a_job(tmp_path, monkeypatch, gloo):
    monkeypatch.setattr(choose, "run_on_ray", lambda *args, **_: gloo.run(*args))
    names = follow("guides/pyg.md", tmp_path, monkeypatch)
    run, on_two = names["run"], names["on_two"]
    assert losses(run)[-1] < losses(run)[0]
    np.testing.assert_allclose(losses(on_two), losses(run), rtol=1e-4)
    assert run.predictions().prediction.astype(int).tolist() == names["predicted"].tolist()
    assert pd.read_csv("scores.csv").prediction.nunique() > 1
