import numpy as np
import pandas as pd
import pytest
import torch

from distgnn.errors import DataError
from tests.users_tables import IDS, node_table, write_tables


@pytest.mark.parametrize("task", ["node", "link"])
def test_attention_matches_the_dense_matrix(trained, job, saved, task):
    job["model"] = {"name": "gcn", "layers": 2, "hidden": 8, "lrga_rank": 4}
    job["data"] |= {"features": ["a", "b"], "scaling": "standard"}
    run = trained(
        job,
        task=task,
        train__epochs=2,
        train__dtype="float64",
        **{"train__metric": "auc"} if task == "link" else {},
    )
    table = run.explain(ids=IDS[:20], top=3)
    assert set(table["layer"]) == {1, 2}

    x = node_table()[["a", "b"]]
    x = torch.from_numpy(((x - x.mean()) / x.std(ddof=0)).to_numpy())
    weights, maps = saved(run), "encoder." * (task == "link") + "layers.0.maps"
    u, v, *_ = (x @ weights[f"{maps}.weight"].T + weights[f"{maps}.bias"]).relu().chunk(4, 1)
    dense = pd.DataFrame((u @ v.T / ((u @ v.T).sum() / len(x))).numpy(), IDS, IDS)
    first = table[table["layer"] == 1]
    assert len(first) > 20
    for name in IDS[:20]:
        expected, rows = dense.loc[name].nlargest(3), first[first["id"] == name]
        assert list(rows["node"]) == list(expected[expected > 0].index)
        np.testing.assert_allclose(rows["weight"], expected[expected > 0], rtol=1e-4)


@pytest.mark.parametrize(("value", "layers"), [(1e20, 1), (1e20, 2), (1e30, 2)])
def test_attention_that_is_not_finite_is_refused(trained, job, tmp_path, value, layers):
    job["data"]["scaling"] = "standard"  # which has no bound
    job["model"] = {"name": "gcn", "layers": layers, "hidden": 8, "lrga_rank": 4}
    run, nodes = trained(job, train__epochs=2, train__dtype="float32"), node_table()
    nodes.loc[3, "b"] = value
    with pytest.raises(DataError, match=f"'b' of node '{IDS[3]}'"):
        run.explain(ids=IDS[:20], data=write_tables(tmp_path / "new", nodes))
