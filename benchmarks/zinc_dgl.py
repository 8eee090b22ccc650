"""`zinc-lrga` as a DGL user would write it, with DGL's own layer and loader."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.cache.entry import Entry
from distgnn.config.job import Job
from distgnn.dgl_import import import_dgl
from distgnn.kernels.adjacency import Array
from distgnn.models.stack import StackConfig


class Block(nn.Module):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.conv = import_dgl().nn.GatedGCNConv(width, width, width)
        self.maps, self.mix = nn.Linear(width, 4 * rank), nn.Linear(2 * (rank + width), width)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, graph: Any, h: Tensor, e: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        local, e = self.conv(graph, h, e)
        maps, sizes = self.maps(h).relu(), graph.batch_num_nodes()
        uvz, t = maps.tensor_split([maps.shape[1] // 4 * 3], dim=1)
        # Padded for batched products, which is faster than a loop over the graphs.
        padded = uvz.new_zeros(len(sizes) * int(sizes.max()), uvz.shape[1])
        u, v, z = padded.index_copy_(0, places, uvz).unflatten(0, (len(sizes), -1)).chunk(3, 2)
        eta = (u.sum(1) * v.sum(1)).sum(1) / sizes + 1e-6
        attention = (u @ (v.mT @ z) / eta[:, None, None]).flatten(0, 1).index_select(0, places)
        return self.norm(self.mix(torch.cat([attention, t, local, h], 1)).relu()), e


class Network(nn.Module):
    def __init__(self, atoms: int, bonds: int, options: StackConfig) -> None:
        super().__init__()
        width = options.hidden
        self.atoms, self.bonds = nn.Embedding(atoms, width), nn.Embedding(bonds, width)
        self.blocks = nn.ModuleList(Block(width, options.lrga_rank) for _ in range(options.layers))
        first, second, third = map(
            nn.Linear, (width, width // 2, width // 4), (width // 2, width // 4, 1)
        )
        self.readout = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), third)

    def forward(self, graph: Any) -> Tensor:
        h, e = self.atoms(graph.ndata["atom"]), self.bonds(graph.edata["bond"])
        sizes = graph.batch_num_nodes()
        places = (torch.arange(int(sizes.max())) < sizes[:, None]).flatten().nonzero()[:, 0]
        for block in self.blocks:
            h, e = block(graph, h, e, places)
        graph.ndata["h"] = h
        return self.readout(import_dgl().mean_nodes(graph, "h"))


def dgl_epoch(job: Job, entry: Entry, training: Array) -> tuple[Callable[[], None], nn.Module]:
    assert isinstance(job.model, StackConfig)
    dgl, indptr = import_dgl(), np.array(entry["indptr"])
    atoms, bonds = (torch.tensor(entry[name].argmax(1)) for name in ("features", "edge_features"))
    sources = torch.tensor(entry["indices"]).long()
    targets = torch.arange(len(atoms)).repeat_interleave(torch.tensor(np.diff(indptr)))
    labels, spans = (
        torch.tensor(entry["label_values"]).float(),
        [*pairwise(entry["starts"].tolist())],
    )
    molecules = []
    for number in training:
        low, high = spans[number]
        edges = slice(indptr[low], indptr[high])
        graph = dgl.graph((sources[edges] - low, targets[edges] - low), num_nodes=high - low)
        graph.ndata["atom"], graph.edata["bond"] = atoms[low:high], bonds[edges]
        molecules.append((graph, labels[number]))
    loader = dgl.dataloading.GraphDataLoader(
        molecules, batch_size=job.train.batch_size, shuffle=True
    )
    model = Network(entry.info["features"], entry.info["edge_features"], job.model)
    optimizer = torch.optim.Adam(model.parameters(), job.train.lr)

    def epoch() -> None:
        for graphs, truth in loader:
            optimizer.zero_grad()
            nn.functional.l1_loss(model(graphs), truth).backward()
            optimizer.step()

    return epoch, model
