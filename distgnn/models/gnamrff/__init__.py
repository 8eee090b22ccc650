"""G-NAMRFF: a graph neural additive model with random Fourier features."""

from distgnn.models.gnamrff.config import GnamrffConfig
from distgnn.models.gnamrff.model import Gnamrff

__all__ = ["Gnamrff", "GnamrffConfig"]
