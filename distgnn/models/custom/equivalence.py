"""The equivalence check: a model must give the same results on one worker as on four.

No list of layers could cover what users write, so this looks at what the model does.
"""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.distributed.communicator import Communicator
from distgnn.distributed.threaded import OutOfStep, run_threaded
from distgnn.errors import DistgnnError, JobError
from distgnn.graph.dgl_adapter import DglAdapter
from distgnn.graph.dgl_edges import InEdges
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency, inverse
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.buffers import is_out_of_memory
from distgnn.kernels.precision import mixed_precision
from distgnn.models.custom.calls import Call
from distgnn.models.custom.diagnostics import POOLING_HINT, described, failing_layer, layer_name
from distgnn.models.custom.model import INEXACT, RANDOM, CustomModel, Findings
from distgnn.models.custom.operations import Layout
from distgnn.models.custom.recipe import Recipe

_WORKERS = 4
_TOLERANCE = {torch.float64: 1e-6, torch.float32: 1e-3}


def check_equivalence(recipe: Recipe) -> Findings:
    """Run the model on a small graph, and raise what is wrong with it, naming the layer."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.enable_grad(),
        reference_kernels(),
        mixed_precision(False),
    ):
        call, findings, cancelled = Call.of(recipe.name, _fresh(recipe)), Findings(), []
        for weighted in (False, True) if call.may_lack_weights else (True,):
            try:
                cancelled.append(_check(recipe, findings, weighted))
            except JobError as error:
                findings.refusals[weighted] = str(error)
        if not cancelled:
            raise JobError(next(iter(findings.refusals.values())))
        findings.cancelled = [name for name in cancelled[0] if name in cancelled[-1]]
        return findings


def _fresh(recipe: Recipe) -> nn.Module:
    """Construct the module. Parameters that outlive it would carry one run into the next."""
    module, others = recipe.construct(), set(recipe.construct().parameters())
    if name := next((name for name, p in module.named_parameters() if p in others), None):
        raise JobError(
            f"{recipe.name} hands out the same {name} each time, but each run needs weights of its "
            "own. Construct its layers inside it, or take them with copy.deepcopy."
        )
    return module


def _check(recipe: Recipe, findings: Findings, weighted: bool) -> list[str]:
    """Add to the findings, and return the parameters that cannot change the output."""
    # A model may rightly insist on float32, or on neighbours for every node.
    failures: list[_Failed] = []
    for isolated, dtype in product((True, False), _TOLERANCE):
        check = _Check(recipe, dtype, isolated, weighted)
        try:
            whole = check.run_whole()
        except _Failed as error:
            failures.append(error)
            continue
        check.compare_with_shards(whole)
        findings.layouts |= check.findings.layouts
        findings.fused &= check.findings.fused
        findings.ending = check.findings.ending
        findings.uses_dgl |= whole.graph.uses_dgl
        if not isolated:
            findings.fails_if_isolated = failures[len(_TOLERANCE) - 1].layer
        return list(check.cancelled(whole))
    widths = "" if recipe.is_told_widths else f" As in the data, x has {recipe.inputs} columns."
    if any(isinstance(part, nn.Embedding) for part in check.model.modules()):
        widths += " For a learned vector of each node, set model.embedding, which adds it to x."
    raise JobError(f"{failures[-1].layer} fails on a small trial graph: {failures[-1]}{widths}")


class _Failed(Exception):
    def __init__(self, layer: str, cause: Exception) -> None:
        super().__init__(described(cause))
        self.layer = layer


@dataclass(frozen=True)
class _Outcome:
    graph: DglAdapter
    results: list[Tensor]
    """The outputs in training and in evaluation, and the gradient of the input."""
    gradients: dict[str, Tensor]
    state: dict[str, Tensor]
    passing: dict[tuple[str, int], Tensor]
    """Each tensor that a layer has made and passed on, by the layer's path and their count."""


