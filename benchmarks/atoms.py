"""How well explanations pick out the NO2 and NH2 groups of Mutagenicity's mutagens.

    python -m benchmarks.atoms FOLDER [KEY=VALUE ...]

FOLDER has the TU files and Mutagenicity_edge_gt.txt, which marks the bonds inside those groups.
G-NAMRFF's atom shares stand beside PyG's GNNExplainer on a GCN with the same training molecules.
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, global_max_pool

import distgnn
from distgnn.config.files import parse_overrides
from distgnn.kernels.adjacency import Array
from distgnn.tasks.ranking import rank_metric

MUTAGEN, NITROGEN, OXYGEN, ELEMENTS = 0, 4, 1, 14
Scores = tuple[Array, Array]
"""For a molecule's atoms, and for its bonds in each direction."""


class GCN(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        widths = [ELEMENTS, width, width, width]
        self.layers = nn.ModuleList(GCNConv(*pair) for pair in pairwise(widths))
        self.readout = nn.Linear(width, 2)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, edge_index).relu()
        return self.readout(global_max_pool(x, batch))


def read_molecules(folder: Path) -> dict[int, Data]:
    def read(content: str) -> Tensor:
        table = pd.read_csv(folder / f"Mutagenicity_{content}.txt", header=None)
        return torch.tensor(table.to_numpy()).squeeze(1)

    graph_of, edges, labels = read("graph_indicator") - 1, read("A") - 1, read("graph_labels")
    owners = graph_of[edges[:, 0]]
    order, bonds = owners.argsort(stable=True), owners.bincount(minlength=len(labels)).tolist()
    sizes = graph_of.bincount()
    parts = zip(
        nn.functional.one_hot(read("node_labels"), ELEMENTS).float().split(sizes.tolist()),
        (edges - (sizes.cumsum(0) - sizes)[owners, None])[order].split(bonds),
        read("edge_gt")[order].bool().split(bonds),
        labels,
        strict=True,
    )
    return {
        name: Data(x, pairs.T.contiguous(), y=label[None], marked=marked)
        for name, (x, pairs, marked, label) in enumerate(parts, start=1)
    }


def train_gcn(parts: dict[str, list[Data]], epochs: int) -> tuple[GCN, float]:
    """The model of the best validation epoch, and its test accuracy."""

    def accuracy(model: GCN, batch: Batch) -> float:
        with torch.no_grad():
            predicted = model(batch.x, batch.edge_index, batch.batch).argmax(1)
        return (predicted == batch.y).float().mean().item()

    model, (valid, test) = GCN(), (Batch.from_data_list(parts[key]) for key in ("valid", "test"))
    optimiser, best, best_score = torch.optim.Adam(model.parameters(), 5e-3), model, 0.0
    batches = list(DataLoader(parts["train"], 64, shuffle=True))
    for _ in range(epochs):
        for batch in (batches[index] for index in torch.randperm(len(batches))):
            optimiser.zero_grad()
            logits = model(batch.x, batch.edge_index, batch.batch)
            nn.functional.cross_entropy(logits, batch.y).backward()
            optimiser.step()
        if (score := accuracy(model, valid)) > best_score:
            best, best_score = copy.deepcopy(model), score
    return best, accuracy(best, test)


def from_atoms(molecule: Data, atoms: Array) -> Scores:
    return atoms, atoms[molecule.edge_index.numpy()].mean(0)


def by_shares(run: distgnn.Run, molecules: dict[int, Data]) -> list[Scores]:
    table = run.explain("shares", ids=list(molecules)).pivot(
        index=["id", "node"], columns="class", values="share"
    )
    margin = table["mutagen"] - table["nonmutagen"]
    return [from_atoms(molecule, margin[name].to_numpy()) for name, molecule in molecules.items()]


def by_explainer(model: GCN, molecules: dict[int, Data]) -> list[Scores]:
    """It masks bonds. An atom's score is the mean of its bonds'."""
    config = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(), "phenomenon", config, edge_mask_type="object")
    scores = []
    for molecule in molecules.values():
        mask = explainer(molecule.x, molecule.edge_index, target=molecule.y).edge_mask.numpy()
        (source, target), size = molecule.edge_index.numpy(), molecule.num_nodes
        both = np.zeros((size, size))
        both[source, target] = mask
        both = (both + both.T) / 2
        atoms = both.sum(1) / np.bincount(source, minlength=size).clip(1)
        scores.append((atoms, both[source, target]))
    return scores


