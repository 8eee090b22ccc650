"""From a job's `data` section, wherever it points, to a source and the key of its content."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

import distgnn
from distgnn.cache.copies import listing, local_copy
from distgnn.cache.digests import key_of
from distgnn.cache.remote import RemoteCache
from distgnn.cache.store import Cache
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.source import Encoding, Source, locate
from distgnn.errors import DataError
from distgnn.storage.address import is_remote


def open_source(
    cache: Cache, options: DataConfig, encoding: Encoding | None = None
) -> tuple[Source, str]:
    """With a trained model's `encoding`, the data is read as a new graph for that model."""
    paths = options.paths()
    if encoding or not isinstance(cache, RemoteCache) or not all(map(is_remote, paths.values())):
        return _on_this_host(cache, options, encoding)
    # Any host may be the one to prepare. The memo spares it fetching data only to hash it.
    stamps = {key: listing(f"data.{key}", address) for key, address in paths.items()}
    memo = f"sources/{key_of(distgnn.__version__, asdict(options), stamps)}.json"
    with cache.explaining(), suppress(ValueError):
        known, content = json.loads(cache.folder.read(memo) or b"")
        return Source(**known, files=(), reader=lambda: _read(cache, options, content)), content
    source, content = _on_this_host(cache, options)
    with cache.explaining():
        known = {
            key: value for key, value in vars(source).items() if key not in ("files", "reader")
        }
        cache.folder.write(memo, json.dumps([known, content]).encode())
    return source, content


def _read(cache: Cache, options: DataConfig, content: str) -> Dataset:
    source, found = _on_this_host(cache, options)
    if found != content:
        raise DataError(
            f"{source.name} is not as {cache.address}/sources remembers it. Remove that folder, "
            "and run the same command again."
        )
    return source.read()


def _on_this_host(
    cache: Cache, options: DataConfig, encoding: Encoding | None = None
) -> tuple[Source, str]:
    paths = options.paths()
    copies: dict[str, Any] = {
        key: str(local_copy(f"data.{key}", address, cache.copies, cache.progress))
        for key, address in paths.items()
        if is_remote(address)
    }

    @contextmanager
    def by_the_users_names() -> Iterator[None]:
        try:
            yield
        except DataError as error:
            message = str(error)
            for key, copy in copies.items():
                message = message.replace(copy, paths[key])
            raise DataError(message) from error

    with by_the_users_names():
        source = locate(replace(options, **copies), cache.downloads, cache.progress, encoding)
    content = key_of(source.format, cache.content_key(source.files))
    return replace(source, reader=by_the_users_names()(source.reader)), content
