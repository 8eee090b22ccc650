"""The same models as a DGL or PyG user would write them. Each function returns one step."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import settings
from distgnn.dgl_import import import_dgl

Step = Callable[[], Any]
Data = dict[str, Tensor]


def _dgl(data: Data) -> tuple[Any, Callable[[nn.Module, Tensor], Tensor]]:
    dgl = import_dgl()
    lists = (data["indptr"].long(), data["indices"].long(), torch.empty(0, dtype=torch.int64))
    graph = dgl.graph(("csc", lists), num_nodes=len(data["features"])).add_self_loop()
    graph.create_formats_()
    return dgl.nn.GraphConv, lambda conv, x: conv(graph, x)


def _pyg(data: Data) -> tuple[Any, Callable[[nn.Module, Tensor], Tensor]]:
    from torch_geometric.nn import GCNConv

    warnings.simplefilter("ignore")
    shape, ones = (len(data["features"]),) * 2, torch.ones(len(data["indices"]))
    matrix = torch.sparse_csr_tensor(data["indptr"], data["indices"].long(), ones, shape)
    return partial(GCNConv, cached=True), lambda conv, x: conv(x, matrix)


class Network(nn.Module):
    def __init__(
        self, library: str, data: Data, hidden: int, outputs: int, rank: int, dropout: float
    ) -> None:
        super().__init__()
        conv, self.convolve = (_dgl if library == "dgl" else _pyg)(data)
        self.rank, self.dropout = rank, dropout
        widths = list(
            pairwise([data["features"].shape[1], *[hidden] * (settings.LAYERS - 1), outputs])
        )
        self.convs = nn.ModuleList(
            conv(d, hidden if rank else e, bias=rank > 0 or i == len(widths) - 1)
            for i, (d, e) in enumerate(widths)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(hidden) for _ in widths[1:])
        if rank:
            self.maps = nn.ModuleList(nn.Linear(d, 4 * rank) for d, _ in widths)
            self.mixes = nn.ModuleList(nn.Linear(2 * rank + hidden + d, e) for d, e in widths)

    def forward(self, x: Tensor) -> Tensor:
        for i, norm in enumerate(self.norms):
            x = self.layer(i, x)
            x = norm(x.relu()) if self.rank else functional.dropout(norm(x).relu(), self.dropout)
        return self.layer(-1, x)

    def layer(self, i: int, x: Tensor) -> Tensor:
        local = self.convolve(self.convs[i], x)
        if not self.rank:
            return local
        u, v, z, t = self.maps[i](x).relu().chunk(4, dim=1)
        eta = u.sum(0) @ v.sum(0) / len(x) + 1e-6
        local = functional.dropout(local.relu(), self.dropout)
        attention = functional.dropout(torch.cat([u @ (v.T @ z) / eta, t], dim=1), self.dropout)
        return self.mixes[i](torch.cat([attention, local, x], dim=1))


def node_step(library: str, data: Data, rank: int) -> tuple[Step, nn.Module]:
    classes, rows = int(data["labels"].max()) + 1, data["training"]
    model = Network(library, data, settings.HIDDEN, classes, rank, settings.DROPOUT)
    optimizer, labels = torch.optim.Adam(model.parameters(), 0.01), data["labels"][rows].long()

    def step() -> None:
        optimizer.zero_grad()
        functional.cross_entropy(model(data["features"])[rows], labels).backward()
        optimizer.step()

    return step, model


def link_step(library: str, data: Data) -> tuple[Step, nn.Module]:
    width, batch = settings.LINK_HIDDEN, settings.LINK_BATCH
    encoder = Network(library, data, width, width, settings.RANK, 0.0)
    hidden = [nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    model = nn.ModuleList([encoder, decoder := nn.Sequential(*hidden, nn.Linear(width, 1))])
    optimizer, edges = torch.optim.Adam(model.parameters(), 0.01), data["pairs"]

    def step() -> None:
        optimizer.zero_grad()
        z = encoder(data["features"])
        negatives = torch.randint(len(z), (batch, 2))
        pairs = torch.cat([edges[torch.randint(len(edges), (batch,))].long(), negatives])
        scores = decoder(z[pairs[:, 0]] * z[pairs[:, 1]])
        (
            functional.softplus(-scores[:batch]) + functional.softplus(scores[batch:])
        ).mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    return step, model