class _Check:
    def __init__(self, recipe: Recipe, dtype: torch.dtype, isolated: bool, weighted: bool) -> None:
        self._recipe, self._dtype, self.findings = recipe, dtype, Findings(fused=False)
        self.model = self._new_model()
        self._start = {name: t.clone() for name, t in self.model.state_dict().items()}
        widths = {size for t in self._start.values() for size in t.shape}
        self._partition = _small_graph(widths | {recipe.inputs, recipe.outputs}, isolated, weighted)
        nodes = len(self._partition.order)
        # Features grow from shard to shard, so that no shard has the statistics of the whole.
        scale = torch.from_numpy((self._partition.position + 1) / nodes)[:, None]
        self._x = (torch.rand(nodes, recipe.inputs) * scale).to(dtype)
        self._slope = torch.randn(nodes, recipe.outputs, dtype=dtype)

    def _new_model(self) -> CustomModel:
        torch.default_generator.manual_seed(0)
        model = CustomModel(self._recipe, self.findings).to(self._dtype)
        for parameter in model.parameters():  # a gate that starts at zero would hide its branch
            if parameter.requires_grad:
                parameter.detach().add_(torch.rand_like(parameter) * (parameter == 0), alpha=0.1)
        return model

    def run_whole(self) -> _Outcome:
        """Run the model as it is written, and then see whether it may do without messages."""
        written = self.run(self.model, Communicator())
        if self.model.call.style == "graph":
            return written
        self.findings.fused = True
        with suppress(_Failed):
            fused = self.run(self._new_model(), Communicator())
            alike = fused.gradients.keys() == written.gradients.keys()
            if alike and next(self._differences(written, [fused]), None) is None:
                return fused
        self.findings.fused = False
        return written

    def run(self, model: CustomModel, comm: Communicator) -> _Outcome:
        view = Graph(Hops(self._x.numpy(), {}), self._partition, comm, self._dtype)
        x, watcher = self._x[view.ids].requires_grad_(), _Watcher(model.module)
        edges: dict[int, InEdges] = {}
        try:
            out = model.train().on_every_node(DglAdapter(view, edges), x)
            if out.requires_grad:
                (out * self._slope[view.ids]).sum().backward()
            with torch.no_grad():
                evaluated = model.eval().on_every_node(DglAdapter(view, edges), x)
        except Exception as error:
            if isinstance(error, DistgnnError) or is_out_of_memory(error):
                raise
            raise _Failed(failing_layer(self._recipe.name, model.module, error), error) from error
        if watcher.random_in is not None:
            raise JobError(f"{self._layer(watcher.random_in)} {RANDOM}")
        return _Outcome(
            DglAdapter(view, edges),
            [out.detach(), evaluated, torch.zeros_like(x) if x.grad is None else x.grad],
            {name: p.grad for name, p in model.module.named_parameters() if p.grad is not None},
            dict(model.module.state_dict()),
            watcher.passing,
        )

    def compare_with_shards(self, whole: _Outcome) -> None:
        if not whole.results[0].isfinite().any():
            raise JobError(
                f"{self._recipe.name} gives only NaN or infinity on a small trial graph, whose "
                "features lie between 0 and 1. Guard its divisions and logarithms."
            )
        models = [self._new_model() for _ in range(_WORKERS)]
        for name, tensor in models[0].state_dict().items():
            if name not in self._start or not torch.equal(tensor, self._start[name]):
                raise JobError(
                    f"{self._recipe.name}'s {name.removeprefix('module.')} starts differently each "
                    "time, so workers would disagree. Draw it with torch's own generator."
                )
        try:
            shards = run_threaded(lambda comm: self.run(models[comm.rank], comm), _WORKERS)
        except _Failed as error:
            reason = f"On a share of a graph, which may be empty, it fails: {error}"
            if isinstance(error.__cause__, OutOfStep):
                reason = "What it asks of the graph depends on which nodes a worker has."
            raise JobError(f"{error.layer} {INEXACT}. {reason}") from error
        except OutOfStep as error:
            raise JobError(
                f"{self._recipe.name} {INEXACT}. What it asks of the graph depends on which "
                "nodes a worker has."
            ) from error
        if (path := next(self._differences(whole, shards), None)) is not None:
            raise JobError(
                f"{self._layer(path)} {INEXACT}: it combines nodes other than along edges into "
                "them, and a worker holds only some."
                + (f" {POOLING_HINT}." if self.model.call.style == "graph" else "")
            )

    def cancelled(self, whole: _Outcome) -> Iterator[str]:
        """Yield the parameters that cannot change the output, such as a bias before batch norm."""
        noise = _TOLERANCE[self._dtype] * max(map(_largest, whole.gradients.values()), default=0.0)
        for name, gradient in whole.gradients.items():
            if 0 < _largest(gradient) <= noise:
                # A long move tells it from one that merely has no slope on this small graph.
                parameter = (model := self._new_model()).module.get_parameter(name).detach()
                parameter += 10 * torch.randn_like(parameter)
                moved, expected = self.run(model, Communicator()).results[0], whole.results[0]
                if self._close(moved, expected, _largest(expected)):
                    yield name

    def _differences(self, whole: _Outcome, shards: list[_Outcome]) -> Iterator[str]:
        """Yield the paths of the layers whose results differ, the likeliest cause first."""
        for place, expected in enumerate(whole.results):
            if not all(self._agree(expected, whole, s.results[place], s) for s in shards):
                for key, passed in whole.passing.items():
                    sharing = (shard for shard in shards if key in shard.passing)
                    if not all(self._agree(passed, whole, s.passing[key], s) for s in sharing):
                        yield key[0]
                yield ""
        # One scale for all: a gradient that should be zero is nothing but rounding error.
        scale = max(map(_largest, whole.gradients.values()), default=0.0)
        for name, expected in whole.gradients.items():
            summed = torch.stack([shard.gradients[name] for shard in shards]).sum(0)
            if not self._close(summed, expected, scale):
                yield name.rpartition(".")[0]
        for name, expected in whole.state.items():
            if not all(self._close(s.state[name], expected, _largest(expected)) for s in shards):
                yield name.rpartition(".")[0]

    def _agree(self, expected: Tensor, whole: _Outcome, found: Tensor, shard: _Outcome) -> bool:
        """Whether a worker's tensor is its part of the whole graph's."""
        layout, scale = Layout.of(expected, whole.graph), _largest(expected)
        if layout.axis is None and found.shape != expected.shape:
            return True  # nothing says which part it should be; what follows from it will tell
        if layout.axis is not None:
            ids, order = layout.ids(whole.graph).sort()
            rows = order[torch.searchsorted(ids, layout.ids(shard.graph))]
            expected = expected.index_select(layout.axis, rows)
        return self._close(found, expected, scale)

    def _close(self, found: Tensor, expected: Tensor, scale: float) -> bool:
        return found.shape == expected.shape and torch.allclose(
            found.double(), expected.double(), 0, _TOLERANCE[self._dtype] * scale, equal_nan=True
        )

    def _layer(self, path: str) -> str:
        return layer_name(self._recipe.name, self.model.module, path)


