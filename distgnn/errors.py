"""Failures that the user can act on. The command prints their message and no traceback."""


class DistgnnError(Exception):
    """The message names what is wrong, where, and how to fix it."""


class JobError(DistgnnError):
    """A job file, an override or a combination of settings is invalid."""


class DataError(DistgnnError):
    """Input data is missing, damaged or inconsistent, or could not be downloaded."""


class StorageError(DistgnnError):
    """The cache or a run folder cannot be used."""


class TrainingError(DistgnnError):
    """Training could not start or could not go on."""


class ClusterError(DistgnnError):
    """The workers cannot be set up, or a cluster's Jobs API fails. A restart would not help."""


class Stopped(DistgnnError):
    """The work ended early because it was asked to."""


class Diverged(TrainingError):
    """The loss or the outputs are not finite. All workers raise it together."""


class PeerLost(TrainingError):
    """Another worker died or stopped answering. Starting again may succeed."""


def require(holds: bool, key: str, value: object, expected: str) -> None:
    """Refuse a job's value unless a condition on it holds."""
    if not holds:
        raise JobError(f"{key} is {value!r}, but must be {expected}.")
