"""Write small data sets in their publishers' layouts. Each writer returns the set's folder."""

import gzip
import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import scipy.sparse


def write_table(path: Path, rows) -> None:
    """Comma-separated and gzipped if the name says so. None and NaN are written as `nan`."""
    lines = (",".join(map(_spell, np.atleast_1d(row))) for row in rows)
    text = "".join(f"{line}\n" for line in lines).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text, 1, mtime=0) if path.suffix == ".gz" else text)


def _spell(value) -> str:
    return "nan" if value is None else str(value)


def _write_ogb_graph(folder: Path, nodes: int, edges, features, suffix: str) -> None:
    write_table(folder / f"raw/edge{suffix}", edges)
    write_table(folder / f"raw/num-node-list{suffix}", [nodes])
    write_table(folder / f"raw/num-edge-list{suffix}", [len(edges)])
    if features is not None:
        write_table(folder / f"raw/node-feat{suffix}", features)


def write_ogb_nodes(
    folder: Path, edges, features, labels, train, valid, test, *, suffix: str = ".csv.gz"
) -> Path:
    """`edges` is [edges, 2]; a label of None or NaN is no label; the parts are lists of ids."""
    _write_ogb_graph(folder, len(features), edges, features, suffix)
    write_table(folder / f"raw/node-label{suffix}", labels)
    for part, ids in (("train", train), ("valid", valid), ("test", test)):
        write_table(folder / f"split/time/{part}{suffix}", ids)
    return folder


def write_ogb_links(
    folder: Path,
    nodes: int,
    train,
    valid,
    valid_negatives,
    test,
    test_negatives,
    *,
    features=None,
    weights=None,
    valid_weights=None,
    split: str = "target",
) -> Path:
    """Pairs are [pairs, 2]. `split` is throughput for ppa, time for collab, target for ddi."""
    _write_ogb_graph(folder, nodes, train, features, ".csv.gz")
    parts = {
        "train": {"edge": train, "weight": weights},
        "valid": {"edge": valid, "edge_neg": valid_negatives, "weight": valid_weights},
        "test": {"edge": test, "edge_neg": test_negatives},
    }
    for part, lists in parts.items():
        arrays = {key: np.array(value) for key, value in lists.items() if value is not None}
        write_torch_file(folder / f"split/{split}/{part}.pt", arrays)
    return folder


def write_torch_file(path: Path, content) -> None:
    """In torch's legacy format, as OGB's link splits are."""
    import torch

    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path, _use_new_zipfile_serialization=False)


def write_planetoid(folder: Path, name: str, graph, features, labels, train, known, test) -> Path:
    """Nodes below `train` train, those below `known` go in allx, and `test` lists the test ids."""
    folder.mkdir(parents=True, exist_ok=True)
    features = np.asarray(features, np.float32)
    one_hot = np.eye(max(labels) + 1, dtype=np.int32)[labels]
    contents = {"graph": defaultdict(list, graph)}
    for prefix, ids in (("", list(range(train))), ("all", list(range(known))), ("t", test)):
        contents[f"{prefix}x"] = scipy.sparse.csr_matrix(features[ids])
        contents[f"{prefix}y"] = one_hot[ids]
    for suffix, content in contents.items():
        (folder / f"ind.{name}.{suffix}").write_bytes(pickle.dumps(content, protocol=4))
    write_table(folder / f"ind.{name}.test.index", test)
    return folder


def write_geom_gcn(folder: Path, edges, features, labels, splits, order=None) -> Path:
    """`splits` holds (train, valid, test) id lists; `order` is the order of the nodes' rows."""
    folder.mkdir(parents=True, exist_ok=True)
    nodes = range(len(labels))
    rows = (f"{i}\t{','.join(map(str, features[i]))}\t{labels[i]}\n" for i in order or nodes)
    (folder / "out1_node_feature_label.txt").write_text("node_id\tfeature\tlabel\n" + "".join(rows))
    rows = (f"{source}\t{target}\n" for source, target in edges)
    (folder / "out1_graph_edges.txt").write_text("node_id\tnode_id\n" + "".join(rows))
    for index, parts in enumerate(splits):
        train, valid, test = (np.isin(nodes, ids) for ids in parts)
        np.savez(
            folder / f"{folder.name}_split_0.6_0.2_{index}.npz",
            train_mask=train.astype(np.uint8),
            val_mask=valid,
            test_mask=test,
        )
    return folder
