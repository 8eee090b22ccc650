"""The shipped jobs on collections have the sizes that the LRGA paper gives.

For GCN, GAT and GIN it gives only a budget of about 100,000.
"""

import pytest

from distgnn.config.files import read_job
from distgnn.config.validate import validate
from distgnn.models.base import DataInfo
from distgnn.progress import Progress

# Node features, whether one-hot, edge features, whether one-hot, outputs, and what is labelled.
SETS = {
    "zinc": (28, True, 4, True, 1, "graph"),
    "cluster": (7, True, 0, False, 6, "node"),
    "pattern": (3, True, 0, False, 2, "node"),
    "mnist": (3, False, 1, False, 10, "graph"),
    "cifar10": (5, False, 1, False, 10, "graph"),
    "tsp": (2, False, 1, False, 2, "edge"),
}
COUNTS = {
    "zinc-lrga": 94_457,
    "zinc-lrga-large": 1_989_730,
    "zinc-gcn-lrga": 96_673,
    "zinc-gat-lrga": 101_921,
    "zinc-gin-lrga": 101_462,
    "cluster-lrga": 93_482,
    "pattern-lrga": 104_663,
    "mnist-lrga": 93_395,
    "cifar10-lrga": 93_485,
    "tsp-lrga": 103_347,
}


@pytest.mark.parametrize("name", COUNTS)
def test_a_job_has_its_number_of_parameters(name):
    job = validate(read_job(name), Progress())
    *inputs, outputs, level = SETS[job.data.name]
    keys = ("features", "one_hot", "edge_features", "edge_one_hot")
    info = dict(zip(keys, inputs, strict=True)) | {"classes": range(outputs), "level": level}
    model = job.model.collection_model(DataInfo.of(info))
    assert sum(p.numel() for p in model.parameters()) == COUNTS[name]
