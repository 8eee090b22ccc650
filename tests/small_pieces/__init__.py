"""Tables that are built in many pieces, once `sitecustomize` has made those small."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd

ON_PATH = os.pathsep.join(map(str, [Path(__file__).parents[2], Path(__file__).parent]))


def write_tables(folder, nodes=2000, parts=20):
    """Return a job's `data`. The ids are text, in no order."""
    random = np.random.default_rng(0)
    ids = np.char.add("n", random.permutation(nodes).astype(str))
    (folder / "edges").mkdir()
    for part in range(parts):
        edges = pd.DataFrame(random.choice(ids, (2100, 2)), columns=["source", "target"])
        edges["w"], edges["day"] = random.random(len(edges)), random.integers(50, size=len(edges))
        edges.to_csv(folder / f"edges/part-{part:02}.csv", index=False)
    x = random.standard_normal((nodes, 24))
    np.save(folder / "x.npy", x)
    pd.DataFrame({"id": ids, "y": x[:, :3].argmax(1)}).to_parquet(folder / "nodes.parquet")
    files = {"edges": "edges", "nodes": "nodes.parquet", "feature_file": "x.npy"}
    return {key: str(folder / name) for key, name in files.items()} | {"label": "y"}


def digests(cache):
    """The hash of each entry's content, by its name."""
    manifests = Path(cache).glob("entries/*/entry.json")
    found = {path.parent.name: json.loads(path.read_text())["digest"] for path in manifests}
    assert len(found) > 2
    return found
