"""What is launched, and what launches it."""

from collections.abc import Callable
from threading import Event
from typing import Any

from distgnn.graph.team import Team
from distgnn.progress import Progress

Work = Callable[[Team, Progress, Event], Any]
"""Called on every worker, so it must pickle. The event asks it to stop."""

Launch = Callable[[Work, Progress, Event], Any]
"""Runs the work, shows the leader's progress and returns the leader's result."""
