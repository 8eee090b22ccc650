"""What a user's own model may import. See docs/own-models.md."""

from distgnn.graph.dgl_adapter import DglAdapter as Graph
from distgnn.models.layers.gcn import GCNLayer
from distgnn.models.layers.lrga import LRGALayer
from distgnn.models.layers.sage import SAGELayer

__all__ = ["GCNLayer", "Graph", "LRGALayer", "SAGELayer"]
