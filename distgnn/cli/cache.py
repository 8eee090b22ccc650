from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from distgnn.cli.display import print_table
from distgnn.errors import StorageError

if TYPE_CHECKING:
    from distgnn.cache.store import Cache

app = typer.Typer()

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
    """List the cache's entries with their sizes, or remove them."""
    context.obj = cache_dir
    if context.invoked_subcommand is None:
        list_entries(context)


@app.command("list")
def list_entries(context: typer.Context, cache_dir: CacheDir = None) -> None:
    """List the entries. This is the default."""
    store = _open(context, cache_dir)
    listings = store.list()
    print_table([(item.name, decimal(item.size), item.label) for item in listings])
    total = decimal(sum(item.size for item in listings))
    print(f"{len(listings)} entries, {total}, in {store.address}")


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
    for item in listings:
        if not (everything or item.name.startswith(starts)):
            continue
        if item.in_doubt and item.name not in starts:
            print(
                f"Kept {item.name} ({decimal(item.size)}), which may be your own copy. "
                "To remove it, give its full name."
            )
        else:
            store.remove(item)
            print(f"Removed {item.name} ({decimal(item.size)})")
