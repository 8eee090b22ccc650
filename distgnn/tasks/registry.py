"""The tasks that a job can name."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from distgnn.errors import JobError
from distgnn.models.base import DataInfo
from distgnn.progress import Progress
from distgnn.tasks.base import Task
from distgnn.tasks.collection import CollectionTask
from distgnn.tasks.link import LinkTask
from distgnn.tasks.node import NodeTask

if TYPE_CHECKING:
    from distgnn.config.job import Job

TASKS: dict[str, type[Task]] = {
    "node": NodeTask,
    "link": LinkTask,
    "graph": CollectionTask,
    "edge": CollectionTask,
}


def task_type(job: "Job", info: Mapping[str, Any]) -> type[Task]:
    """Return the class of a resolved job's task. `info` is that of the graph's cache entry."""
    return CollectionTask if "graphs" in info else TASKS[str(job.task)]


def choose_task(job: "Job", data: DataInfo, progress: Progress) -> str:
    """Return the job's task or, if it names none, the one that its data is for."""
    if data.level:
        if not data.classes:
            raise JobError(f"{data.name} is a collection of graphs without labels. Set data.label.")
        if job.task not in (None, data.level):
            raise JobError(
                f"task is {job.task}, but {data.name} is a collection with a label for each "
                f"{data.level}. Leave task out."
            )
        return data.level
    if job.task and TASKS[job.task].batched:
        raise JobError(
            f"task is {job.task}, which needs a collection of graphs, but {data.name} is one "
            f"graph. Set task={'node' if job.task == 'graph' else 'link'}, or give a collection."
        )
    if not (job.task or data.link_set or data.classes):
        progress.note(
            f"Predicting links, since {data.name} has no labels. data.label can name some."
        )
    return job.task or ("node" if data.classes and not data.link_set else "link")