def by_element(molecules: dict[int, Data]) -> list[Scores]:
    """No model at all: how much the elements alone give away."""
    return [from_atoms(m, m.x[:, [NITROGEN, OXYGEN]].sum(1).numpy()) for m in molecules.values()]


def measure(name: str, method: Callable[[Any], list[Scores]], molecules: dict[int, Data]) -> None:
    started, areas = time.process_time(), []
    scores = method(molecules)
    seconds = time.process_time() - started
    for molecule, pair in zip(molecules.values(), scores, strict=True):
        bonds = molecule.marked.numpy()
        atoms = np.isin(np.arange(molecule.num_nodes), molecule.edge_index.numpy()[:, bonds])
        truths = zip(pair, (atoms, bonds), strict=True)
        areas.append([rank_metric("auc", score[true], score[~true]) for score, true in truths])
    means, errors = np.mean(areas, 0), np.std(areas, 0, ddof=1) / len(areas) ** 0.5
    print(
        f"{name:<28} {len(areas):3} molecules  atoms {means[0]:.3f} ± {errors[0]:.3f}  "
        f"bonds {means[1]:.3f} ± {errors[1]:.3f}  {1000 * seconds / len(areas):.0f} ms each",
        flush=True,
    )


def write_subset(molecules: dict[int, Data], folder: Path) -> dict[str, Any]:
    """Tables without the mutagens that have no marked group, and so another cause."""
    kept = {name: m for name, m in molecules.items() if m.y != MUTAGEN or m.marked.any()}
    elements = {name: m.x.argmax(1).tolist() for name, m in kept.items()}
    tables = {
        "nodes": pd.DataFrame(
            [(name, i, f"e{e}") for name, own in elements.items() for i, e in enumerate(own)],
            columns=["molecule", "id", "atom"],
        ),
        "edges": pd.DataFrame(
            [(name, *pair) for name, m in kept.items() for pair in m.edge_index.T.tolist()],
            columns=["molecule", "source", "target"],
        ),
        "graphs": pd.DataFrame(
            [(name, "nonmutagen" if m.y else "mutagen") for name, m in kept.items()],
            columns=["molecule", "kind"],
        ),
    }
    for key, table in tables.items():
        table.to_parquet(folder / f"{key}.parquet", index=False)
    files = {key: str(folder / f"{key}.parquet") for key in tables}
    return files | {"name": None, "graph_id": "molecule", "label": "kind", "features": ["atom"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*", help="of the job mutagenicity-gnamrff")
    parser.add_argument("--part", choices=["valid", "test"], default="test")
    parser.add_argument("--marked-only", action="store_true", help="drop unmarked mutagens")
    parser.add_argument("--gcn-epochs", type=int, default=50, help="0 leaves GNNExplainer out")
    arguments = parser.parse_args()
    molecules = read_molecules(arguments.folder)
    marked = {name for name, m in molecules.items() if m.marked.any() and not m.marked.all()}
    with tempfile.TemporaryDirectory() as scratch:
        data: dict[str, Any] = {"path": str(arguments.folder)}
        if arguments.marked_only:
            data = write_subset(molecules, Path(scratch))
        data |= {"folds": None, "split": [0.8, 0.1, 0.1]}
        settings: dict[str, Any] = {"data": data, "train.metric": "accuracy"}
        settings |= {"run_dir": f"{scratch}/run"} | parse_overrides(arguments.overrides)
        run = distgnn.train("mutagenicity-gnamrff", **settings)
        ids = run.predictions().groupby("split")["id"].agg(list)
        mutagens = [name for name in ids[arguments.part] if molecules[name].y == MUTAGEN]
        chosen = {name: molecules[name] for name in mutagens if name in marked}
        print(f"G-NAMRFF's {arguments.part} accuracy: {run.metrics[arguments.part]:.3f}")
        print("Mean ROC AUC within a molecule, ± its standard error:")
        measure("G-NAMRFF's shares", lambda some: by_shares(run, some), chosen)
    measure("Any N or O atom", by_element, chosen)
    if arguments.gcn_epochs:
        torch.manual_seed(0)
        parts = {part: [molecules[name] for name in names] for part, names in ids.items()}
        model, accuracy = train_gcn(parts, arguments.gcn_epochs)
        measure("GNNExplainer on a GCN", lambda some: by_explainer(model, some), chosen)
        print(f"The GCN's test accuracy: {accuracy:.3f}")


if __name__ == "__main__":
    main()
