"""G-NAMRFF for whole graphs."""

import torch
from torch import Tensor, nn

from distgnn.graph.batch import Batch
from distgnn.models.gnamrff import Gnamrff, GnamrffConfig

# Summed, a constant counts once for each node and the intercept only once. These factors, for
# graphs of some tens of nodes, change how fast the optimiser moves each, and not the model.
_SLOWER_CONSTANTS, _FASTER_INTERCEPT = 32, 16


class Pooled(nn.Module):
    """c + Σᵢ yᵢ, or c + the mean of yᵢ, over a graph's nodes.  [n, D] → [graphs, C]

    Without the intercept c, a sum could not tell a large graph from a small one of the same kind.
    """

    def __init__(self, options: GnamrffConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self.pool, summed = options.pool, options.pool == "sum"
        self.model = Gnamrff(options, inputs, outputs)
        self.model.damping *= _SLOWER_CONSTANTS if summed else 1
        self.free_intercept = nn.Parameter(torch.zeros(outputs))
        self._gain = _FASTER_INTERCEPT if summed else 1

    @property
    def intercept(self) -> Tensor:
        return self.free_intercept * self._gain

    def forward(self, batch: Batch) -> Tensor:
        return batch.pool(self.model(batch), self.pool) + self.intercept
