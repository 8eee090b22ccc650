"""The config of a user's own model. Only what builds the model imports the user's code."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import nn

from distgnn.errors import JobError, require
from distgnn.graph.batch import Pool
from distgnn.graph.dgl_edges import dgl_runs_on_gpu
from distgnn.models.base import DataInfo
from distgnn.models.custom import notebook
from distgnn.models.custom.code import digest_of, find_code, import_class, is_name, parcel_of
from distgnn.models.custom.equivalence import check_equivalence
from distgnn.models.custom.model import CustomModel
from distgnn.models.custom.recipe import Recipe
from distgnn.models.trained import TrainedConfig
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job

# Stands in for widths that are not known yet. Any usual number of heads divides it.
_NOMINAL_WIDTH = 24


@dataclass(frozen=True, kw_only=True)
class CustomConfig(TrainedConfig):
    """`name` is module:Class."""

    args: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments of your model's constructor."""
    pool: Pool = "mean"

    is_user_code = True
    search_space = None  # its layers follow `args`
    _found_in: ClassVar[str | None] = None
    """On a worker, the folder in which the process that sent this config found the code."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            is_name(self.name),
            "model.name",
            self.name,
            "a module and a class, such as nets.sage:MyModel for a class in nets/sage.py",
        )

    def __getstate__(self) -> dict[str, Any]:
        """Send the code's folder along, or else the code: a worker may have another `sys.path`."""
        parcel = parcel_of(self.name, path := self.code_path())
        return vars(self) | {"_found_in": path and str(path.parent), "parcel": parcel}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if parcel := state.pop("parcel"):
            notebook.receive(state["name"], parcel)
        vars(self).update(state)

    @property
    def slug(self) -> str:
        return self.name.rpartition(":")[2]

    network_title = slug

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        # The keys that shape what follows the user's module, by task.
        used = {"link": ("hidden", "dropout"), "edge": ("hidden",)}.get(str(job.task), ())
        for key in ("hidden", "dropout"):
            if key not in used and getattr(self, key) != getattr(CustomConfig, key):
                progress.note(
                    f"model.{key} sets only a link decoder. For {self.name}, set model.args.{key}."
                )
        return super().resolve(job, data, progress)

    def code_path(self) -> Path | None:
        """Return the module's file or its package's folder. A class in a notebook has neither."""
        return find_code(self.name, self._found_in)

    def code_digest(self) -> str:
        return digest_of(self.name, self.code_path())

    def runs_on_gpu(self) -> bool:
        try:
            findings = check_equivalence(self._recipe(_NOMINAL_WIDTH, _NOMINAL_WIDTH))
        except JobError:  # `build` reports what is wrong, at the real widths
            return True
        return not findings.uses_dgl or dgl_runs_on_gpu()

    def _recipe(self, inputs: int, outputs: int) -> Recipe:
        # A module may seed or draw as it is imported, which happens in some processes only.
        with torch.random.fork_rng(devices=[]):
            builder = import_class(self.name, self._found_in)
        return Recipe(self.name, builder, self.args, inputs, outputs)

    def own_module(self, task: str | None, features: int, classes: int) -> nn.Module:
        outputs = self.hidden if task in ("link", "edge") else classes
        return self._recipe(features + self.embedding, outputs).construct()

    def build(self, inputs: int, outputs: int) -> CustomModel:
        recipe = self._recipe(inputs, outputs)
        model = CustomModel(recipe, check_equivalence(recipe))
        if not self.embedding and not any(p.requires_grad for p in model.parameters()):
            raise JobError(
                f"{self.name} has no parameters to train. Keep its layers in attributes or an "
                "nn.ModuleList, not in a plain list, or set model.embedding."
            )
        return model
