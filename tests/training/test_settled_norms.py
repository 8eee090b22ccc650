"""Batch norm's statistics at evaluation, on one whole graph."""

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.functional import batch_norm, linear

from tests.data.writers import write_ogb_nodes
from tests.graphs import predictions, random_edges

NODES = 60


def test_evaluation_takes_the_statistics_of_the_weights_that_it_scores(train, tmp_path):
    # Rows that differ little: averages that start at a variance of 1 would be far off.
    x = (np.random.default_rng(0).normal(size=(NODES, 3)) / 2).round(3)
    parts = np.split(np.arange(NODES), 3)
    folder = write_ogb_nodes(tmp_path / "set", random_edges(NODES, 99), x, x.argmax(1), *parts)
    job = {"data": {"path": str(folder)}, "model": {"name": "mlp", "layers": 2, "hidden": 8}}
    run = train(job, train__epochs=3, train__dtype="float64")
    weights = load_file(run.path / "model.safetensors")

    def of(prefix):
        return [weights.get(f"{prefix}.{name}") for name in ("weight", "bias")]

    first, last = sorted(key.removesuffix(".weight") for key in weights if weights[key].ndim == 2)
    hidden = linear(torch.tensor(x).float().double(), *of(first))
    hidden = batch_norm(hidden, None, None, *of("between.0"), training=True).relu()
    expected = linear(hidden, *of(last)).softmax(1).amax(1)
    np.testing.assert_allclose(predictions(run).confidence, expected, atol=1e-6)
