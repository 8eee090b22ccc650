"""Before each start: check the cluster's hosts, and find how many workers fit on them."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.util import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distgnn.errors import DataError, PeerLost, StorageError, TrainingError
from distgnn.launch import host_checks
from distgnn.launch.events import Send
from distgnn.launch.ray.request import Request

_RELEASE_SECONDS = 3
"""For what an earlier attempt held to come free."""
_PATIENCE_SECONDS = 15
"""For the fewest workers to fit, on top of `cluster.wait`."""


@dataclass(frozen=True)
class Host:
    id: str
    address: str
    resources: dict[str, float]

    @property
    def affinity(self) -> Any:
        return NodeAffinitySchedulingStrategy(self.id, soft=False)


def worker_resources(request: Request) -> dict[str, float]:
    cpus = request.threads if request.address and request.threads else 1
    return {"CPU": cpus} | ({"GPU": 1} if request.gpu else {})


def reserve(request: Request, workers: int, strategy: str = "PACK") -> Any:
    """Ask for a placement group, under a name by which `release_all` finds it."""
    name = f"{_group_prefix()}{uuid.uuid4().hex}"
    return placement_group([worker_resources(request)] * workers, strategy, name)


def release_all() -> None:
    """Free this job's places. Ray keeps those of a lost actor until the job ends."""
    for group in ray.util.placement_group_table().values():
        if group["name"].startswith(_group_prefix()) and group["state"] != "REMOVED":
            with suppress(ValueError):  # it has gone meanwhile
                remove_placement_group(ray.util.get_placement_group(group["name"]))


def _group_prefix() -> str:
    return f"distgnn-{ray.get_runtime_context().get_job_id()}-"


def wait_for_workers(request: Request, send: Send, first: bool) -> tuple[int, Host | None]:
    """Return how many workers to start and, if the request is to prepare data, on which host."""
    if not request.address:
        return request.most, None if request.data is None else living_hosts()[0]
    deadline = time.monotonic() + request.timeout + request.wait
    while True:
        try:
            if not first:  # until Ray has noticed a lost host, it still counts its resources
                _call_on(request, living_hosts(), host_checks.missing_packages)
            workers = count_fitting(request, send, first)
            return workers, _check_hosts(request)
        except (ray.exceptions.RayError, PeerLost) as error:  # a host was lost meanwhile
            if time.monotonic() > deadline:
                raise TrainingError(
                    "A host failed its checks for all of cluster.timeout. Look at its mounts, or "
                    "take it out of the cluster. The same command resumes."
                ) from error
            time.sleep(1)


def living_hosts() -> list[Host]:
    alive = (node for node in ray.nodes() if node["Alive"])
    return [Host(node["NodeID"], node["NodeManagerAddress"], node["Resources"]) for node in alive]


def _call_on(
    request: Request, hosts: list[Host], function: Callable[..., Any], *arguments: Any
) -> list[Any]:
    """Call the function on each host. Raises `PeerLost` or one of Ray's errors if one is lost."""
    task = ray.remote(num_cpus=0, max_retries=0)(function)
    calls = [task.options(scheduling_strategy=host.affinity).remote(*arguments) for host in hosts]
    deadline = time.monotonic() + request.timeout
    while ray.wait(calls, num_returns=len(calls), timeout=1)[1]:
        # Ray itself fails a task on a silent host only minutes after it has given the host up.
        if not {host.id for host in hosts} <= {host.id for host in living_hosts()}:
            raise PeerLost("A host was lost.")
        if time.monotonic() > deadline:
            raise PeerLost("A host did not answer within cluster.timeout.")
    return list(ray.get(calls))


