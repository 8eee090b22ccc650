import os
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


USERS_SCRIPT = """
import sys
import distgnn
assert "torch" not in sys.modules and "dgl" not in sys.modules
import dgl
assert dgl.graph(([0, 1], [1, 2])).num_nodes() == 3
"""


def test_a_script_can_import_dgl_after_distgnn(tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "DGLBACKEND"}
    environment["HOME"] = str(tmp_path)
    output = subprocess.check_output(
        [sys.executable, "-c", USERS_SCRIPT], env=environment, stderr=subprocess.STDOUT
    )
    assert not output and not any(tmp_path.iterdir())
