"""The child process of `local_ray`: start Ray, train under Ray Train, and stop it again."""

import os
import shutil
import sys
import threading
from pathlib import Path

import psutil
import ray

from distgnn.launch.ray_train import train_under_ray


def main(scratch: Path, workers: int, gpu: bool) -> None:
    threading.Thread(target=_stop_with_parent, args=[scratch], daemon=True).start()
    ray.init(
        address="local",
        num_cpus=workers,
        num_gpus=workers if gpu else 0,
        include_dashboard=False,
        object_store_memory=128 << 20,  # no data passes through it
        _temp_dir=str(scratch),
    )
    train_under_ray(scratch, workers, gpu)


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
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "cuda")
