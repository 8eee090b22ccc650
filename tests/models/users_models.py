"""Models as users write them. Each also runs on a plain `DGLGraph`."""

import dgl.function as fn
import dgl.nn
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


class Handmade(nn.Module):
    """Attention from message and reduce functions of its own."""

    def __init__(self, width):
        super().__init__()
        self.score = nn.Linear(2 * width, 1, bias=False)

    def forward(self, g, x):
        g = g.local_var()
        g.ndata["x"] = x
        g.apply_edges(lambda e: {"a": self.score(torch.cat([e.src["x"], e.dst["x"]], 1)).tanh()})
        g.update_all(
            lambda e: {"m": e.src["x"], "a": e.data["a"]},
            lambda n: {"y": (n.mailbox["a"].softmax(1) * n.mailbox["m"]).sum(1)},
        )
        g.update_all(fn.v_sub_u("y", "x", "m"), fn.mean("m", "y"))
        return g.ndata["y"]


class Branches(nn.Module):
    """Several layers side by side, so that one run covers them all."""

    def __init__(self, in_feats, width, classes, rate=0.0):
        super().__init__()
        w, free, self.rate = width, {"allow_zero_in_degree": True}, rate
        mlp = nn.Sequential(nn.Linear(w, w), nn.BatchNorm1d(w), nn.Dropout(rate, True), nn.ReLU())
        self.first = dgl.nn.GraphConv(in_feats, w)
        self.looped = dgl.nn.GATConv(w, w // 2, 2, rate, rate, residual=True)
        self.branches = nn.ModuleList(
            [
                *(dgl.nn.SAGEConv(w, w, kind, rate) for kind in ("mean", "gcn", "pool", "lstm")),
                dgl.nn.GATConv(w, w, 1, rate, rate, **free),
                dgl.nn.GINConv(mlp, learn_eps=True),
                dgl.nn.GraphConv(w, w, **free),
                dgl.nn.EdgeConv(w, w, batch_norm=True, **free),
                Handmade(w),
            ]
        )
        self.last = self.tied = nn.Linear(w, classes)
        self.unused = nn.Linear(2, 2)

    def forward(self, g, x):
        x *= 2
        looped = g.remove_self_loop().add_self_loop()
        x = self.looped(looped, self.first(looped, x)).flatten(1)
        x = F.dropout(x, self.rate, self.training)
        parts = [layer(g, x).view(len(x), -1).tanh() for layer in self.branches]
        return self.last(F.dropout(torch.stack(parts), self.rate, self.training).mean(0))


class Small(nn.Module):
    def __init__(self, in_feats, width, classes, rate=0.0):
        super().__init__()
        self.first = dgl.nn.GraphConv(in_feats, width, bias=False)
        self.norm = nn.BatchNorm1d(width)
        self.last = dgl.nn.GATConv(width, classes, 1, rate, rate)

    def forward(self, g, x):
        g = g.add_self_loop()
        return self.last(g, self.norm(self.first(g, x)).tanh()).flatten(1)


class Around(nn.Module):
    """A linear map, and then `use(layer, graph, x)` with whatever a test has put here."""

    make = use = None

    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear, self.layer = nn.Linear(inputs, outputs), type(self).make()

    def forward(self, graph, x):
        return type(self).use(self.layer, graph, self.linear(x))


class FromNumpy(nn.Module):
    def __init__(self, inputs, outputs, seeded=True):
        super().__init__()
        draw = np.random.normal if seeded else np.random.default_rng().normal
        self.weight = nn.Parameter(torch.tensor(draw(size=(inputs, outputs))))

    def forward(self, graph, x):
        return x @ self.weight


class InPlainList(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layers = [nn.Linear(inputs, outputs)]

    def forward(self, graph, x):
        return self.layers[0](x)


class BiasBeforeNorm(nn.Module):
    """The norm cancels the first bias. The second meets a ReLU that passes nearly everything."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.norm = nn.Linear(inputs, 4), nn.BatchNorm1d(4)
        self.second, self.last = nn.Linear(4, outputs), nn.BatchNorm1d(outputs)
        nn.init.constant_(self.second.bias, 5)

    def forward(self, graph, x):
        return self.last(self.second(self.norm(self.first(x)).tanh()).relu())
