import shlex
import sys

from distgnn.cli.arguments import JobArgument, Overrides
from distgnn.cli.display import print_table, terminal_progress
from distgnn.metrics import with_spread
from distgnn.storage.address import is_remote


def tune(job: JobArgument, overrides: Overrides = None) -> None:
    """Search for a job's best settings, by validation score. The same command again resumes."""
    from distgnn import api
    from distgnn.config.files import as_typed, parse_overrides

    try:
        with terminal_progress() as progress:
            tuned = api.tune(job, parse_overrides(overrides or []), progress)
    except (KeyboardInterrupt, SystemExit):
        print("Stopped. The same command resumes after the trials that ended.", file=sys.stderr)
        raise
    best, states = tuned.best, [trial.state for trial in tuned.trials]
    counts = (f"{states.count(state)} {state}" for state in sorted(set(states)))
    rows = [("trials", ", ".join(counts)), ("best trial", str(best.number))]
    rows += [(key, as_typed(value)) for key, value in best.values.items()]
    for part in ("valid", "test"):
        text = with_spread(best.metric, getattr(best, part), getattr(best, f"{part}_std"))
        rows.append((f"{part} {best.metric}", text))
    print()
    print_table(rows)
    print(f"\nResults are in {tuned.address}")
    if not is_remote(tuned.address):
        print(f"To train the best: distgnn train {shlex.quote(tuned.address)}/best.yaml")
