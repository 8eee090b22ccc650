"""The models that a job can name."""

from typing import get_args, get_type_hints

from distgnn.models.custom.config import CustomConfig
from distgnn.models.gnamrff import GnamrffConfig
from distgnn.models.labelprop import LabelPropConfig
from distgnn.models.link import HeuristicConfig
from distgnn.models.sign import SignConfig
from distgnn.models.stack import StackConfig

ModelConfig = (
    StackConfig | GnamrffConfig | SignConfig | LabelPropConfig | HeuristicConfig | CustomConfig
)

MODELS: dict[str, type[ModelConfig]] = {
    name: options
    for options in get_args(ModelConfig)
    for name in get_args(get_type_hints(options)["name"])
}
"""The built-in ones. A user's own model has a name of the form module:Class."""
