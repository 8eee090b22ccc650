"""Time and own memory of preparing and training on generated tables of two sizes. Linux only.

The graph has the shape of ogbn-papers100M: 128 features, 172 classes, and few labels. It is given
as a user would: parts of a CSV table of edges, a table of nodes in no order, and the features in a
.npy matrix, or in that table as lists or as columns.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

FEATURES, CLASSES, EDGES_A_NODE = 128, 172, 25
_SHARES = {"train": 0.011, "valid": 0.001, "test": 0.002}
_PART_EDGES, _ROWS_AT_ONCE, _WITHIN_CLASS = 1 << 22, 1 << 16, 0.6


def generate(folder: Path, nodes: int, form: str) -> dict[str, str]:
    """Write the tables, and return the job's `data`. Node i is of class i mod 172."""
    random = np.random.default_rng(0)
    ids = random.permutation(nodes)  # so that no neighbour is near in memory
    (folder / "edges").mkdir(parents=True)
    for part, start in enumerate(range(0, EDGES_A_NODE * nodes, _PART_EDGES)):
        count = min(_PART_EDGES, EDGES_A_NODE * nodes - start)
        source = random.integers(nodes, size=count)
        target = (nodes * random.random(count) ** 2).astype(np.int64)  # some are hubs
        alike = np.minimum(target // CLASSES, nodes // CLASSES - 1) * CLASSES + source % CLASSES
        target = np.where(random.random(count) < _WITHIN_CLASS, alike, target)
        table = pa.table({"source": ids[source], "target": ids[target]})
        pyarrow.csv.write_csv(table, folder / "edges" / f"part-{part:04}.csv")
    labels = np.arange(nodes) % CLASSES
    parts = np.searchsorted(np.cumsum(list(_SHARES.values())), random.random(nodes))
    table = pa.table(
        {
            "id": ids,
            "label": pa.array(labels, mask=parts == len(_SHARES)),
            "split": pa.array([*_SHARES, None]).take(parts),
        }
    )
    files = {"edges": "edges", "nodes": "nodes.parquet"}
    centres = 0.06 * random.standard_normal((CLASSES, FEATURES), np.float32)
    starts = range(0, nodes, _ROWS_AT_ONCE)
    means = (centres[labels[start : start + _ROWS_AT_ONCE]] for start in starts)
    blocks = (mean + 2 * random.random(mean.shape, np.float32) - 1 for mean in means)
    if form == "npy":
        files["feature_file"] = "features.npy"
        pyarrow.parquet.write_table(table, folder / files["nodes"])
        with (folder / "features.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (nodes, FEATURES)}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(x.data for x in blocks)
    else:
        (folder / files["nodes"]).mkdir()
        for start, x in zip(starts, blocks, strict=True):
            columns = {f"x{number}": column for number, column in enumerate(x.T.copy())}
            if form == "lists":
                columns = {"x": pa.FixedSizeListArray.from_arrays(x.ravel(), FEATURES)}
            rows = table[start : start + len(x)]
            rows = pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)
            path = folder / files["nodes"] / f"part-{start:09}.parquet"
            pyarrow.parquet.write_table(rows, path, use_dictionary=False)
    data = {key: str(folder / name) for key, name in files.items()}
    return data | {"label": "label", "split_column": "split", "label_kind": "multiclass"}


@dataclass
class Usage:
    seconds: float = 0
    user: float = 0
    system: float = 0
    own_gb: float = 0
    """The most that any one process held, without mapped files."""

    def __str__(self) -> str:
        processor = (
            f"{self.user + self.system:.0f} s of processor ({self.system:.0f} s in the kernel)"
        )
        return f"{self.seconds:.0f} s, {processor}, own memory {self.own_gb:.2f} GB"


def watch(arguments: Sequence[str], log: Path) -> Usage:
    """Processor time leaves out Ray's processes, which are not the command's children."""
    usage, started = Usage(), time.perf_counter()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "distgnn", *arguments]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        family, turn = list[psutil.Process](), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if turn % 20 == 0:
                    top = psutil.Process(process.pid)
                    family = [top, *top.children(recursive=True)]
            for member in family:
                with suppress(psutil.Error):
                    memory = member.memory_info()
                    usage.own_gb = max(usage.own_gb, (memory.rss - memory.shared) / 1e9)
            turn += 1
            time.sleep(0.05)
    if process.returncode:
        sys.exit(log.read_text())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    usage.user, usage.system = after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime
    usage.seconds = time.perf_counter() - started
    return usage


def measure(folder: Path, nodes: int, options: argparse.Namespace) -> dict[str, Usage]:
    # The tables, the graph, each hop, and the pieces of the last.
    needed = nodes * (EDGES_A_NODE * 26 + FEATURES * 4 * (3 + max(2, options.hops)))
    if needed > (free := shutil.disk_usage(folder).free):
        sys.exit(f"{nodes:,} nodes need {needed / 1e9:.0f} GB, and {free / 1e9:.0f} GB are free.")
    data = generate(folder / "data", nodes, options.features)
    job = [f"data={json.dumps(data)}", f"cache_dir={folder / 'cache'}", *options.overrides]
    job += [
        f"train.epochs={options.epochs}",
        "train.batch_size=8192",
        f"model.order={options.hops}",
    ]
    found = {}
    for step in ("prepare", *options.models):
        model = "gnamrff" if step == "prepare" else step
        command = ["prepare"] if step == "prepare" else ["train", f"run_dir={folder / step}"]
        found[step] = watch([*command, *job, f"model.name={model}"], folder / "log")
        if step == "prepare":
            size = sum(path.stat().st_size for path in (folder / "cache").rglob("*"))
            result = f"cache {size / 1e9:.1f} GB"
        else:
            metrics = json.loads((folder / step / "metrics.json").read_text())
            result = f"test accuracy {metrics['test']:.3f}"
        print(f"{nodes:,} nodes, {step}: {found[step]}, {result}", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--nodes", type=int, nargs="+", default=[2_449_029, 10_000_000])
    parser.add_argument("--features", choices=["npy", "lists", "columns"], default="npy")
    parser.add_argument("--models", nargs="*", default=["gnamrff", "sign"])
    parser.add_argument("--hops", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--folder", help="where the data and the cache lie meanwhile")
    options, first = parser.parse_args(), None
    for nodes in options.nodes:
        with tempfile.TemporaryDirectory(prefix="distgnn-", dir=options.folder) as folder:
            found = measure(Path(folder), nodes, options)
        first = first or found
        for step, usage in found.items() if found is not first else ():
            growth = (usage.user + usage.system) / (first[step].user + first[step].system)
            ratio = growth * options.nodes[0] / nodes
            print(f"{step}: processor time grew {ratio:.2f} times as fast as the data", flush=True)


if __name__ == "__main__":
    main()
