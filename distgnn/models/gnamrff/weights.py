"""A saved G-NAMRFF in the terms of its equation, for `explain`."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from distgnn.kernels.adjacency import Array
from distgnn.models.base import DataInfo, ModelConfig
from distgnn.models.gnamrff.config import GnamrffConfig
from distgnn.models.gnamrff.model import Pooled, Reading


@dataclass(frozen=True)
class Weights:
    """y = shift + bias + Σₖ Σₘ cos(aₖₘ zₖ + bₖₘ) wₖₘ, where z is what `reading` describes.

    y is a logit or, for regression, in the label's own units.
    """

    config: GnamrffConfig
    reading: Reading
    a: Tensor
    b: Tensor
    w: Tensor
    bias: Array
    shift: Array
    """For each class. A graph has it once, and the bias once for each node."""

    @classmethod
    def of(cls, config: ModelConfig, data: DataInfo, saved: Mapping[str, Tensor]) -> "Weights":
        """Read them from a state dict, without a graph. It raises if they do not fit the config."""
        assert isinstance(config, GnamrffConfig)
        # Embeddings, pooling and link decoders each wrap the model in a module of their own.
        (prefix,) = (key.removesuffix("free_w") for key in saved if key.endswith("free_w"))
        outputs = config.hidden if prefix.startswith("encoder.") else data.classes
        sizes = data.features + config.embedding, outputs
        with torch.random.fork_rng(devices=[]):
            pooled = Pooled(config, *sizes) if data.pooled else None
            model = pooled.model if pooled else config.build(*sizes)
        model.double().requires_grad_(False)
        model.load_state_dict({name: saved[prefix + name] for name in model.state_dict()})
        intercept = saved["free_intercept"] * pooled.gain if pooled else torch.zeros(outputs)
        mean, scale = saved["label_scaling"].tolist() if "label_scaling" in saved else (0.0, 1.0)
        w, bias = model.scaled_w() * scale, model.bias.numpy() * scale
        shift = mean + scale * intercept.double().numpy()
        return cls(config, model.reading(), model.a, model.b, w, bias, shift)
