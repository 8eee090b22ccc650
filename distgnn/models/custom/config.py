"""The settings of a user's own model. Only `build` imports the user's code."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from torch import nn

from distgnn.errors import JobError, require
from distgnn.kernels.adjacency import Norm
from distgnn.models.custom.code import Recipe, find_code, import_class
from distgnn.models.custom.digest import digest_of
from distgnn.models.custom.equivalence import try_out
from distgnn.models.custom.model import CustomModel
from distgnn.models.options import TrainedConfig


def names_own_model(name: object) -> bool:
    return isinstance(name, str) and ":" in name


@dataclass(frozen=True, kw_only=True)
class CustomConfig(TrainedConfig):
    args: dict[str, Any] = field(default_factory=dict)

    _found_in: ClassVar[str | None] = None
    """On a worker, the folder in which the process that sent these options found the code."""

    def __post_init__(self) -> None:
        super().__post_init__()
        module, _, attribute = self.name.partition(":")
        parts = [*module.split("."), *attribute.split(".")]
        require(
            all(part.isidentifier() for part in parts) and not module.endswith(".py"),
            "model.name",
            self.name,
            "a module and a class, such as nets.sage:MyModel for a class in nets/sage.py",
        )

    def __getstate__(self) -> dict[str, Any]:
        """A worker may start in another folder, and with another `sys.path`."""
        path = self.code_path()
        return vars(self) | {"_found_in": path and str(path.parent)}

    @property
    def uses_edges(self) -> bool:
        return True

    @property
    def hops(self) -> dict[Norm, int]:
        return {}

    def code_path(self) -> Path | None:
        """The module's file or its top-level package's folder, which another host needs.

        None if there is no such file, as for a class that a notebook defines.
        """
        return find_code(self.name, self._found_in)

    def code_digest(self) -> str:
        return digest_of(self.name, self.code_path())

    def build(self, inputs: int, outputs: int) -> nn.Module:
        kind = import_class(self.name, self._found_in)
        recipe = Recipe(self.name, kind, self.args, inputs, outputs)
        findings = try_out(recipe)
        model = CustomModel(recipe, findings)
        if not self.embedding and not any(p.requires_grad for p in model.parameters()):
            raise JobError(
                f"{self.name} has no parameters to train. Keep its layers in attributes or an "
                "nn.ModuleList, not in a plain list, or set model.embedding."
            )
        return model
