from distgnn.cli.arguments import JobArgument, Overrides
from distgnn.cli.display import print_table, terminal_progress


def prepare(job: JobArgument, overrides: Overrides = None) -> None:
    """Build a job's graph, partition and hops in the cache, ahead of training."""
    from distgnn import api
    from distgnn.config.files import parse_overrides

    with terminal_progress() as progress:
        inputs = api.prepare(job, parse_overrides(overrides or []), progress)
    print()
    print_table(list(inputs.prepared.outcomes.items()))
    print(f"\nThe cache is in {inputs.job.cache_dir}")
