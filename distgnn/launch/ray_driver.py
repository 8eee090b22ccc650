"""The child process of `local_ray`: start Ray, train under Ray Train, and stop it again."""

import os
import pickle
import shutil
import sys
import threading
from pathlib import Path

import psutil
import ray

from distgnn.launch.ray_train import train_under_ray


def main(scratch: Path) -> None:
    threading.Thread(target=_stop_with_parent, args=[scratch], daemon=True).start()
    assignment, resources = pickle.loads((scratch / "assignment").read_bytes())
    ray.init(
        address="local",
        num_cpus=resources.workers,
        num_gpus=resources.workers if resources.gpu else 0,
        include_dashboard=False,
        object_store_memory=128 << 20,  # no data passes through it
        _temp_dir=str(scratch),
    )
    train_under_ray(assignment, resources, scratch)


def _stop_with_parent(scratch: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    _end_descendants()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _end_descendants() -> None:
    """Ray's workers have process groups of their own, so they are found by ancestry."""
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        try:
            process.kill()
        except psutil.NoSuchProcess:
            continue
    psutil.wait_procs(descendants, timeout=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
