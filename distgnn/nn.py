"""What a user's own model may import. See docs/own-models.md."""

from distgnn.graph.dgl_adapter import DglAdapter as Graph
from distgnn.models.gcn import GCNLayer
from distgnn.models.lrga import LRGALayer
from distgnn.models.sage import SAGELayer

__all__ = ["GCNLayer", "Graph", "LRGALayer", "SAGELayer"]
