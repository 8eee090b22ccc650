"""One of several workers, once it has a process."""

import pickle
from dataclasses import dataclass
from threading import Event

import torch

from distgnn.graph.team import joined_team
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
        joined_team(seat.meeting, seat.rank, seat.workers, seat.device, None, seat.timeout) as team,
        # Before leaving the team, which the others would report as the loss of a worker.
        reporting_errors(send),
    ):
        result = pickle.loads(work)(team, Relay(send) if team.leads else Progress(), stop)
        if team.leads:
            send_result(send, result)
