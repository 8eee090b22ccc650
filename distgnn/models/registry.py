"""The models that a job can name."""

from distgnn.models.auto import AutoConfig
from distgnn.models.base import ModelConfig
from distgnn.models.custom.config import CustomConfig
from distgnn.models.gnamrff import GnamrffConfig
from distgnn.models.labelprop import LabelPropConfig
from distgnn.models.layers import LAYERS
from distgnn.models.links.ease import EaseConfig
from distgnn.models.links.filter import FilterConfig, PopularityConfig
from distgnn.models.links.gae import GaeConfig
from distgnn.models.links.heuristics import HEURISTICS, HeuristicConfig
from distgnn.models.links.lightgcn import LightGcnConfig
from distgnn.models.sign import SignConfig
from distgnn.models.stack import StackConfig

MODELS: dict[str, type[ModelConfig]] = {
    "auto": AutoConfig,
    **dict.fromkeys(LAYERS, StackConfig),
    "gnamrff": GnamrffConfig,
    "sign": SignConfig,
    "gae": GaeConfig,
    "lightgcn": LightGcnConfig,
    "ease": EaseConfig,
    "filter": FilterConfig,
    "popularity": PopularityConfig,
    "labelprop": LabelPropConfig,
    **dict.fromkeys(HEURISTICS, HeuristicConfig),
}


def config_type(name: object) -> type[ModelConfig] | None:
    """Look up a value of `model.name`. One of the form module:Class is a user's own model."""
    if not isinstance(name, str):
        return None
    return CustomConfig if ":" in name else MODELS.get(name)


def config_types() -> list[type[ModelConfig]]:
    return [*MODELS.values(), CustomConfig]
