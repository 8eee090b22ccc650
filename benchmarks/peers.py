"""The same models in DGL, in PyG and in plain torch. Each function returns one step."""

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
Convolve = Callable[[Any, Tensor], Tensor]


def _dgl(data: Data) -> tuple[Any, Convolve]:
    dgl = import_dgl()
    lists = (data["indptr"].long(), data["indices"].long(), torch.empty(0, dtype=torch.int64))
    graph = dgl.graph(("csc", lists), num_nodes=len(data["features"])).add_self_loop()
    graph.create_formats_()
    return dgl.nn.GraphConv, lambda conv, x: conv(graph, x)


def _normalised(data: Data, index: torch.dtype) -> Tensor:
    """D̃^-½ (A + I) D̃^-½ as a CSR matrix, on the features' device."""
    nodes, device = len(data["features"]), data["features"].device
    degrees, ids = data["indptr"].to(device).diff(), torch.arange(nodes, device=device)
    entries = ids.repeat_interleave(degrees) * nodes + data["indices"].to(device)
    entries = torch.cat([entries, ids * (nodes + 1)]).sort().values
    scale, columns = (degrees + 1.0).rsqrt(), entries % nodes
    starts = functional.pad((degrees + 1).cumsum(0), (1, 0))
    values = scale[entries // nodes] * scale[columns]
    with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
        return torch.sparse_csr_tensor(starts.to(index), columns.to(index), values, (nodes, nodes))


def _pyg(data: Data) -> tuple[Any, Convolve]:
    """Normalised once for all layers; `cached=True` would keep a copy in each."""
    from torch_geometric.nn import GCNConv

    matrix = _normalised(data, torch.int64)
    return partial(GCNConv, normalize=False), lambda conv, x: conv(x, matrix)


class _SymmetricProduct(torch.autograd.Function):
    """torch's own backward would transpose the matrix in every step."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix @ grad.contiguous()


def _torch(data: Data) -> tuple[Any, Convolve]:
    """The first hop is made once, and later ones are taken on the narrower side of the map."""
    features, matrix = data["features"], _normalised(data, torch.int32)
    first_hop = matrix @ features
    aggregate = torch.compiler.disable(lambda x: _SymmetricProduct.apply(matrix, x))

    def convolve(linear: Any, x: Tensor) -> Tensor:
        if x is features:
            return linear(first_hop)
        if linear.in_features < linear.out_features:
            return linear(aggregate(x))
        out = aggregate(functional.linear(x, linear.weight))
        return out if linear.bias is None else out.add_(linear.bias)

    return nn.Linear, convolve


_LIBRARIES = {"dgl": _dgl, "pyg": _pyg, "torch": _torch, "compiled": _torch}


class Network(nn.Module):
    def __init__(
        self, library: str, data: Data, outputs: list[int], hidden: int, rank: int, dropout: float
    ) -> None:
        """`outputs` has the width of each layer's result."""
        super().__init__()
        conv, self.convolve = _LIBRARIES[library](data)
        self.rank, self.dropout = rank, dropout
        widths = list(pairwise([data["features"].shape[1], *outputs]))
        self.convs = nn.ModuleList(
            conv(d, hidden if rank else e, bias=rank > 0 or i == len(widths) - 1)
            for i, (d, e) in enumerate(widths)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(hidden) for _ in widths[1:])
        if rank:
            self.maps = nn.ModuleList(nn.Linear(d, 4 * rank) for d, _ in widths)
            self.mixes = nn.ModuleList(nn.Linear(2 * rank + hidden + d, e) for d, e in widths)
        if library == "compiled":
            torch.compiler.reset()
            self.compile(dynamic=False)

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


def _adam(model: nn.Module, device: torch.device) -> torch.optim.Adam:
    return torch.optim.Adam(model.to(device).parameters(), 0.01, fused=device.type == "cuda")


def node_step(
    library: str,
    data: Data,
    rank: int,
    layers: int = settings.LAYERS,
    hidden: int = settings.HIDDEN,
    dropout: float = settings.DROPOUT,
) -> tuple[Step, nn.Module]:
    classes, rows = int(data["labels"].max()) + 1, data["training"]
    model = Network(library, data, [*[hidden] * (layers - 1), classes], hidden, rank, dropout)
    optimizer, labels = _adam(model, rows.device), data["labels"][rows].long()

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(data["features"]).index_select(0, rows), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step, model


def link_step(
    library: str,
    data: Data,
    rank: int = settings.RANK,
    batch: int = settings.LINK_BATCH,
    layers: int = settings.LAYERS,
    hidden: int = settings.LINK_HIDDEN,
    dropout: float = 0.0,
) -> tuple[Step, nn.Module]:
    encoder, edges = Network(library, data, [hidden] * layers, hidden, rank, dropout), data["pairs"]
    inner = [nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()]
    model = nn.ModuleList([encoder, decoder := nn.Sequential(*inner, nn.Linear(hidden, 1))])
    optimizer, draw = _adam(model, edges.device), partial(torch.randint, device=edges.device)

    def step() -> None:
        optimizer.zero_grad()
        z = encoder(data["features"])
        pairs = torch.cat([edges[draw(len(edges), (batch,))].long(), draw(len(z), (batch, 2))])
        scores = decoder(z.index_select(0, pairs[:, 0]) * z.index_select(0, pairs[:, 1]))
        (
            functional.softplus(-scores[:batch]) + functional.softplus(scores[batch:])
        ).mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    return step, model
