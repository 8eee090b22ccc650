"""Keep what a release offers and stores, so that later code is tested against it.

Run `python -m tests.releases.record` once for each release. Never rewrite a released archive.
"""

import inspect
import json
import shutil
import tempfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import typer.main

import distgnn
import distgnn.nn
from distgnn import api
from distgnn.cli.main import app
from distgnn.config.files import read_job, shipped_jobs
from distgnn.config.job import ClusterConfig, Job, TrainConfig
from distgnn.config.search import SearchConfig
from distgnn.data.config import DataConfig
from distgnn.models.catalogue import MODELS
from distgnn.progress import Progress
from tests.users_tables import EDGES, IDS, node_table, write_tables

HERE = "/the-unpacked-archive"
"""Stands for the archive's folder in the files that name it."""

SMALL = {"hidden": 4, "layers": 2}
NODE_MODELS = {
    "gnamrff": {"name": "gnamrff", "order": 1, "frequencies": 4},
    "gcn-lrga": {"name": "gcn", "lrga_rank": 2, **SMALL},
    "sign": {"name": "sign", "order": 1, "hidden": 4, "correct_and_smooth": True},
    "labelprop": {"name": "labelprop"},
}


def interface():
    """Every public name, as a line of text."""
    sections = [("data.", DataConfig), ("train.", TrainConfig), ("cluster.", ClusterConfig)]
    sections += [
        ("search.", SearchConfig),
        ("", Job),
        *((f"{name}: model.", kind) for name, kind in MODELS.items()),
    ]
    names = [f"key {start}{field.name}" for start, kind in sections for field in fields(kind)]
    names += [f"job {name}" for name in shipped_jobs()]
    names += _commands(typer.main.get_command(app), "distgnn")
    public = {name: getattr(distgnn, name) for name in distgnn.__all__}
    public |= {f"nn.{name}": getattr(distgnn.nn, name) for name in distgnn.nn.__all__}
    public |= {f"Run.{name}": value for name, value in vars(distgnn.Run).items() if name[0] != "_"}
    for name, value in public.items():
        arguments = inspect.signature(value).parameters if inspect.isfunction(value) else ()
        names += [f"python {name}", *(f"python {name}({argument})" for argument in arguments)]
    return sorted(names)


def _commands(command, name):
    flags = [flag for each in command.params for flag in each.opts if flag.startswith("-")]
    names = [name, *(f"{name} {flag}" for flag in flags)]
    for word, inner in getattr(command, "commands", {}).items():
        names += _commands(inner, f"{name} {word}")
    return names


def jobs(folder):
    graph = write_tables(folder / "graph") | {"features": ["a", "b", "town"]}
    found = {
        name: {"data": graph | {"label": "kind"}, "model": model}
        for name, model in NODE_MODELS.items()
    }
    link = {"name": "sage", "embedding": 2, "decoder": "ncn", **SMALL}
    found["link"] = {"task": "link", "data": graph, "model": link, "train": {"metric": "auc"}}
    found["collection"] = {
        "data": _collection(folder / "collection"),
        "model": {"name": "gatedgcn", "lrga_rank": 2, **SMALL},
    }
    return found


def _collection(folder):
    graph_of = pd.Series(np.arange(len(IDS)) % 10, IDS)
    within = EDGES[graph_of[EDGES[:, 0]].to_numpy() == graph_of[EDGES[:, 1]].to_numpy()]
    data = write_tables(folder, node_table().assign(graph=graph_of.to_numpy()), within)
    edges = pd.read_csv(data["edges"])
    edges.assign(graph=edges.source.map(graph_of)).to_csv(data["edges"], index=False)
    return data | {"graph_id": "graph", "features": ["a", "b"], "label": "kind"}


def tune(folder, trials):
    job = read_job(folder / "runs/gnamrff/job.yaml")
    search = {"space": {"train.lr": {"log": [0.001, 0.1]}}, "trials": trials, "parallel": 1}
    return api.tune(job, {"search": search, "run_dir": str(folder / "search")}, Progress())


def move(folder, old, new):
    for path in (*folder.rglob("*.yaml"), *folder.rglob("*.json")):
        if old in (text := path.read_text()):
            path.write_text(text.replace(old, new))


def record(folder):
    for name, job in jobs(folder).items():
        places = {"cache_dir": str(folder / "cache"), "run_dir": str(folder / "runs" / name)}
        distgnn.train(job, train={"epochs": 2, "dtype": "float64"}, **places)
        (folder / "runs" / name / "report.html").unlink()
    tune(folder, 2)
    (folder / "search/report.html").unlink()
    (folder / "interface.json").write_text(json.dumps(interface(), indent=0))
    move(folder, str(folder), HERE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
        print(shutil.make_archive(Path(__file__).parent / distgnn.__version__, "xztar", scratch))
