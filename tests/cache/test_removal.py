"""`cache remove` takes all that distgnn wrote, and nothing else."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from distgnn.api.given_graph import as_data
from distgnn.cache.copies import local_copy
from distgnn.cache.remote import open_cache
from distgnn.cli.cache import app
from distgnn.progress import Progress
from tests.damage import contents, put

USERS = (
    "downloads/mnist/photo.png",
    "entries/diary-2024010112000000.txt",
    "entries/diary-2024010112000000",
    "entries/graph-2024010112000000/features.npy",
    "entries/graph-2024010112000000/entry.json",
    "copies/data-2024010112000000/files/table.csv",
    "copies/graph-2024010112000000/graph.csv",
    "copies/scan-2024010112000000-2024010212000000/page.npy",
)


def remove_all(address, folder):
    """Return what is left, apart from locks and the memos of keys."""
    for words in (["remove", "--all"], ["remove", "--all"], ["list"]):
        done = CliRunner().invoke(app, [*words, "--cache-dir", str(address)])
        assert done.exit_code == 0, done.exception
    assert "0 entries" in done.output
    left = contents(folder).items()
    return {name: text for name, text in left if not name.startswith(("locks/", "digests/"))}


def entry(address, key):
    return open_cache(address).get("rows", [key], "", lambda writer: writer.add("a", np.ones(9)))


@pytest.mark.parametrize("remote", [False, True])
def test_the_users_files_stay_wherever_they_lie(disk, remote):
    folder = disk / ("bucket/cache" if remote else "host/distgnn")
    address = "s3://bucket/cache" if remote else str(folder)
    sound, damaged, unfinished = (folder / "entries" / entry(address, key).name for key in "abc")
    put(damaged, "entry.json")
    (unfinished / "entry.json").unlink()
    if not remote:
        unfinished.rename(f"{unfinished}.0123abcd.partial")
    with as_data({"edges": np.array([[0, 1]])}, {}, address):
        inside = f"entries/{sound.name}"
        mine = put(folder, *USERS, f"{inside}/mine.npy", f"{inside}.backup/a.npy")
    assert len(open_cache(address).list()) == 4
    assert remove_all(address, folder) == mine
    assert not damaged.exists()


def test_a_hosts_copies_are_removed(disk):
    host = disk / "host/distgnn"
    entry("s3://bucket/cache", "fetched")
    shutil.rmtree(host)
    entry("s3://bucket/cache", "fetched")["a"]
    entry("s3://bucket/cache", "built here")["a"]
    put(disk, "bucket/data/raw/edge.csv")
    local_copy("data.path", "s3://bucket/data", host / "copies", Progress())
    mine = put(host, *USERS)
    assert len(open_cache(str(host)).list()) == 3
    assert remove_all(host, host) == mine


def test_building_an_entry_again_spares_the_users_files(tmp_path):
    folder = entry(str(tmp_path), "a").folder
    sound, name = contents(folder.parent), folder.name
    mine = put(folder.parent, f"{name}/mine.npy", f"{name}.backup/a.npy", f"{name}.my.partial")
    put(folder.parent, f"{name}/a.npy", f"{name}.0123abcd.partial/a.npy")
    entry(str(tmp_path), "a")
    assert contents(folder.parent) == sound | mine


def test_the_cache_of_the_last_release_is_listed_and_removed(tmp_path):
    archive = Path(__file__).parents[1] / "releases/0.1.0.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    shutil.rmtree((cache := tmp_path / "cache") / "locks")  # the manifests are proof enough
    labels = [listing.label for listing in open_cache(str(cache)).list()]
    assert len(labels) == 7 and "unfinished or damaged" not in labels
    assert remove_all(cache, cache) == {}
