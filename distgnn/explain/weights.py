"""A saved G-NAMRFF in the terms of its equation. Nothing else here touches the model's class."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from distgnn.errors import StorageError
from distgnn.kernels.adjacency import Array
from distgnn.models.gnamrff import Gnamrff, GnamrffOptions
from distgnn.training.saved_data import ModelInputs


@dataclass(frozen=True)
class Weights:
    """y = shift + Σₖ Σₘ cos(aₖₘ x̃ₖ + bₖₘ) wₖₘ, where X̃ = Σₕ hopsₕ Sʰ X.

    y is a logit or, for regression, in the label's own units.
    """

    options: GnamrffOptions
    alpha: Array
    hops: Array
    a: Tensor
    b: Tensor
    w: Tensor
    shift: float


def read_weights(inputs: ModelInputs) -> Weights:
    """It needs neither the graph nor a worker."""
    options, info = inputs.job.model, inputs.prepared.graph.info
    assert isinstance(options, GnamrffOptions)
    outputs = options.hidden if inputs.job.task == "link" else len(info["classes"])
    with torch.random.fork_rng(devices=[]):
        model = Gnamrff(options, info["features"] + options.embedding, outputs).double()
    saved, _ = inputs.saved.folder.read_model()
    try:
        # Pooling, embeddings and link decoders each wrap the model in a module of their own.
        (inside,) = (name.removesuffix("a") for name in saved if name.split(".")[-1] == "a")
        model.load_state_dict({name: saved[inside + name] for name in model.state_dict()})
    except (KeyError, ValueError, RuntimeError) as error:
        raise StorageError(
            f"The weights in {inputs.saved.folder.address} do not fit its job. Restore the run's "
            "own model.safetensors."
        ) from error
    shift, scale = saved["label_scaling"].tolist() if "label_scaling" in saved else (0.0, 1.0)
    alpha = model.alpha.detach()
    w = model.w.detach() * (scale * math.sqrt(2 / options.frequencies))
    hops = alpha @ model.in_hops
    return Weights(options, alpha.numpy(), hops.numpy(), model.a, model.b, w, shift)
