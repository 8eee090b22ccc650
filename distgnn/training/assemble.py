"""From a job and its cache entries to one worker's task."""

import torch

from distgnn.data.splits import node_split
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition, even_share
from distgnn.graph.team import Team
from distgnn.graph.view import Graph
from distgnn.job.job import Job
from distgnn.kernels.adjacency import Array
from distgnn.prepare.graph import read_adjacency
from distgnn.prepare.stages import Needs, Prepared
from distgnn.tasks.node import NodeTask
from distgnn.tasks.task import Task


def needs_of(job: Job) -> Needs:
    return Needs(job.model.uses_edges, job.model.hops, job.train.dtype)


def check_against_data(job: Job, prepared: Prepared) -> None:
    """Raise now, before any worker starts, what building the task would raise."""
    _node_split(job, prepared, 0)


def build_task(job: Job, prepared: Prepared, team: Team, run: int) -> Task:
    filtered = {norm: [entry["hop"] for entry in found] for norm, found in prepared.hops.items()}
    hops, dtype = Hops(prepared.graph["features"], filtered), getattr(torch, job.train.dtype)
    split, classes = _node_split(job, prepared, run), prepared.graph.info["classes"]
    graph = Graph(
        hops, _partition(prepared) or even_share(split, team.rank, team.size), team, dtype
    )
    # Drawn on the CPU, so that every worker and every device starts from the same weights.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(job.train.seed + run)
        model = job.model.build(hops.width, len(classes)).to(team.device, dtype)
    return NodeTask(graph, model, prepared.graph["labels"], classes, split)


def _node_split(job: Job, prepared: Prepared, run: int) -> Array:
    labels, splits = prepared.graph["labels"], prepared.graph["splits"]
    return node_split(labels, splits, job.data.split, run, job.train.seed + run)


def _partition(prepared: Prepared) -> Partition | None:
    if (entry := prepared.partition) is None:
        return None
    return Partition(read_adjacency(entry), entry["order"], entry["blocks"], entry["work"])
