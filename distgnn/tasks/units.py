"""The features' units: measured on the training graph, saved with the model, applied on reading."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.cache.entry import Entry
from distgnn.data.features import all_feature_names
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DataError
from distgnn.graph.hops import Hops
from distgnn.kernels.adjacency import Array, Norm
from distgnn.kernels.mapped import upload
from distgnn.models.base import ModelConfig
from distgnn.prepare.formats import graph_ids, user_ids

_VALUES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class HopsInUnits(Hops):
    """Hops divided by the model's buffer `feature_units`, which is None where all units are 1."""

    model: nn.Module = field(kw_only=True)
    rescale: bool | None = field(kw_only=True)

    @classmethod
    def of(cls, hops: Hops, model: nn.Module, config: ModelConfig) -> "HopsInUnits":
        model.register_buffer("feature_units", None)
        model.register_load_state_dict_pre_hook(_take_saved_units)
        return cls(**vars(hops), model=model, rescale=getattr(config, "rescale", False))

    @property
    def units(self) -> Array | None:
        return None if (units := self.model._buffers["feature_units"]) is None else units.numpy()

    def read(self, norm: Norm, hop: int, ids: Array, out: Tensor) -> None:
        super().read(norm, hop, ids, out)
        if self.units is not None:
            out /= upload(self.units, out.device).to(out.dtype)

    def measure(self, own: Array, comm: Communicator) -> None:
        """Take each unit as the root mean square of the feature's non-zero values on all workers.

        So flags, one-hot categories and standardised numbers stay as they are.
        """
        if self.rescale is False or not self.width:
            return
        sums, step = np.zeros((2, self.width)), max(1, _VALUES_AT_ONCE // self.width)
        for ids in np.split(np.sort(own), range(step, len(own), step)):
            super().read("symmetric", 0, ids, rows := torch.empty(len(ids), self.width))
            x = rows.numpy()
            sums += np.einsum("ij,ij->j", x, x, dtype=np.float64), (x != 0).sum(0, np.int32)
        squares, counts = np.sum(comm.all_gather_object(sums), axis=0)
        units = np.sqrt(squares / counts.clip(1))
        if not self.rescale and _are_ordinary(units[counts > 0]):
            return
        units[(counts == 0) | np.isclose(units, 1)] = 1
        if (units != 1).any():
            self.model.feature_units = torch.from_numpy(units)


def _are_ordinary(units: Array) -> bool:
    """Whether the features share one moderate scale, so that their differences may be meant."""
    if not (len(units) and 1 / 8 <= units.max() <= 8):
        return False
    return bool(units.max() / 16 <= np.median(units) <= units.min() * 16)


def _take_saved_units(model: nn.Module, saved: dict[str, Tensor], *_: Any) -> None:
    units = saved.get("feature_units")
    model.register_buffer("feature_units", None if units is None else units.cpu().clone())


def not_finite(graph: Entry, units: Array | None = None) -> DataError:
    """Return the error for answers that are NaN or infinite. It names the most extreme input."""
    info, suspects = graph.info, []

    def node(number: int) -> str:
        name = f"node {user_ids(graph, np.array([number]))[0].as_py()!r}"
        if "graphs" not in info:
            return name
        holder = np.searchsorted(graph["starts"], [number], side="right") - 1
        return f"{name} of graph {graph_ids(graph, holder)[0].as_py()!r}"

    def edge(number: int) -> str:
        target = int(np.searchsorted(graph["indptr"], number, side="right")) - 1
        return f"the edge from {node(graph['indices'][number])} to {node(target)}"

    tables = [(graph["features"], 1 if units is None else units, info["feature_names"], node)]
    tables.append((graph["weights"][:, None], 1, ["weight"], edge))
    if "graphs" in info:
        names = all_feature_names(info["encoding"]["edge_columns"])
        tables.append((graph["edge_features"], 1, names, edge))
    for values, unit, names, place in (table for table in tables if table[0].size):
        sizes = np.maximum(values.max(0), -values.min(0)) / unit
        column = int(sizes.argmax())
        row = int(np.abs(values[:, column]).argmax())
        suspects.append((sizes[column], f"{names[column]!r} of {place(row)}"))
    size, where = max(suspects, default=(0, ""))
    cause = f" The most extreme input is {where}, at {size:.2g} times the model's unit: check it."
    return DataError("The model's answers are NaN or infinite." + cause * bool(suspects))
