"""A planner for a job, and a meter on what a gloo worker really sends."""

import inspect
from collections import Counter

from distgnn import api
from distgnn.distributed import communicator
from distgnn.planner.plan import Planner
from distgnn.progress import Progress

_sent = Counter()
_real = {}


def prepared(job, **overrides):
    given = {key.replace("__", "."): value for key, value in overrides.items()}
    return api.prepare(job, given, Progress())


def planner(job, sizes=None, **overrides):
    inputs = prepared(job, **overrides)
    return Planner(inputs.job, inputs.prepared, **sizes or {})


def start_meter():
    """In a worker: count the bytes that leave it, under the module that asked for the exchange."""
    _sent.clear()
    exchange = _real["exchange"] = communicator.dist.all_to_all_single

    def counted(received, rows, receiving, sending, **options):
        frame, modules = inspect.currentframe(), set()
        while frame := frame.f_back:
            modules.add(frame.f_globals.get("__name__"))
        if len(rows):
            leaving = (len(rows) - sending[communicator.dist.get_rank()]) * rows[0].nbytes
            _sent["halo"] += (
                leaving * ("distgnn.distributed.halo" in modules) * rows.is_floating_point()
            )
            _sent["values"] += leaving * rows.is_floating_point()
            _sent["pairs"] += leaving * ("distgnn.distributed.fetch" in modules)
        return exchange(received, rows, receiving, sending, **options)

    communicator.dist.all_to_all_single = counted


def stop_meter():
    communicator.dist.all_to_all_single = _real.pop("exchange")
    return _sent