class _Watcher:
    """Records the tensors between a model's layers, and the layer that draws a random number."""

    def __init__(self, module: nn.Module) -> None:
        self.passing: dict[tuple[str, int], Tensor] = {}
        self.random_in: str | None = None
        self._running, self._counts, self._generators = [""], Counter[str](), _generator_states()
        for path, part in module.named_modules():
            if not isinstance(part, torch.jit.ScriptModule):  # which takes no hooks
                part.register_forward_pre_hook(partial(self._enter, path))
                part.register_forward_hook(self._leave)

    def _enter(self, path: str, part: nn.Module, inputs: Any) -> None:
        self._note(self._running[-1], inputs)
        self._running.append(path)

    def _leave(self, part: nn.Module, inputs: Any, output: Any) -> None:
        self._note(self._running.pop(), output)

    def _note(self, path: str, values: Any) -> None:
        if self.random_in is None and _generator_states() != self._generators:
            self.random_in = path
        for value in values if isinstance(values, tuple) else [values]:
            # Not `edge_index`, which each worker numbers in its own way, nor unbuilt messages.
            if type(value) in (Tensor, nn.Parameter) and not value.is_sparse:
                self._counts[path] += 1
                self.passing[path, self._counts[path]] = value.detach().clone()


def _generator_states() -> tuple[object, ...]:
    legacy: Any = np.random.get_state()
    _, keys, *rest = legacy
    return torch.get_rng_state().numpy().tobytes(), random.getstate(), bytes(keys), rest


def _largest(x: Tensor) -> float:
    return float(x.double().nan_to_num(0, 0, 0).abs().max()) if x.numel() else 0.0


def _small_graph(widths: set[int], isolated: bool, weighted: bool) -> Partition:
    """Four shards: two large, one of three nodes, which may be `isolated`, and an empty one.

    Its counts of nodes and of edges are none of the model's `widths`, so that shapes tell them.
    """
    for nodes in count(43, 2):
        numbers, linked = np.random.default_rng(nodes), nodes - 3 * isolated
        ring = np.column_stack([np.arange(linked), np.roll(np.arange(linked), 1)])
        edges = np.concatenate([ring, numbers.integers(linked, size=(nodes, 2))]).astype(np.int32)
        weights = numbers.uniform(0.5, 2, len(edges)).astype(np.float32)
        adjacency = Adjacency.from_edges(edges, nodes, weights if weighted else None)
        if not widths & {nodes, *(len(adjacency.indices) + nodes * loops for loops in range(3))}:
            break
    order, cuts = numbers.permutation(nodes), np.array([0, nodes // 3, nodes - 3, nodes, nodes])
    return Partition(adjacency, order, inverse(order), cuts, np.arange(_WORKERS + 1))
