"""The layers. Each one in `LAYERS` is a model that a job can name, with or without LRGA."""

from distgnn.models.layers.base import Layer
from distgnn.models.layers.gat import GATLayer
from distgnn.models.layers.gatedgcn import GatedGCNLayer
from distgnn.models.layers.gcn import GCNLayer
from distgnn.models.layers.gin import GINLayer
from distgnn.models.layers.mlp import LinearLayer
from distgnn.models.layers.sage import SAGELayer

LAYERS: dict[str, type[Layer]] = {
    "gcn": GCNLayer,
    "sage": SAGELayer,
    "gat": GATLayer,
    "gin": GINLayer,
    "gatedgcn": GatedGCNLayer,
    "mlp": LinearLayer,
}
