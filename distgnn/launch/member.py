"""One of several workers, once it has a process."""

import pickle
from dataclasses import dataclass
from threading import Event

import torch

from distgnn.distributed.communicator import process_group
from distgnn.kernels.backend import set_threads
from distgnn.launch.events import Relay, Send, reporting_errors, send_result
from distgnn.progress import Progress


@dataclass(frozen=True)
class Seat:
    meeting: str
    rank: int
    workers: int
    device: torch.device
    threads: int
    timeout: float


def serve(work: bytes, seat: Seat, send: Send, stop: Event) -> None:
    set_threads(seat.threads)
    with (
        process_group(
            seat.meeting, seat.rank, seat.workers, seat.device, None, seat.timeout
        ) as comm,
        # Before leaving the group, which the others would report as the loss of a worker.
        reporting_errors(send),
    ):
        result = pickle.loads(work)(comm, Relay(send) if comm.is_main else Progress(), stop)
        if comm.is_main:
            send_result(send, result)
