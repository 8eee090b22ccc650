"""Correct & Smooth (Huang et al.): a trained model's outputs, improved with the training labels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from distgnn.graph.diffusion import diffuse
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.models.labelprop import KnownLabels, smoothed

if TYPE_CHECKING:
    from distgnn.models.trained import TrainedConfig

# Where next to no error arrives, its direction means nothing, and is not scaled up.
_LARGEST_SCALE = 1000


@dataclass(frozen=True)
class CorrectAndSmooth:
    """smoothed(Z + s E), where Z = softmax(logits) and E spreads Y − Z from the training nodes."""

    config: "TrainedConfig"
    known: KnownLabels

    def __call__(self, graph: Graph, logits: Tensor) -> Tensor:
        """Map the logits of every owned node to log-probabilities.  [n, C] → [n, C]"""
        guess = logits.softmax(1)
        self._correct(graph, guess)
        return smoothed(graph, guess, self.known, self.config)

    def _correct(self, graph: Graph, guess: Tensor) -> None:
        config, rows = self.config, self.known.rows
        errors = self.known.one_hot() - guess[rows]
        start = buffers.empty(guess.shape, guess).zero_().index_copy_(0, rows, errors)
        settings = config.correction_operator, config.correction, config.iterations
        if config.correction_scale is not None:
            spread = diffuse(graph, start, *settings, lambda e: e.index_copy_(0, rows, errors))
            guess.add_(spread, alpha=config.correction_scale)
            return
        # Each node's correction is made as large as the mean error of a training node.
        spread = diffuse(graph, start, *settings, lambda e: e.clamp_(-1, 1))
        usual = graph.total(errors.abs().sum()[None]) / self.known.count
        scale = usual / torch.linalg.vector_norm(spread, 1, dim=1, keepdim=True)
        guess.addcmul_(spread, scale.where(scale <= _LARGEST_SCALE, 1))
