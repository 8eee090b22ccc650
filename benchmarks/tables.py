"""Reading a large table of edges with text ids: python -m benchmarks.tables FOLDER EDGES...

distgnn is timed as the whole `prepare` command, which also hashes the files, builds the adjacency
lists and writes the cache. pandas only reads the tables and turns ids into numbers.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_EDGES_A_NODE, _ROWS_AT_ONCE = 10, 1 << 20
_JOB = "{data: {edges: edges.csv, nodes: nodes.csv, label: label}, model: {name: mlp}}"
_COMMANDS = {
    "distgnn": ["-m", "distgnn", "prepare", "job.yaml", "cache_dir=cache"],
    "pandas": [
        "-c",
        "import pandas as pd; ids = pd.Index(pd.read_csv('nodes.csv')['id']); "
        "edges = pd.read_csv('edges.csv'); [ids.get_indexer(edges[end]) for end in edges]",
    ],
}


def write_tables(folder: Path, edges: int) -> None:
    random, nodes = np.random.default_rng(0), edges // _EDGES_A_NODE
    digits = pa.array(10**8 + random.permutation(nodes)).cast(pa.string())
    ids = pc.utf8_replace_slice(digits, 0, 1, "user")
    columns = {"id": ids, "x": random.integers(99, size=nodes), "label": np.arange(nodes) % 3}
    plain = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), folder / "nodes.csv", plain)
    schema = pa.schema({"source": pa.string(), "target": pa.string()})
    with pyarrow.csv.CSVWriter(folder / "edges.csv", schema, write_options=plain) as writer:
        for start in range(0, edges, _ROWS_AT_ONCE):
            ends = random.integers(nodes, size=(2, min(_ROWS_AT_ONCE, edges - start)))
            writer.write_table(pa.table([ids.take(end) for end in ends], schema=schema))
    (folder / "job.yaml").write_text(_JOB)


def measure(arguments: list[str], folder: Path) -> str:
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        return "failed"
    return f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss / 2**20:.2f} GiB"


def main(parent: str, *sizes: str) -> None:
    for edges in (int(float(size)) for size in sizes):
        with tempfile.TemporaryDirectory(dir=parent) as name:
            write_tables(folder := Path(name).absolute(), edges)
            size = (folder / "edges.csv").stat().st_size / 1e9
            for who, arguments in _COMMANDS.items():
                print(
                    f"{edges:,} edges, {size:.2f} GB, {who}: {measure(arguments, folder)}",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
