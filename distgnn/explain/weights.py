"""A saved G-NAMRFF in the terms of its equation. Nothing else here touches the model's class."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from distgnn.errors import StorageError
from distgnn.kernels.adjacency import Array
from distgnn.models.gnamrff import Gnamrff, GnamrffConfig
from distgnn.models.pooled import Pooled
from distgnn.training.saved_data import ModelInputs


@dataclass(frozen=True)
class Weights:
    """y = shift + Σₖ Σₘ cos(aₖₘ x̃ₖ + bₖₘ) wₖₘ, where X̃ = Σₕ hopsₕ Sʰ X.

    y is a logit or, for regression, in the label's own units.
    """

    options: GnamrffConfig
    alpha: Array
    hops: Array
    a: Tensor
    b: Tensor
    w: Tensor
    shift: Array
    """For each class. A graph has it once, not once for each node."""


def read_weights(inputs: ModelInputs) -> Weights:
    """It needs neither the graph nor a worker."""
    options, info = inputs.job.model, inputs.prepared.graph.info
    assert isinstance(options, GnamrffConfig)
    outputs = options.hidden if inputs.job.task == "link" else len(info["classes"])
    kind = Pooled if inputs.job.task == "graph" else Gnamrff
    with torch.random.fork_rng(devices=[]):
        whole = kind(options, info["features"] + options.embedding, outputs).double()
    saved, _ = inputs.saved.folder.read_model()
    try:
        # Embeddings and link decoders each wrap the model in a module of their own.
        own = list(whole.state_dict())
        (inside,) = (key.removesuffix(own[0]) for key in saved if f".{key}".endswith(f".{own[0]}"))
        whole.load_state_dict({name: saved[inside + name] for name in own})
    except (KeyError, ValueError, RuntimeError) as error:
        raise StorageError(
            f"The weights in {inputs.saved.folder.address} do not fit its job. Restore the run's "
            "own model.safetensors."
        ) from error
    whole.requires_grad_(False)
    if isinstance(whole, Pooled):
        model, intercept = whole.model, whole.intercept.numpy()
    else:
        model, intercept = whole, np.zeros(outputs)
    mean, scale = saved["label_scaling"].tolist() if "label_scaling" in saved else (0.0, 1.0)
    w = model.w * (scale * math.sqrt(2 / options.frequencies))
    alpha, hops = model.alpha.numpy(), (model.alpha @ model.in_hops).numpy()
    return Weights(options, alpha, hops, model.a, model.b, w, mean + scale * intercept)
