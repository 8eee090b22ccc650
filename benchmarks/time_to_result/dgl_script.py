"""GraphSAGE in DGL, on the whole graph or with sampled neighbours, until it is accurate enough.

python -m benchmarks.time_to_result.dgl_script whole|sampled FOLDER CACHE_FILE ACCURACY
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from distgnn.dgl_import import import_dgl

dgl = import_dgl()
# Of the settings tried on arxiv-guesses, these reach 75% soonest. Dropout only delays that.
HIDDEN, FANOUTS, BATCH, MOST_EPOCHS = 64, [3, 3], 2048, 100
RATES = {"whole": 0.03, "sampled": 0.02}


def read(folder: Path, cached: Path) -> Any:
    """Parse the raw files as OGB's loader does, or load what an earlier run kept of them."""
    if cached.exists():
        return dgl.load_graphs(str(cached))[0][0]
    import pandas as pd

    def table(name: str, dtype: type) -> Tensor:
        return torch.tensor(pd.read_csv(folder / name, header=None, dtype=dtype).to_numpy())

    features, edges = table("raw/node-feat.csv.gz", np.float32), table("raw/edge.csv.gz", np.int64)
    graph = dgl.to_bidirected(dgl.graph(tuple(edges.T), num_nodes=len(features)))
    graph.ndata.update(x=features, y=table("raw/node-label.csv.gz", np.int64)[:, 0])
    for part in ("train", "valid"):
        graph.ndata[part] = torch.zeros(len(features), dtype=torch.bool)
        graph.ndata[part][table(f"split/time/{part}.csv.gz", np.int64)[:, 0]] = True
    dgl.save_graphs(str(cached), graph)
    return graph


class Sage(nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.first, self.norm = dgl.nn.SAGEConv(inputs, HIDDEN, "mean"), nn.BatchNorm1d(HIDDEN)
        self.last = dgl.nn.SAGEConv(HIDDEN, classes, "mean")

    def forward(self, graphs: list[Any], x: Tensor) -> Tensor:
        hidden = self.norm(self.first(graphs[0], x)).relu()
        return self.last(graphs[1], hidden)


def sampled(graph: Any, targets: Tensor) -> tuple[list[Any], Tensor]:
    """Return the blocks that lead to these nodes, and the nodes that the first one reads."""
    blocks: list[Any] = []
    for fanout in FANOUTS:
        blocks.insert(0, dgl.to_block(graph.sample_neighbors(targets, fanout), targets))
        targets = blocks[0].srcdata[dgl.NID]
    return blocks, targets


def main(way: str, folder: str, cached: str, accuracy: str) -> None:
    torch.manual_seed(0)
    dgl.seed(0)
    graph = read(Path(folder), Path(cached))
    x, y, training, valid = (graph.ndata.pop(name) for name in ("x", "y", "train", "valid"))
    model, rows = Sage(x.shape[1], int(y.max()) + 1), training.nonzero()[:, 0]
    optimizer = torch.optim.Adam(model.parameters(), RATES[way])

    def losses() -> Iterator[Tensor]:
        if way == "whole":
            yield cross_entropy(model([graph] * 2, x)[rows], y[rows])
            return
        for batch in rows[torch.randperm(len(rows))].split(BATCH):
            blocks, inputs = sampled(graph, batch)
            yield cross_entropy(model(blocks, x[inputs]), y[batch])

    for epoch in range(1, MOST_EPOCHS + 1):
        model.train()
        for loss in losses():
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            score = (
                (model.eval()([graph] * 2, x).argmax(1) == y)[valid.bool()].float().mean().item()
            )
        if score >= float(accuracy):
            print(f"{epoch} {score}", flush=True)
            return
    sys.exit(f"It did not reach {accuracy} in {MOST_EPOCHS} epochs.")


if __name__ == "__main__":
    main(*sys.argv[1:])
