"""Models as PyG's users write them. None knows of distgnn."""

import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from torch import nn
from torch_geometric.nn import GATConv, GCNConv, MessagePassing, SAGEConv
from torch_geometric.utils import add_self_loops, degree, scatter, softmax

FEATURES, CLASSES = 6, 3


class GCN(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = GCNConv(FEATURES, 16, cached=True)
        self.conv2 = GCNConv(16, CLASSES, cached=True)

    def forward(self, data):
        x, edge_index = data.x, data.edge_index
        x = F.dropout(F.relu(self.conv1(x, edge_index)), training=self.training)
        return F.log_softmax(self.conv2(x, edge_index), dim=1)


class SAGE(nn.Module):
    def __init__(self, in_channels, out_channels, hidden_channels=16):
        super().__init__()
        self.conv1 = SAGEConv(in_channels, hidden_channels)
        self.conv2 = SAGEConv(hidden_channels, out_channels)

    def forward(self, x, edge_index):
        x = self.conv1(x, edge_index).relu_()
        return self.conv2(F.dropout(x, p=0.5, training=self.training), edge_index)


class GAT(nn.Module):
    def __init__(self, num_features, num_classes, heads=8):
        super().__init__()
        self.conv1 = GATConv(num_features, 8, heads, dropout=0.6)
        self.conv2 = GATConv(8 * heads, num_classes, concat=False, dropout=0.6)

    def forward(self, x, edge_index):
        x = F.elu(self.conv1(F.dropout(x, 0.6, self.training), edge_index))
        return self.conv2(F.dropout(x, 0.6, self.training), edge_index).log_softmax(-1)


class OutDegreeConv(MessagePassing):
    """Scales by both ends' degrees, of which a source's counts the edges that leave it."""

    def __init__(self, width):
        super().__init__(aggr="add")
        self.lin = nn.Linear(width, width)

    def forward(self, x, edge_index):
        edge_index, _ = add_self_loops(edge_index, num_nodes=x.size(0))
        row, col = edge_index
        leaving, arriving = (degree(ends, x.size(0), x.dtype) for ends in (row, col))
        norm = leaving[row].pow(-0.5) * arriving[col].pow(-0.5)
        return self.propagate(edge_index, x=self.lin(x), norm=norm)

    def message(self, x_j, norm):
        return norm.view(-1, 1) * x_j


class DifferenceConv(MessagePassing):
    def __init__(self, width, **kwargs):
        super().__init__(**kwargs)
        self.mlp = nn.Sequential(nn.Linear(2 * width, width), nn.BatchNorm1d(width), nn.Dropout())

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return self.mlp(torch.cat([x_i, x_j - x_i], dim=1))


class ByHand(nn.Module):
    """Attention without MessagePassing, over the heavier edges."""

    def forward(self, x, edge_index, edge_weight=None):
        if edge_weight is not None:
            edge_index = edge_index[:, edge_weight > 0.8]
        source, target = edge_index[0], edge_index[1]
        alpha = softmax((x[source] * x[target]).sum(1), target, num_nodes=len(x))
        return scatter(x[source, :] * alpha[:, None], target, 0, len(x))


class Layers(nn.Module):
    """Many layers side by side, so that one run covers them all."""

    def __init__(self, in_channels, out_channels, w=4):
        super().__init__()
        mlp = nn.Sequential(nn.Linear(w, w), gnn.BatchNorm(w), nn.ReLU(), nn.Dropout(0.2))
        self.first = gnn.Linear(in_channels, w)
        self.plain = nn.ModuleList(
            [
                *(SAGEConv(w, w, aggr) for aggr in ("sum", "max", ["mean", "std"])),
                gnn.GATv2Conv(w, w // 2, heads=2, dropout=0.3),
                gnn.GINConv(mlp, train_eps=True),
                gnn.TransformerConv(w, w // 2, heads=2, beta=True, dropout=0.3),
                gnn.ClusterGCNConv(w, w, diag_lambda=0.5),
                OutDegreeConv(w),
                DifferenceConv(w, aggr="max"),
                DifferenceConv(w, flow="target_to_source"),
            ]
        )
        self.weighted = nn.ModuleList(
            [
                GCNConv(w, w, improved=True),
                GCNConv(w, w, normalize=False),
                GATConv(w, w, edge_dim=1, dropout=0.3),
                gnn.GraphConv(w, w, aggr="mean"),
                gnn.APPNP(2, 0.1, dropout=0.3),
                gnn.SGConv(w, w, K=2),
                gnn.TAGConv(w, w, K=2),
                ByHand(),
            ]
        )
        self.norms = nn.ModuleList(
            [
                gnn.BatchNorm(w, allow_single_element=True),
                gnn.LayerNorm(w),
                gnn.LayerNorm(w, mode="node"),
                gnn.GraphNorm(w),
                gnn.InstanceNorm(w, affine=True, track_running_stats=True),
                gnn.PairNorm(),
                gnn.PairNorm(scale_individually=True),
                gnn.GraphSizeNorm(),
                gnn.MeanSubtractionNorm(),
                gnn.DiffGroupNorm(w, 2),
            ]
        )
        self.last = nn.Linear(w * len([*self.plain, *self.weighted, *self.norms]), out_channels)

    def forward(self, x, edge_index, edge_weight=None):
        x = self.first(x)
        parts = [conv(x, edge_index) for conv in self.plain]
        parts += [conv(x, edge_index, edge_weight) for conv in self.weighted]
        parts += [norm(x) for norm in self.norms]
        return self.last(torch.cat(parts, dim=1).tanh())


def sequential(out_channels, depth=1):
    """Its layers learn their input widths from the first pass."""
    convs = [(GCNConv(-1, 8), "x, edge_index, edge_weight -> x") for _ in range(depth)]
    last = (SAGEConv((-1, -1), out_channels), "x, edge_index -> x")
    return gnn.Sequential("x, edge_index, edge_weight", [*convs, nn.ReLU(), nn.Dropout(), last])
