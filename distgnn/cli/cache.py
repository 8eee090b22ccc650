import math
import re
import time
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from distgnn.cli.arguments import byte_count
from distgnn.cli.display import print_table
from distgnn.errors import JobError, StorageError

if TYPE_CHECKING:
    from distgnn.cache.store import Cache, Listing

app = typer.Typer()

_SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}

CacheDir = Annotated[
    str | None,
    typer.Option("--cache-dir", help="A folder or s3:// address.", show_default="~/.cache/distgnn"),
]


def _open(context: typer.Context, folder: str | None) -> "Cache":
    from distgnn.cache.remote import open_cache
    from distgnn.cache.store import default_cache_dir
    from distgnn.storage.address import absolute

    return open_cache(absolute("--cache-dir", folder or context.obj or default_cache_dir()))


@app.callback(invoke_without_command=True)
def cache(context: typer.Context, cache_dir: CacheDir = None) -> None:
    """List the cache's entries, remove them, or prune them by age or size."""
    context.obj = cache_dir
    if context.invoked_subcommand is None:
        list_entries(context)


@app.command("list")
def list_entries(context: typer.Context, cache_dir: CacheDir = None) -> None:
    """List the entries, with their data and their last use. This is the default."""
    store = _open(context, cache_dir)
    listings = sorted(store.list(), key=lambda item: (item.data, item.name))
    if rows := [_row(item) for item in listings]:
        print_table([("name", "size", "last used", "holds", "data"), *rows])
    print(f"{len(listings)} entries, {_total(listings)}, in {store.address}")


def _row(item: "Listing") -> tuple[str, ...]:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(item.last_use))
    return item.name, decimal(item.size), "in use" if item.in_use else when, item.label, item.data


def _total(listings: list["Listing"]) -> str:
    return decimal(sum(item.size for item in listings))


@app.command()
def prune(
    context: typer.Context,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Remove what has been unused so long: 12h, 30d or 4w."),
    ] = None,
    max_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Remove the least recently used, down to 50GB, say."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    cache_dir: CacheDir = None,
) -> None:
    """Remove entries by age, or down to a size. What a running job uses stays."""
    from distgnn.cache import prune

    if older_than is None and max_size is None:
        raise JobError("Say what to prune: --older-than 30d, --max-size 50GB, or both.")
    seconds = math.inf if older_than is None else _seconds(older_than)
    size = math.inf if max_size is None else byte_count("--max-size", max_size)
    store, gone = _open(context, cache_dir), set()
    for item in prune.prune(store, seconds, size, dry_run):
        print(f"{'Would remove' if dry_run else 'Removed'} {item.name} ({decimal(item.size)})")
        gone.add(item.name)
    left = [item for item in store.list() if item.name not in gone]
    print(f"That leaves {len(left)} entries, {_total(left)}, in {store.address}")
    if sum(item.size for item in left) > size:
        print(f"That is over {max_size}: they are in use, or may be your own copies.")


def _seconds(age: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([hdw])", age.strip().lower())):
        raise JobError(f"--older-than is {age!r}, but must be an age such as 12h, 30d or 4w.")
    return float(found[1]) * _SECONDS[found[2]]


@app.command()
def remove(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Entries, or the start of their names: 'hops' removes all hops."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove every entry.")] = False,
    cache_dir: CacheDir = None,
) -> None:
    """Remove entries. A job that needs one builds it again."""
    from distgnn.cache.store import InUse

    store = _open(context, cache_dir)
    listings, starts = store.list(), tuple(names or ())
    if not starts and not everything:
        raise StorageError(
            "Name the entries to remove, as 'distgnn cache' lists them, or give --all."
        )
    for start in starts:
        if not start or not any(item.name.startswith(start) for item in listings):
            raise StorageError(
                f"{store.address} has no entry {start!r}. 'distgnn cache' lists them."
            )
    busy = []
    for item in listings:
        if not (everything or item.name.startswith(starts)):
            continue
        if item.in_doubt and item.name not in starts:
            print(
                f"Kept {item.name} ({decimal(item.size)}), which may be your own copy. "
                "To remove it, give its full name."
            )
            continue
        try:
            store.remove(item)
            print(f"Removed {item.name} ({decimal(item.size)})")
        except InUse:
            busy.append(item.name)
    if busy:
        raise InUse(f"Kept what a running job uses: {', '.join(busy)}. Try again once it ends.")
