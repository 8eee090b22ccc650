"""Keep what a release offers and stores, so that later code is tested against it.

Run `python -m tests.releases.record` once for each release. Never rewrite a released archive.
"""

import inspect
import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import distgnn
import distgnn.nn
from distgnn.storage.checksum import dump_checked, file_checksum
from tests.releases.interface import command, exists, flags
from tests.users_tables import EDGES, IDS, node_table, write_tables

ROOT = Path(__file__).parents[2]
HERE = "/the-unpacked-archive"
"""Stands for the archive's folder in the files that name it."""

SMALL = {"hidden": 4, "layers": 2}
NODE_MODELS = {
    "gnamrff": {"name": "gnamrff", "order": 1, "frequencies": 4},
    "gcn-lrga": {"name": "gcn", "lrga_rank": 2, **SMALL},
    "sign": {"name": "sign", "order": 1, "hidden": 4, "correct_and_smooth": True},
    "labelprop": {"name": "labelprop"},
    "gnamrff-filtered": {"name": "gnamrff", "form": "filtered", "order": 1, "frequencies": 4},
    "sign-attention": {"name": "sign", "hidden": 4, "hop_attention": True, "lrga_rank": 2},
    "blocks": {"name": "gcn", "skip": True, "linear_head": True, "label_inputs": True, **SMALL},
    "auto": {"name": "auto", "hidden": 4},
}
LINK_MODELS = {
    "link": {"name": "sage", "embedding": 2, "decoder": "ncn", **SMALL},
    "pairs": {"name": "gnamrff", "frequencies": 4},
    "gae": {"name": "gae", "embedding": 2, "pair_features": True, **SMALL},
}
RECOMMENDERS = {
    "filter": {"name": "filter", "rank": 4},
    "ease": {"name": "ease"},
    "lightgcn": {"name": "lightgcn", "embedding": 2},
}


def interface():
    """Every name that the docs show and that works, as a line of text."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    docs = "".join(page.read_text(encoding="utf-8") for page in pages)
    words = set(re.findall(r"`(?:\w+\.)?([a-z][\w-]*)[`=:]", docs))
    sections = ("", "data.", "model.", "train.", "cluster.", "search.")
    names = [f"key {section}{word}" for word in words for section in sections]
    names += [name for word in words for name in (f"key {word}: model.name", f"job {word}")]
    commands = re.findall(r"distgnn (\w+)", docs) + re.findall(r"distgnn (cache \w+)", docs)
    for path in ["", "cache list", *words, *commands]:
        if exists(name := f"distgnn {path}".strip()):
            names += [name, *(f"{name} {flag}" for flag in flags(*path.split()) if flag in docs)]
    public = {name: getattr(distgnn, name) for name in distgnn.__all__}
    public |= {f"nn.{name}": getattr(distgnn.nn, name) for name in distgnn.nn.__all__}
    public |= {f"Run.{name}": value for name, value in vars(distgnn.Run).items() if name[0] != "_"}
    for name, value in public.items():
        if name.rpartition(".")[2] in docs:
            arguments = inspect.signature(value).parameters if inspect.isfunction(value) else ()
            names += [f"python {name}", *(f"python {name}({each})" for each in arguments)]
    return sorted(filter(exists, set(names)))


def jobs(folder):
    graph = write_tables(folder / "graph") | {"features": ["a", "b", "town"]}
    found = {
        name: {"data": graph | {"label": "kind"}, "model": model}
        for name, model in NODE_MODELS.items()
    }
    for name, model in LINK_MODELS.items():
        found[name] = {"task": "link", "data": graph, "model": model, "train": {"metric": "auc"}}
    ratings = {"edges": graph["edges"], "bipartite": True}
    found |= {name: {"data": ratings, "model": model} for name, model in RECOMMENDERS.items()}
    found["lightgcn"]["train"] = {"eval_every": 1}
    found["words"] = {
        "data": _with_every_kind_of_column(folder / "words"),
        "model": {"name": "sign", "order": 1, "hidden": 4},
        "train": {"hop_rows": "labelled", "hop_dtype": "float16"},
    }
    found["collection"] = {
        "data": _collection(folder / "collection"),
        "model": {"name": "gatedgcn", "lrga_rank": 2, **SMALL},
    }
    return found


def _with_every_kind_of_column(folder):
    """The words make its features sparse."""
    rows = np.arange(len(IDS))
    nodes = node_table().assign(
        joined=pd.date_range("2020-01-01", periods=len(IDS)),
        genres=[f"g{row % 5}|g{row % 7}" for row in rows],
        bio=[f"likes word{row % 53} and term{row % 47}, or thing{row % 43}" for row in rows],
    )
    features = ["b", "town", "joined", "genres", "bio"]
    return write_tables(folder, nodes) | {"features": features, "label": "kind"}


def _collection(folder):
    graph_of = pd.Series(np.arange(len(IDS)) % 10, IDS)
    within = EDGES[graph_of[EDGES[:, 0]].to_numpy() == graph_of[EDGES[:, 1]].to_numpy()]
    data = write_tables(folder, node_table().assign(graph=graph_of.to_numpy()), within)
    edges = pd.read_csv(data["edges"])
    edges.assign(graph=edges.source.map(graph_of)).to_csv(data["edges"], index=False)
    return data | {"graph_id": "graph", "features": ["a", "b"], "label": "kind"}


def tune(folder, trials):
    search = f"search={{space: {{train.lr: {{log: [0.001, 0.1]}}}}, trials: {trials}, parallel: 1}}"
    job, run_dir = str(folder / "runs/gnamrff/job.yaml"), f"run_dir={folder / 'search'}"
    assert command("tune", job, search, run_dir)[0] == 0


def move(folder, old, new):
    for path in (*folder.rglob("*.yaml"), *folder.rglob("*.json")):
        if old in (text := path.read_text()):
            path.write_text(text.replace(old, new))
            for listing in (*path.parent.glob("run.json"), *path.parent.glob("search.json")):
                _update_checksum(listing, path)


def _update_checksum(listing, path):
    record = json.loads(listing.read_text())
    if record.pop("checksum", None) and path.name in record["files"]:
        record["files"][path.name] = file_checksum(path)
        listing.write_bytes(dump_checked(record))


def record(folder):
    for name, job in jobs(folder).items():
        places = {"cache_dir": str(folder / "cache"), "run_dir": str(folder / "runs" / name)}
        distgnn.train(job, train={"epochs": 2, "dtype": "float64"}, **places)
    warm = {"init_from": str(folder / "runs/blocks"), "epochs": 2, "dtype": "float64"}
    distgnn.train(folder / "runs/blocks/job.yaml", train=warm, run_dir=str(folder / "runs/warm"))
    for report in folder.glob("runs/*/report.html"):
        report.unlink()
    tune(folder, 2)
    (folder / "search/report.html").unlink()
    (folder / "interface.json").write_text(json.dumps(interface(), indent=0))
    move(folder, str(folder), HERE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
        print(shutil.make_archive(Path(__file__).parent / distgnn.__version__, "xztar", scratch))
