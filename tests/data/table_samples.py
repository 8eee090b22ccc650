"""One small pair of tables, and a short way to read any."""

from distgnn.data.config import DataConfig
from distgnn.data.source import locate
from distgnn.progress import Progress

NODES = """\
name,home town,age,kind,part
7,Köln,30.5,cat,train
007,"Rome, NY",,dog,train
NA,Köln,1250.25,cat,valid
b,"Rome, NY",41,dog,test
é,,18,,
c,Köln,22,eel,train
"""
EDGES = """\
who,whom,strength
7,007,1.5
NA,7,2
b,é,0.25
007,b,3
"""
KEYS = {"label": "kind", "split_column": "part"}


def source_of(folder, nodes=NODES, edges=EDGES, encoding=None, **keys):
    """`nodes` and `edges` are text, bytes or paths."""
    folder.mkdir(exist_ok=True)
    for key, content in (("nodes", nodes), ("edges", edges)):
        if isinstance(content, str | bytes):
            path = folder / f"{key}.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            content = path
        keys[key] = content and str(content)
    return locate(DataConfig(**keys), folder, Progress(), encoding)


def read(folder, nodes=NODES, edges=EDGES, **keys):
    return source_of(folder, nodes, edges, **keys).read()


def named_edges(data):
    ids = data.ids.to_pylist()
    return {frozenset((ids[u], ids[v])) for u, v in data.edges}


def by_name(data):
    return dict(zip(data.feature_names, data.features.T.tolist(), strict=True))


def listed_edges(data):
    ids = data.ids.to_pylist()
    return [(ids[u], ids[v]) for u, v in data.edges]
