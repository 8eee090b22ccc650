from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

from distgnn.cli.arguments import JobArgument, Overrides, byte_count, job_and_overrides
from distgnn.cli.display import print_table, terminal_progress
from distgnn.errors import JobError
from distgnn.launch.imports import first_imports

if TYPE_CHECKING:
    from distgnn.config.candidates import Race
    from distgnn.config.resolve import Inputs
    from distgnn.planner.plan import Plan, Planner


def _count(text: str) -> Any:
    return typer.Option(min=1, metavar="N", help=text, rich_help_panel="Plan for another size")


def plan(
    job: JobArgument,
    overrides: Overrides = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Find the fewest workers of this size, such as 16GB."),
    ] = None,
    nodes: Annotated[int | None, _count("Nodes.")] = None,
    edges: Annotated[int | None, _count("Undirected edges. By default, the same degree.")] = None,
    features: Annotated[int | None, _count("Features of a node.")] = None,
    classes: Annotated[int | None, _count("Classes.")] = None,
    train_nodes: Annotated[
        int | None, _count("Training nodes. By default, the same share.")
    ] = None,
) -> None:
    """Show each worker's nodes, edges, halo, traffic and memory, without training."""
    given = job_and_overrides(job, overrides)
    with first_imports():
        from distgnn import api
        from distgnn.planner.plan import Planner, plan_batches, uses_gpu
        from distgnn.tasks.registry import task_type

    limit = None if memory is None else byte_count("--memory", memory)
    with terminal_progress() as progress:
        inputs = api.prepare(*given, progress)
    if inputs.race:
        inputs = _dearest(inputs, inputs.race)
    sizes = {"nodes": nodes, "edges": edges, "features": features, "classes": classes}
    least, most = inputs.job.cluster.least, inputs.job.cluster.most
    note = "Memory is an estimate for CPU workers. `needed` leaves out mapped cache files."
    if uses_gpu(inputs.job):
        note = "Memory is an estimate for each worker's GPU."
    if task_type(inputs.job, inputs.prepared.graph.info).batched:
        if limit or train_nodes or any(sizes.values()):
            raise JobError(
                "--memory and the size options are for one graph, but this is a collection. Its "
                "workers share out each batch, so set train.batch_size instead."
            )
        _print_plan(plan_batches(inputs.job, inputs.prepared, most))
        print(f"Nodes and edges are those of one batch. {note}")
        return
    planner = Planner(inputs.job, inputs.prepared, **sizes, training=train_nodes)
    if planner.is_scaled:
        print(
            f"\nScaled to {planner.size.nodes:,} nodes and {planner.size.edges:,} edges. Every "
            "figure is an estimate, for a graph that divides as this one does."
        )
    _print_plan(planner.plan(most, limit))
    print(note)
    if least < most:
        fewer = planner.plan(least, limit)
        print(f"On {_workers(least)}, the least allowed, {_largest(fewer)}.")
    if limit:
        _print_fewest(planner, limit)


def _dearest(inputs: "Inputs", race: "Race") -> "Inputs":
    """List the candidates, and return the one whose epochs cost most."""
    print("\nmodel.name is auto. Its candidates train one at a time:")
    rows = [(f"  {c.name}", f"{c.epoch_seconds:.2g}") for c in race.candidates]
    print_table([("  candidate", "core-seconds an epoch, roughly"), *rows])
    dearest = max(race.candidates, key=lambda candidate: candidate.epoch_seconds)
    print(f"The plan is for {dearest.name}. Any that does not fit in memory is left out.")
    return replace(inputs, job=dearest.job, prepared=dearest.prepared)


def _print_plan(plan: "Plan") -> None:
    rows = [["worker", "nodes", "edges", "halo", "sent an epoch", "peak memory", "needed"]]
    for rank, worker in enumerate(plan.workers):
        counts = (f"{count:,}" for count in (worker.nodes, worker.edges, worker.halo))
        sizes = map(decimal, (plan.traffic.halos[rank], worker.peak, worker.needed))
        rows.append([str(rank), *counts, *sizes])
    print()
    print_table(rows)
    print()
    if plan.traffic.pairs:
        print(f"Each worker also sends about {decimal(plan.traffic.pairs)} an epoch for its pairs.")
    if plan.traffic.gradients:
        print(f"The workers also add up {decimal(plan.traffic.gradients)} of gradients an epoch.")
    if plan.recompute:
        print("Activation checkpointing is on: backward recomputes activations, to save memory.")


def _print_fewest(planner: "Planner", limit: int) -> None:
    print(f"\nThe fewest workers that need at most {decimal(limit)} each:")
    rows = []
    for recompute in planner.ways:
        count = planner.fewest(limit, recompute)
        way = "recomputing" if recompute else "without recomputing"
        if count is None:
            rows.append([f"  {way}", f"no number up to {planner.most_workers:,}", ""])
            continue
        settings = f"cluster.workers={count}"
        if len(planner.ways) > 1:
            settings += f" cluster.recompute={str(recompute).lower()}"
        rows.append([f"  {way}", str(count), settings])
    print_table(rows)


def _largest(plan: "Plan") -> str:
    needed = max(worker.needed for worker in plan.workers)
    return f"the largest needs {decimal(needed)}" + (", recomputing" if plan.recompute else "")


def _workers(count: int) -> str:
    return "1 worker" if count == 1 else f"{count} workers"
