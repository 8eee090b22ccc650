"""Running the work again when a worker or its host is lost."""

import math
import pickle
import re
import traceback
import uuid
from pathlib import Path
from threading import Event

import ray

from distgnn.errors import PeerLost, TrainingError
from distgnn.launch.events import Relay, reporting_errors, send_result
from distgnn.launch.ray.hosts import Host, muster, on_hosts
from distgnn.launch.ray.mailbox import Mailbox
from distgnn.launch.ray.request import Request
from distgnn.launch.ray.workers import run_workers


def run_with_restarts(request: Request, work: bytes, mailbox: Mailbox, scratch: Path) -> None:
    """Returns once the workers have sent their result."""
    for restart in range(request.restarts + 1):
        workers, preparer = muster(request, mailbox.send, first=restart == 0)
        try:
            if preparer:
                mailbox.send("waiting", f"Preparing on {preparer.address}")
                on_hosts([preparer], math.inf, _work_alone, work, preparer, mailbox)
            else:
                mailbox.send("waiting", f"Starting {workers} Ray worker{'s' * (workers > 1)}")
                run_workers(request, workers, work, mailbox, scratch / uuid.uuid4().hex[:8])
            return
        except (ray.exceptions.RayError, PeerLost) as error:
            traceback.print_exc()
            cause = _cause(str(error))
        if restart < request.restarts:
            again = f"restart {restart + 1} of {request.restarts}"
            mailbox.send("note", f"{cause}. Going on from what is saved ({again}).")
            mailbox.send("waiting", "Looking for workers")
    raise TrainingError(
        f"{cause}, and cluster.restarts ({request.restarts}) allows no more restarts. Run the same "
        "command again to resume from the last checkpoint. The run's ray.log has the details."
    )


def _cause(failure: str) -> str:
    if re.search("OutOfMemoryError|running low on memory", failure):
        raise TrainingError(
            "Ray ended a worker because its host ran out of memory. See what the job needs with "
            "distgnn plan, and then add hosts or set cluster.recompute=true."
        )
    if "cluster.timeout" in failure:
        return "A worker did not answer within cluster.timeout"
    return "A worker was lost"


def _work_alone(work: bytes, host: Host, mailbox: Mailbox) -> None:
    with reporting_errors(mailbox.send):
        from distgnn.distributed.communicator import Communicator
        from distgnn.kernels.backend import set_threads

        set_threads(max(1, int(host.resources.get("CPU", 1))))
        send_result(mailbox.send, pickle.loads(work)(Communicator(), Relay(mailbox.send), Event()))
