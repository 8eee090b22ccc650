"""Workers under Ray Train, on a local Ray that is already running.

Nothing here imports torch before a worker runs, which spares Ray's own processes the wait.
"""

from pathlib import Path

from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer


class _VisibleGpus(Backend):
    share_cuda_visible_devices = True  # NCCL copies directly only between GPUs that it sees


class _OwnProcessGroup(BackendConfig):
    """Workers meet through a file. Ray's torch backend would have them meet at a port, which
    listens on every interface and makes torch ask DNS for the name of each client.
    """

    @property
    def backend_cls(self) -> type[Backend]:
        return _VisibleGpus


def train_under_ray(scratch: Path, workers: int, gpu: bool) -> None:
    DataParallelTrainer(
        lambda: _worker(scratch, gpu),
        backend_config=_OwnProcessGroup(),
        scaling_config=ScalingConfig(num_workers=workers, use_gpu=gpu),
        run_config=RunConfig(name="train", storage_path=str(scratch)),
    ).fit()


def _worker(scratch: Path, gpu: bool) -> None:
    import torch
    from ray.train.torch import get_device

    from distgnn.launch.member import train_as_member

    device = get_device() if gpu else torch.device("cpu")
    train_as_member(scratch, get_context().get_world_rank(), device)
