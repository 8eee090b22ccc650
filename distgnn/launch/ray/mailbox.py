"""An actor beside the driver, through which workers send events and hear that they should stop."""

import sys
import time
from threading import Event, Thread
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distgnn.launch.events import Send

_POLL_SECONDS = 0.2


class _Box:
    def __init__(self) -> None:
        self._events: list[list[Any]] = []
        self._stopping = False

    def put(self, *event: Any) -> None:
        self._events.append(list(event))

    def take(self, stopping: bool) -> list[list[Any]]:
        events, self._events, self._stopping = self._events, [], stopping
        return events

    def stopping(self) -> bool:
        return self._stopping


class Mailbox:
    """Made by the driver, and then passed to the workers."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._box = ray.remote(_Box).options(num_cpus=0, scheduling_strategy=here).remote()

    def send(self, kind: str, *arguments: Any) -> None:
        delivered = self._box.put.remote(kind, *arguments)
        if kind != "epoch":  # training never waits for the driver
            ray.get(delivered)

    def forward(self, send: Send, stop: Event) -> None:
        """In the driver: pass on events one way and `stop` the other, until the mailbox is lost."""
        while True:
            for event in ray.get(self._box.take.remote(stop.is_set())):
                if event[0] == "error":
                    print(event[-1], file=sys.stderr, flush=True)  # the traceback is for the log
                send(*event)
            time.sleep(_POLL_SECONDS)

    def stop_event(self) -> Event:
        """In a worker: set once the driver asks to stop."""
        stop = Event()

        def watch() -> None:
            while not ray.get(self._box.stopping.remote()):
                time.sleep(_POLL_SECONDS)
            stop.set()

        Thread(target=watch, daemon=True).start()
        return stop
