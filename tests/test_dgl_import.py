import subprocess
import sys

SCRIPT = """
import contextlib, numpy as np
with contextlib.suppress(Exception):
    import dgl
from distgnn.prepare.metis import metis
parts = metis(np.arange(5), np.array([2, 3, 0, 1]), np.ones(4, int), 2)
assert parts[0] == parts[2] != parts[1] == parts[3], parts
"""


def test_metis_works_after_another_library_has_failed_to_import_dgl():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
