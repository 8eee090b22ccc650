"""G-NAMRFF's learned filter Σₕ αₕ Sʰ: its coefficients, its response and how far it can move."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.polynomial.polynomial import polyval

from distgnn.errors import StorageError
from distgnn.kernels.adjacency import Array
from distgnn.models.gnamrff.weights import Weights
from distgnn.runs.restore import ModelInputs

_FREQUENCIES = np.linspace(0, 2, 101)


def read_weights(inputs: ModelInputs) -> Weights:
    try:
        return Weights.of(inputs.job.model, inputs.data, inputs.saved.folder.read_model()[0])
    except (KeyError, ValueError, RuntimeError) as error:
        raise StorageError(
            f"The weights in {inputs.saved.folder.address} do not fit its job. Restore the run's "
            "own model.safetensors."
        ) from error


@dataclass(frozen=True)
class Filter:
    alpha: Array
    hops: Array
    """The same polynomial in powers of the normalised adjacency."""
    laplacian: bool
    directed: bool
    averaged: bool = False
    """Whether it mixes averages. It is then no polynomial in one matrix, and has no spectrum."""

    @classmethod
    def of(cls, inputs: ModelInputs, weights: Weights | None = None) -> "Filter":
        weights = weights or read_weights(inputs)
        reading, laplacian = weights.reading, weights.config.filter == "laplacian"
        hops, directed = reading.mixture[0].numpy(), inputs.prepared.graph.info["directed"]
        alpha = hops if reading.alpha is None else reading.alpha.numpy()
        return cls(alpha, hops, laplacian, directed, reading.averaged)

    def at(self, frequencies: Array) -> Array:
        """Compute the gain at these eigenvalues of the normalised Laplacian."""
        return polyval(1 - frequencies, self.hops)

    @property
    def gain(self) -> float:
        """The largest gain at frequencies up to 1, with its sign.

        Dividing by it brings a filtered value back to the feature's units. Most filters peak at
        0, and then give a weighted average; the gain at 0 alone would vanish for a contrast.
        A mixture of averages is divided by Σ|αₕ|, and so lies no farther out than they do.
        """
        if self.averaged:
            return float(np.copysign(np.abs(self.hops).sum(), self.hops.sum())) or 1.0
        gains = self.at(_FREQUENCIES[_FREQUENCIES <= 1])
        return float(gains[np.abs(gains).argmax()]) or 1.0


def coefficients(learned: Filter) -> pa.Table:
    return pa.table({"power": np.arange(len(learned.alpha)), "alpha": learned.alpha})


def response(learned: Filter) -> pa.Table:
    return pa.table({"frequency": _FREQUENCIES, "gain": learned.at(_FREQUENCIES)})


def robustness(learned: Filter) -> pa.Table:
    """Bound how far the filter moves when the graph does.

    If ‖S‖, ‖Ŝ‖ ≤ r and ‖S − Ŝ‖ ≤ ε, then ‖Sʰ − Ŝʰ‖ ≤ ε h rʰ⁻¹.
    A directed graph has no bound, since no r holds for all of them.
    """
    powers, norm = np.arange(len(learned.alpha)), 2.0 if learned.laplacian else 1.0
    bound = float(np.abs(learned.alpha) @ (powers * norm ** (powers - 1)))
    return pa.table({"bound": pa.array([None if learned.directed else bound], pa.float64())})
