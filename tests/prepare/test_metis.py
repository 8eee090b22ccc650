import subprocess
import sys

SCRIPT = """
import ctypes, signal, sys, threading
import numpy as np
from distgnn.kernels.adjacency import Adjacency
from distgnn.prepare.metis import metis

def partition(edges, nodes, parts):
    graph = Adjacency.from_edges(edges.astype(np.int32), nodes)
    metis(graph.indptr, graph.indices, 32 + np.diff(graph.indptr), parts)

# The hub outweighs several parts, which METIS complains of.
partition(np.column_stack([np.zeros(5000), np.arange(5000)]), 5000, 512)
print("partitioned")

def handler_in_c():
    action = (ctypes.c_void_p * 32)()
    ctypes.CDLL(None).sigaction(signal.SIGTERM, None, action)
    return action[0]

def terminate_inside_metis(usual):
    while handler_in_c() == usual:
        threading.Event().wait(0.05)
    threading.Event().wait(0.2)  # until it has set up its memory
    signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
threading.Thread(target=terminate_inside_metis, args=[handler_in_c()], daemon=True).start()
# On isolated nodes METIS spends many seconds.
partition(np.random.default_rng(0).integers(1000, size=(5000, 2)), 400_000, 64)
"""


def test_metis_prints_nothing_and_passes_sigterm_on():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (143, "partitioned\n", "")
