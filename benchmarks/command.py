"""What `make results` and `make studies` share: their options, and going on after a failure."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks.results.sets import NotAtHand
from distgnn.cache.store import default_cache_dir
from distgnn.config.files import parse_overrides
from distgnn.errors import DataError, DistgnnError, JobError, TrainingError

ROOT = Path(__file__).resolve().parents[1]
_RESERVED = ("run_dir", "data", "model", "train", "data.name", "data.path")


def parse(parser: ArgumentParser, arguments: Sequence[str] | None, runs: str) -> Namespace:
    """Adds `names`, the overrides as `texts` and as `given`, and `cache_dir`."""
    add = parser.add_argument
    add("words", nargs="*", metavar="NAME | KEY=VALUE", help="what to measure; default: all")
    add("--data", type=Path, action="append", default=[], help="a folder of sets; may be repeated")
    add("--download", action="store_true", help="fetch the sets that are not at hand")
    add("--draw", action="store_true", help="measure nothing, and only redraw")
    add("--runs", type=Path, default=ROOT / runs, help="where the run folders go")
    options = parser.parse_intermixed_args(arguments)
    options.names = [word for word in options.words if "=" not in word]
    options.texts = [word for word in options.words if "=" in word]
    options.given = parse_overrides(options.texts)
    for key in options.given:
        if key in _RESERVED:
            raise JobError(f"{key} cannot be set here. Use --runs, --data, or keys like train.lr.")
    cache_dir = str(options.given.get("cache_dir") or default_cache_dir())
    options.cache_dir, options.runs, *options.data = (
        Path(path).expanduser().absolute() for path in (cache_dir, options.runs, *options.data)
    )
    for folder in options.data:
        if not folder.is_dir():
            raise DataError(f"{folder} is not a folder. Give one that holds the sets.")
    return options


def measure_each(names: Iterable[str], measure: Callable[[str], None], named: bool) -> None:
    """Fails only at the end. Absent data is a failure where the user has `named` what to run."""
    failed, absent = [], []
    for name in names:
        try:
            measure(name)
        except NotAtHand as error:
            print(f"Left out {name}: {error}", flush=True)
            absent.append(name)
        except DistgnnError as error:
            print(f"Failed {name}: {error}", flush=True)
            failed.append(name)
    if absent:
        print("\nTo bring more sets to hand, give make DATA=FOLDER or DOWNLOAD=1.", flush=True)
    if missing := failed + (absent if named else []):
        raise TrainingError(f"Not measured, for the reasons above: {', '.join(missing)}.")


def run(main: Callable[[], None]) -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        main()
    except (DistgnnError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
