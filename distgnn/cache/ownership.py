"""Which files of a cache distgnn wrote. Nothing else there is ever listed, replaced or removed.

A name alone proves nothing. The proof is a manifest or a receipt that lists the file or, where
that is damaged or was never written, the lock that distgnn took in order to write it.
"""

import re
from contextlib import suppress

from distgnn.cache.download import downloaded_files
from distgnn.cache.entry import MANIFEST, read_manifest
from distgnn.cache.workspace import PIECES
from distgnn.storage.folder import Folder

_KEY = "[0-9a-f]{16}"
_DRAFT = r"(\.[0-9a-f]{8})?(\.partial)?(\.old\.partial)*"
_ARRAY = r"\w+\.(npy|memo|lock)"


def own_files(cache: Folder, kind: str, name: str) -> dict[str, int]:
    """The size of each file that distgnn wrote in `kind/name`, such as `entries/hops-...`."""
    if kind == "downloads":
        return downloaded_files(cache / kind, name)
    if re.fullmatch(rf"[a-z_]+-{_KEY}{re.escape(PIECES)}", name):  # each has a second key
        found = (cache / kind / name).sizes().items()
        return {file: size for file, size in found if re.fullmatch(rf"{_KEY}\.npz{_DRAFT}", file)}
    folder, manifest = cache / kind / name, f"{MANIFEST}{_DRAFT}"
    named = re.fullmatch(rf"([a-z_]+-{_KEY})(-{_KEY})?{_DRAFT}", name)
    if not (named and (sizes := folder.sizes())):
        return {}
    # Object storage has no locks. There, an array lies under a second key, that of its content.
    uploaded = rf"{_KEY}/\w+\.npy"
    patterns = [uploaded, manifest] if any(re.fullmatch(uploaded, file) for file in sizes) else []
    try:
        stems = (file.removesuffix(".npy") for file in read_manifest(folder)["checksums"])
        patterns += [manifest, *(rf"{re.escape(stem)}\.(npy|memo|lock){_DRAFT}" for stem in stems)]
    except ValueError:
        if cache.has(f"locks/{named[1]}") and not named[2]:
            patterns += [manifest, _ARRAY + _DRAFT]
    if kind == "copies":
        fetched = (file.removesuffix(".lock") for file in sizes if file.endswith(".lock"))
        patterns += [rf"{re.escape(stem)}\.(npy|lock)" for stem in fetched if named[2]]
        if name.startswith("data-") and {"lock", "stamps.json"} & set(sizes):
            patterns += [rf"lock|stamps\.json{_DRAFT}|files/.+"]
        if name.startswith("graph-"):  # a graph from memory, under the hash of its arrays
            patterns += [rf"(graph\.npz|(edges|nodes|graphs)\.parquet){_DRAFT}"]
    return {file: size for file, size in sizes.items() if re.fullmatch("|".join(patterns), file)}


def label_of(cache: Folder, kind: str, name: str) -> str:
    if kind == "downloads":
        return f"{name}, as downloaded"
    if kind != "entries":
        return "a copy of data"
    if name.endswith(PIECES):
        return "the pieces that a build goes on from"
    with suppress(ValueError):
        return str(read_manifest(cache / kind / name)["label"])
    return "unfinished or damaged"
