"""Pruning a cache by age, or to a size."""

import time
from collections.abc import Iterator
from contextlib import suppress

from distgnn.cache.store import Cache, InUse, Listing


def prune(cache: Cache, seconds: float, size: float, dry_run: bool = False) -> Iterator[Listing]:
    """Remove what has not been used for `seconds`, and more until `size` bytes are left.

    The least recently used goes first. Yields each item once it is gone.
    """
    listings = sorted(cache.list(), key=lambda listing: listing.last_use)
    total = sum(listing.size for listing in listings)
    for listed in listings:
        listing = cache.listing(listed.kind, listed.folder)  # a job may have started meanwhile
        if not listing or listing.in_use or listing.in_doubt:
            continue
        if total > size or time.time() - listing.last_use > seconds:
            with suppress(InUse):
                if not dry_run:
                    cache.remove(listing)
                total -= listed.size
                yield listing
