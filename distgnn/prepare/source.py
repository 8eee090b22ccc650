"""Opens a job's data, on disk or in object storage, and computes its cache key."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

import distgnn
from distgnn.cache.copies import listing, local_copy
from distgnn.cache.digests import checksums_of, key_of, unchanged
from distgnn.cache.download import fetch
from distgnn.cache.remote import RemoteCache
from distgnn.cache.store import Cache
from distgnn.data.conditioning import conditioned
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.formats.base import Encoding, Source
from distgnn.data.known import DOWNLOADS
from distgnn.data.source import locate
from distgnn.data.warm.origin import Origin
from distgnn.errors import DataError
from distgnn.storage.address import is_remote
from distgnn.storage.checksum import dump_checked, load_checked

_REMEMBERED = ("name", "format", "task", "collection", "directed", "degrees", "version")


def open_source(
    cache: Cache, config: DataConfig, encoding: Encoding | None = None, origin: Origin | None = None
) -> tuple[Source, str]:
    """Return the source and its content key. See `locate` for `encoding` and `origin`."""
    cache.use_for(config)
    paths, encoding = config.paths(), origin.encoding if origin else encoding
    if encoding or not isinstance(cache, RemoteCache) or not all(map(is_remote, paths.values())):
        return _open_locally(cache, config, encoding, origin)
    # The memo spares other hosts from downloading the data only to hash it.
    stamps = {key: listing(f"data.{key}", address) for key, address in paths.items()}
    memo = f"sources/{key_of(distgnn.__version__, asdict(config), stamps)}.json"
    with cache.explaining(), suppress(ValueError):
        record = load_checked(cache.folder.read(memo))
        known, content = record["source"], record["content"]
        return Source(**known, files=(), reader=lambda: _read(cache, config, content)), content
    source, content = _open_locally(cache, config)
    with cache.explaining():
        known = {key: getattr(source, key) for key in _REMEMBERED}
        cache.folder.write(memo, dump_checked({"format": 2, "source": known, "content": content}))
    return source, content


def _read(cache: Cache, config: DataConfig, content: str) -> Dataset:
    source, found = _open_locally(cache, config)
    if found != content:
        raise DataError(
            f"{source.name} is not as {cache.address}/sources remembers it. Remove that folder, "
            "and run the same command again."
        )
    with unchanged(source.checksums):
        return source.read()


def _open_locally(
    cache: Cache, config: DataConfig, encoding: Encoding | None = None, origin: Origin | None = None
) -> tuple[Source, str]:
    paths = config.paths()
    if config.name in DOWNLOADS and not (config.path or config.edges):
        fetch(config.name, cache.downloads, cache.progress)
    copies: dict[str, Any] = {
        key: str(local_copy(f"data.{key}", address, cache.copies, cache.progress))
        for key, address in paths.items()
        if is_remote(address)
    }

    @contextmanager
    def with_original_addresses() -> Iterator[None]:
        try:
            yield
        except DataError as error:
            message = str(error)
            for key, copy in copies.items():
                message = message.replace(copy, paths[key])
            raise DataError(message) from error

    with with_original_addresses():
        local = replace(config, **copies)
        source = locate(local, cache.downloads, cache.progress, encoding, origin)

    @with_original_addresses()
    def reader() -> Dataset:
        return conditioned(source.read(), config, encoding)

    checksums = checksums_of(source.files, cache.checksum)
    content = key_of(source.format, cache.content_key(checksums))
    return replace(source, reader=reader, checksums=checksums), content
