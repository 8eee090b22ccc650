"""One attempt under Ray Train, with a fixed number of workers.

Train's own restarts are off. They would wait without end for resources that are gone, and could
not check the hosts that turn up instead. Nothing here imports torch before a worker runs, which
spares Ray's own processes the wait.
"""

import os
import socket
from pathlib import Path

import psutil
import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, get_context
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from distgnn.launch.events import reporting_errors
from distgnn.launch.ray_hosts import worker_resources
from distgnn.launch.ray_mailbox import Mailbox
from distgnn.launch.request import Request


class _VisibleGpus(Backend):
    share_cuda_visible_devices = True  # NCCL copies directly only between GPUs that it sees


class _OwnProcessGroup(BackendConfig):
    """Ray's torch backend always has workers meet at a port, which listens on every interface and
    makes torch ask DNS for the name of each client. On a local Ray they meet through a file.
    """

    @property
    def backend_cls(self) -> type[Backend]:
        return _VisibleGpus


def train_under_ray(
    request: Request, workers: int, work: bytes, mailbox: Mailbox, scratch: Path
) -> None:
    scratch.mkdir()
    scaling = ScalingConfig(
        num_workers=workers,
        use_gpu=bool(request.gpu),
        resources_per_worker=worker_resources(request),
        # A host's GPUs talk fastest to each other; CPU workers gain from more hosts' cores.
        placement_strategy="PACK" if request.gpu else "SPREAD",
    )
    no_restarts = FailureConfig(0, controller_failure_limit=0, max_preemption_failures=0)
    DataParallelTrainer(
        lambda: _worker(request, work, mailbox, scratch),
        backend_config=_OwnProcessGroup(),
        scaling_config=scaling,
        run_config=RunConfig("distgnn", str(scratch), failure_config=no_restarts),
    ).fit()


def _worker(request: Request, work: bytes, mailbox: Mailbox, scratch: Path) -> None:
    with reporting_errors(mailbox.send):
        import torch

        from distgnn.launch.member import Seat, serve

        device = torch.device("cpu")
        if request.gpu:
            from ray.train.torch import get_device

            device = get_device()
    context = get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    threads = request.threads or max(1, _host_cpus() // context.get_local_world_size())
    meeting = _meet_at_a_port(rank) if request.address else f"file://{scratch / 'meeting'}"
    seat = Seat(meeting, rank, workers, device, threads, request.timeout)
    serve(work, seat, mailbox.send, mailbox.stop_event())


def _host_cpus() -> int:
    here = ray.get_runtime_context().get_node_id()
    return int(next(node for node in ray.nodes() if node["NodeID"] == here)["Resources"]["CPU"])


def _meet_at_a_port(rank: int) -> str:
    host = ray.util.get_node_ip_address()
    # Left alone, gloo uses whatever the host's name resolves to, which is often loopback.
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind((host, 0))
        mine = f"tcp://{f'[{host}]' if ':' in host else host}:{probe.getsockname()[1]}"
    return str(broadcast_from_rank_zero(mine if rank == 0 else None))
