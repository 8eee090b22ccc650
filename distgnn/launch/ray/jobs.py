"""Jobs on a cluster, through Ray's Jobs API. Only Ray reads the token, if there is one."""

import logging
import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distgnn.errors import ClusterError
from distgnn.launch.ray.shipping import runtime_environment

# Ray runs this in a shell, and removes the job's folder later: so results go under the home.
_ENTRYPOINT = 'job="$PWD/job.yaml"; cd && exec python -P -m distgnn train "$job"'
_SECONDS_TO_SAVE = 300
_POLL_SECONDS = 1.0
_ANSWER_SECONDS = 60
_LOG_BYTES_A_SECOND = 50_000
_OUTAGE_SECONDS = 60
# Ray's own lines at the top of a job's log.
_PREAMBLE = re.compile(r"^(\d{4}-\S+ \S+\s+INFO job_manager\.py.*|Running entrypoint .*)\n", re.M)


@dataclass(frozen=True)
class Status:
    state: str
    """pending, running, succeeded, failed or stopped."""
    exit_code: int | None
    """None until the job has ended, and then 0 only if it succeeded."""
    problem: str | None
    """Why Ray itself could not run it."""


class Jobs:
    """A client of one cluster's Jobs API, whose every failure is a `ClusterError`."""

    def __init__(self, address: str) -> None:
        if not re.fullmatch(r"https?://[^\s@?]+", address):
            raise ClusterError(  # not quoted back: it may hold a secret
                "--address must be the URL of Ray's dashboard, such as http://127.0.0.1:8265. "
                "A token goes in RAY_AUTH_TOKEN."
            )
        from ray.job_submission import JobSubmissionClient

        class Client(JobSubmissionClient):
            def _do_request(self, *arguments: Any, **options: Any) -> Any:
                # Ray's own would wait for ever on a stalled tunnel.
                return super()._do_request(*arguments, **{"timeout": _ANSWER_SECONDS} | options)

        self._address = address
        for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env"):
            logging.getLogger(name).setLevel(logging.ERROR)
        for variable in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # Ray would let these win
            os.environ.pop(variable, None)
        with self._explaining():
            self._client: Any = Client(address)

    def submit(self, job: str, modules: Iterable[str]) -> str:
        """Start the job that this YAML text describes, and return its id."""
        with tempfile.TemporaryDirectory() as scratch, self._explaining():
            environment = runtime_environment(Path(scratch), modules, job)
            environment["env_vars"] = {"RAY_JOB_STOP_WAIT_TIME_S": str(_SECONDS_TO_SAVE)}
            name = f"distgnn-{uuid.uuid4().hex[:10]}"
            self._client.submit_job(
                entrypoint=_ENTRYPOINT, submission_id=name, runtime_env=environment
            )
        return name

    def status(self, name: str) -> Status:
        with self._explaining(name):
            job = self._client.get_job_info(_checked_id(name))
        state = job.status.value.lower()
        if not job.status.is_terminal():
            return Status(state, None, None)
        code = job.driver_exit_code or 0
        if state == "succeeded":
            return Status(state, 0, None)
        unexplained = state == "failed" and not code
        problem = (job.message or "").strip().partition("\n")[0] if unexplained else None
        return Status(state, 128 - code if code < 0 else code or 1, problem)

    def log(self, name: str) -> str:
        with self._explaining(name):
            return _PREAMBLE.sub("", self._client.get_job_logs(_checked_id(name)))

    def follow(self, name: str) -> Iterator[str]:
        """The log in pieces of whole lines, until the job ends. It outlasts a short outage."""
        shown, last_reply = 0, None
        while True:
            try:
                ended, log = self.status(name).exit_code is not None, self.log(name)
            except ClusterError as error:
                if last_reply is None:
                    raise
                if time.monotonic() - last_reply > _OUTAGE_SECONDS:
                    advice = f"The job may be going on: see distgnn logs {name} --follow."
                    raise ClusterError(f"{error} {advice}") from None
            else:
                whole, last_reply = len(log) if ended else log.rfind("\n") + 1, time.monotonic()
                yield log[shown:whole]
                shown = max(shown, whole)
                if ended:
                    return
            # Ray sends the whole log each time.
            time.sleep(_POLL_SECONDS + shown / _LOG_BYTES_A_SECOND)

    def stop(self, name: str) -> Status:
        """Ask the job to save a checkpoint and stop, and wait until it has."""
        with self._explaining(name):
            self._client.stop_job(_checked_id(name))
        while (status := self.status(name)).exit_code is None:
            time.sleep(_POLL_SECONDS)
        return status

    @contextmanager
    def _explaining(self, name: str | None = None) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise ClusterError(
                f"Ray's token is missing or was refused. Put that of {self._address} in "
                "RAY_AUTH_TOKEN or ~/.ray/auth_token, with RAY_AUTH_MODE unset or token. For a "
                "cluster without one, set RAY_AUTH_MODE=disabled."
            ) from None
        except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
            if name and "status code 404" in str(error):
                raise ClusterError(
                    f"The cluster at {self._address} has no job {name}. Give the id that "
                    "distgnn submit printed."
                ) from None
            reason = str(error).strip().partition("\n")[0][:200].rstrip(".")
            raise ClusterError(
                f"Cannot use Ray's Jobs API at {self._address} ({reason}). Give the URL of the "
                "head's dashboard, and check the tunnel to it."
            ) from None


def _checked_id(name: str) -> str:
    """Refuse an id that is not safe as part of a URL."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ClusterError(f"{name!r} is not a job's id. Give the one that distgnn submit printed.")
    return name