def count_fitting(request: Request, send: Send, first: bool) -> int:
    """Count the workers that fit by reserving room for each, which an autoscaler also sees."""
    if not request.most:
        return 0
    groups = [reserve(request, 1) for _ in range(request.most)]
    try:
        granted, started = [group.ready() for group in groups], time.monotonic()

        def count(wanted: int, seconds: float) -> int:
            ray.wait(
                granted, num_returns=wanted, timeout=max(0, started + seconds - time.monotonic())
            )
            return len(ray.wait(granted, num_returns=len(granted), timeout=0)[0])

        found = count(request.most, _RELEASE_SECONDS)
        if found < request.least or (found < request.most and first and request.wait):
            send("waiting", f"Waiting for room: {found} of {request.most} workers fit")
            found = count(request.most, request.wait if first else 0)
        if found < request.least:
            count(request.least, _PATIENCE_SECONDS + request.wait)
            found = count(request.most, time.monotonic() - started + _RELEASE_SECONDS)
    finally:
        for group in groups:
            remove_placement_group(group)
    if found < request.least:
        saved = "" if first else " The same command resumes from the last checkpoint."
        raise TrainingError(_shortfall(request, found) + saved)
    return found


def _shortfall(request: Request, found: int) -> str:
    each = " and ".join(f"{n:g} {kind}" for kind, n in worker_resources(request).items())
    total, hosts = ray.cluster_resources(), len(living_hosts())
    return (
        f"cluster.workers asks for {request.least} with {each} each, but the cluster has room for "
        f"{found}: it has {total.get('CPU', 0):g} CPU and {total.get('GPU', 0):g} GPU in all, on "
        f"{hosts} host{'s' * (hosts > 1)}. Ask for less, give a range such as [1, "
        f"{request.least}], or set cluster.wait to the seconds that an autoscaler needs."
    )


def _check_hosts(request: Request) -> Host | None:
    """Check the hosts' packages and storage. Returns the host to prepare on, if one is needed."""
    hosts, needs = living_hosts(), worker_resources(request).items()
    eligible = [host for host in hosts if all(host.resources.get(k, 0) >= n for k, n in needs)]
    driver = next(host for host in hosts if host.id == ray.get_runtime_context().get_node_id())
    # Data is prepared where there is most memory, and if possible on a worker's host.
    hosts.sort(key=lambda host: (host not in eligible, -host.resources.get("memory", 0)))
    preparer = None if request.data is None else _first_with_data(request, request.data, hosts)
    working = eligible + ([preparer] if preparer and preparer not in eligible else [])
    answers = _call_on(request, working, host_checks.missing_packages)
    for host, missing in zip(working, answers, strict=True):
        if missing:
            raise TrainingError(
                f"The host {host.address} lacks {', '.join(missing)}. Install distgnn's "
                "dependencies on every host, in the environment that runs Ray."
            )
    for key, address in request.shared.items():
        _check_shared(request, key, address, [driver, *eligible] if key == "run_dir" else working)
    return preparer


def _first_with_data(request: Request, data: dict[str, str], hosts: list[Host]) -> Host:
    for host in hosts:
        if not (missing := _call_on(request, [host], host_checks.missing_paths, data)[0]):
            return host
    raise DataError(
        f"{missing[0]}: {data[missing[0]]} does not exist on any host of the cluster. Put the data "
        "on a file system that they share, or at an s3:// address."
    )


def _check_shared(request: Request, key: str, address: str, hosts: list[Host]) -> None:
    """Check that the hosts share storage: one writes a marker file, and all must see it."""
    marker = host_checks.Marker(key, address)

    def ask(some: list[Host], action: str) -> list[Any]:
        answers = _call_on(request, some, host_checks.Marker.attempt, marker, action)
        for host, answer in zip(some, answers, strict=True):
            if isinstance(answer, StorageError):
                raise StorageError(f"On the host {host.address}: {answer}")
        return answers

    ask(hosts[:1], "write")
    try:
        apart = [host for host, seen in zip(hosts, ask(hosts, "has"), strict=True) if not seen]
    finally:
        ask(hosts[:1], "remove")
    if apart:
        raise StorageError(
            f"{key} is {address}, which the hosts do not share: {apart[0].address} does not see "
            f"what {hosts[0].address} writes there. Set {key} to an s3:// address, or to a folder "
            "on a file system that every host mounts at the same path."
        )
