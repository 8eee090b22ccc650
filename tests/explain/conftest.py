import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import distgnn
from tests.users_tables import EDGES, IDS, NODES, table_job


@pytest.fixture
def job(tmp_path):
    model = {"name": "gnamrff", "order": 3, "frequencies": 20}
    return table_job(tmp_path / "data") | {"model": model, "train": {"epochs": 15, "lr": 0.05}}


@pytest.fixture
def trained(train):
    return lambda job, **overrides: distgnn.load(train(job, **overrides).run_dir)


@pytest.fixture
def saved():
    return lambda run: load_file(f"{run.run_dir}/model.safetensors")


@pytest.fixture
def operator():
    """The users' tables as a dense D̃^-½ (A + I) D̃^-½, in the order of IDS."""

    def dense(directed=False, weights=None):
        place = {name: row for row, name in enumerate(IDS)}
        matrix = np.zeros((NODES, NODES))
        for (source, target), weight in zip(
            EDGES, np.ones(len(EDGES)) if weights is None else weights, strict=True
        ):
            matrix[place[target], place[source]] = weight
        matrix = matrix if directed else np.maximum(matrix, matrix.T)
        np.fill_diagonal(matrix, 1)
        scale = matrix.sum(1) ** -0.5
        return torch.from_numpy(scale[:, None] * matrix * scale)

    return dense
