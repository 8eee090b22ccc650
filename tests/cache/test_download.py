import hashlib
import io
import random
import re
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import ogb
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from distgnn.cache import download
from distgnn.cache.store import Cache
from distgnn.cli.cache import app
from distgnn.data.config import DataConfig
from distgnn.data.known import DOWNLOADS, SUBSETS, PinnedFiles
from distgnn.errors import DataError
from distgnn.prepare.source import open_source
from distgnn.progress import Progress
from tests.damage import DAMAGES, contents, put
from tests.data.collection_samples import write_tu
from tests.data.samples import EDGES, small_binary, small_ogb, small_planetoid
from tests.shared_data import shared

ARXIV = "/ogbn-arxiv/arxiv.zip"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        mirror.requests.append(self.path)
        if self.path not in mirror.files:
            self.send_error(404)
            return
        body = mirror.files[self.path]
        self.send_response(200)
        if mirror.announces_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if mirror.may_send.wait(10):
            self.wfile.write(body[: mirror.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    """Every test here talks to this server on loopback, never to a publisher."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut_at, server.announces_length = {}, [], None, True
        server.may_send = threading.Event()
        server.may_send.set()
        monkeypatch.setenv("DISTGNN_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.may_send.set()
        server.shutdown()


class Recorder(Progress):
    def __init__(self):
        self.stages, self.notes = {}, []

    def note(self, message):
        self.notes.append(message)

    @contextmanager
    def stage(self, title, total_bytes=None):
        counts = []
        yield counts.append
        self.stages[title] = (sum(counts), total_bytes)


@pytest.fixture
def downloads(tmp_path):
    return tmp_path / "downloads"


def get(name, downloads, progress=None):
    return open_source(Cache(downloads.parent, progress), DataConfig(name=name))[0]


def kept(downloads):
    return [path.name for path in downloads.iterdir() if path.suffix != ".lock"]


def zipped(folder, extra=None):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder.parent))
        if extra:
            archive.writestr(extra, "text")
    return buffer.getvalue()


@pytest.fixture
def arxiv(tmp_path, mirror):
    folder = small_ogb(tmp_path / "arxiv", suffix=".csv")
    mirror.files[ARXIV] = zipped(folder)
    return folder


def test_archive_is_downloaded_once(mirror, arxiv, downloads):
    progress, size = Recorder(), len(mirror.files[ARXIV])
    source = get("ogbn-arxiv", downloads, progress)
    assert source.read().edges.tolist() == EDGES
    assert progress.stages["Downloading ogbn-arxiv"] == (size, size)
    assert get("ogbn-arxiv", downloads) == source
    assert mirror.requests == [ARXIV]
    assert kept(downloads) == ["ogbn-arxiv"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("absent", "404"),
        ("cut", "ended after 100 of"),
        ("cut, no length", "zip file is damaged"),
        ("changed byte", "Bad CRC"),
        ("escaping member", "outside the folder"),
        ("absolute member", "outside the folder"),
        ("other content", "does not hold one OGB set"),
        ("stalled", "timed out"),
    ],
)
def test_bad_archive_leaves_nothing(mirror, arxiv, downloads, monkeypatch, fault, message):
    match fault:
        case "absent":
            mirror.files.clear()
        case "cut" | "cut, no length":
            mirror.cut_at, mirror.announces_length = 100, fault == "cut"
        case "changed byte":
            mirror.files[ARXIV] = mirror.files[ARXIV].replace(b"7.0,8.0", b"7.0,9.0")
        case "escaping member":
            mirror.files[ARXIV] = zipped(arxiv, extra="../../escaped")
        case "absolute member":
            mirror.files[ARXIV] = zipped(arxiv, extra=str(downloads / "escaped"))
        case "other content":
            mirror.files[ARXIV] = zipped(arxiv / "split")
        case "stalled":
            mirror.may_send.clear()
            mirror.cut_at = 0
            monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(DataError, match=message):
        get("ogbn-arxiv", downloads)
    assert kept(downloads) == []


def test_an_untrusted_certificate_names_ogbs_own_address(tmp_path, downloads, monkeypatch):
    pem, context = tmp_path / "own.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout"
    subprocess.run([*command.split(), pem, "-out", pem], check=True, capture_output=True)
    context.load_cert_chain(pem)
    master = Path(ogb.__file__).with_name("nodeproppred") / "master.csv"
    addresses = pd.read_csv(master, index_col=0).loc["url"]
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        monkeypatch.setenv("DISTGNN_DATA_MIRROR", f"https://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("ogbn-arxiv", "ogbn-proteins", "ogbn-papers100M"):
            with pytest.raises(DataError, match=f"not trusted .* from {addresses[name]}, "):
                get(name, downloads)
        server.shutdown()
    assert kept(downloads) == []


def test_the_binary_layout_is_downloaded(mirror, tmp_path, downloads):
    folder = small_binary(tmp_path / "papers100M-bin")
    mirror.files["/ogbn-papers100M/papers100M-bin.zip"] = zipped(folder)
    assert get("ogbn-papers100M", downloads).read().edges.tolist() == EDGES


def test_collections_are_downloaded(mirror, tmp_path, downloads):
    mirror.files["/ptc/PTC_MR.zip"] = zipped(write_tu(tmp_path / "PTC_MR", "PTC_MR"))
    source = get("ptc", downloads)
    assert (source.name, source.task, source.read().collection.graphs) == ("ptc", "graph", 3)
    graphs = [[{"edge_index": torch.tensor([[0], [1]]), "y": label}] for label in range(3)]
    torch.save(graphs, tmp_path / "MNIST_v2.pt")
    with zipfile.ZipFile(tmp_path / "mnist.zip", "w") as archive:
        archive.write(tmp_path / "MNIST_v2.pt", "MNIST_v2.pt")
    mirror.files["/mnist/MNIST_v2.zip"] = (tmp_path / "mnist.zip").read_bytes()
    assert get("mnist", downloads).read().labels.tolist() == [0, 1, 2]


def test_zinc_is_kept_only_with_all_three_parts(mirror, tmp_path, downloads, monkeypatch):
    monkeypatch.setitem(SUBSETS, "zinc", (2, 1, 1))
    for name in ("ZINC_train", "ZINC_val", "ZINC_test"):
        with pytest.raises(DataError, match=f"{name}.zip .*404"):
            get("zinc", downloads)
        assert kept(downloads) == []
        mirror.files[f"/zinc/{name}.zip"] = zipped(write_tu(tmp_path / name, name))
    assert get("zinc", downloads).read().splits.tolist() == [[1, 1, 2, 3]]


def test_remains_of_a_killed_download_are_cleared(arxiv, downloads):
    small_ogb(downloads / ".ogbn-arxiv.partial/unpacked/arxiv", edges=[[0, 5]])
    assert get("ogbn-arxiv", downloads).read().edges.tolist() == EDGES
    assert kept(downloads) == ["ogbn-arxiv"]


def test_two_runs_download_once(mirror, arxiv, downloads):
    class SendOnceOneWaits(Progress):
        def note(self, message):
            mirror.may_send.set()

    mirror.may_send.clear()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: get("ogbn-arxiv", downloads, SendOnceOneWaits()), "ab")
    assert first == second
    assert mirror.requests == [ARXIV]


@pytest.fixture
def cora(tmp_path, mirror, monkeypatch):
    paths = sorted(small_planetoid(tmp_path / "cora", "cora").iterdir())
    pins = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    monkeypatch.setitem(DOWNLOADS, "cora", PinnedFiles(1, pins))
    mirror.files |= {f"/cora/{path.name}": path.read_bytes() for path in paths}
    return tmp_path / "cora"


def test_one_wrong_checksum_discards_the_set(mirror, cora, downloads):
    whole = mirror.files
    mirror.files = whole | {"/cora/ind.cora.test.index": b"5\n4\n"}
    with pytest.raises(DataError, match=r"ind\.cora\.test\.index \(its SHA-256"):
        get("cora", downloads)
    assert kept(downloads) == []
    mirror.files = whole
    assert get("cora", downloads).read().nodes == 6
    # Others who share the cache can read the files, as far as the umask allows.
    assert {path.stat().st_mode for path in (downloads / "cora").iterdir()} == {
        (cora / "ind.cora.x").stat().st_mode
    }


@pytest.mark.parametrize("name", ["cora", "ogbn-arxiv"])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_download_is_fetched_again_or_named(mirror, cora, arxiv, downloads, name, damage):
    sound, draw, published = get(name, downloads), random.Random(0), mirror.files
    files, mine = contents(downloads / name), put(downloads / name, "notes.md")
    for file in sorted(files, key=lambda file: file == download.RECEIPT):
        DAMAGES[damage](path := downloads / name / file, draw)
        if (damage, file) != ("delete", download.RECEIPT):
            mirror.files = {}
            with pytest.raises(DataError, match=rf"{re.escape(str(path))} is .*404"):
                get(name, downloads)
            mirror.files = published
            assert get(name, downloads, seen := Recorder()) == sound
            assert str(path) in seen.notes[0]
            assert contents(downloads / name) == files | mine
    assert get(name, downloads) == sound


def remove_all(downloads):
    cache = Cache(downloads.parent)
    listings = cache.list()
    for listing in listings:
        cache.remove(listing)
    return [listing.name for listing in listings]


def as_the_last_release_left_it(published, downloads, name):
    shutil.copytree(published, downloads / name)
    (downloads / f".{name}.lock").touch()


@pytest.mark.parametrize("history", ["new", "earlier", "earlier, and used since"])
def test_a_download_is_removed_without_the_users_files(mirror, cora, arxiv, downloads, history):
    for name, published in {"cora": cora, "ogbn-arxiv": arxiv}.items():
        if history != "new":
            as_the_last_release_left_it(published, downloads, name)
        if history != "earlier":
            assert get(name, downloads).read().nodes == 6
    assert bool(mirror.requests) == (history == "new")
    mine = put(downloads, "ogbn-arxiv/raw/notes.md", "mnist/MNIST_v2.pt", "mutag")
    assert remove_all(downloads) == ["download-cora", "download-ogbn-arxiv"]
    assert contents(downloads) == mine
    assert remove_all(downloads) == []
    assert get("ogbn-arxiv", downloads).read().nodes == 6


@pytest.mark.parametrize("used", [False, True])
def test_a_set_that_may_be_the_users_goes_only_by_its_full_name(cora, downloads, used):
    def remove(argument):
        return CliRunner().invoke(app, ["remove", argument, "--cache-dir", str(downloads.parent)])

    as_the_last_release_left_it(cora, downloads, "cora")  # or a failed download, and then a copy
    if used:
        get("cora", downloads)
    for argument in ("download", "--all"):
        assert "Kept download-cora" in remove(argument).output
        assert contents(downloads / "cora").items() >= contents(cora).items()
    assert "Removed download-cora" in remove("download-cora").output
    assert not contents(downloads)


def test_a_download_of_the_last_release_is_checked_too(cora, arxiv, downloads):
    as_the_last_release_left_it(cora, downloads, "cora")
    as_the_last_release_left_it(arxiv, downloads, "ogbn-arxiv")
    get("ogbn-arxiv", downloads)  # an archive's files have no pins, so this takes them as they are
    put(downloads, "cora/ind.cora.test.index", "ogbn-arxiv/raw/node-label.csv")
    for name, published in {"cora": cora, "ogbn-arxiv": arxiv}.items():
        before = contents(downloads / name)
        get(name, downloads)
        assert [contents(path) for path in downloads.glob(f"{name}-kept-*")] == [before]
        assert not download.in_doubt(downloads / name)
        assert contents(downloads / name).items() > contents(published).items()


@pytest.mark.parametrize("placed", ["copied", "linked after a failed download", "in raw"])
def test_the_users_own_copy_is_used_but_never_replaced_or_removed(mirror, cora, downloads, placed):
    if placed.startswith("linked"):
        put(downloads, ".cora.lock")
        (downloads / "cora").symlink_to(cora)
    else:
        shutil.copytree(cora, downloads / "cora" / ("raw" if placed == "in raw" else ""))
    assert get("cora", downloads).read().nodes == 6
    if placed != "in raw":
        put(downloads, "cora/ind.cora.test.index")
        with pytest.raises(DataError, match=r"ind\.cora\.test\.index is .* so it stays"):
            get("cora", downloads)
    assert (remove_all(downloads), mirror.requests) == ([], [])


def test_pooch_is_imported_only_to_download():
    code = "import sys, distgnn.prepare.source; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pooch", "requests"} & set(loaded)


def test_unusable_download_folder(downloads):
    downloads.touch()
    with pytest.raises(DataError, match="Cannot store cora"):
        get("cora", downloads)


@pytest.mark.parametrize(
    "folder", ["planetoid/cora", "planetoid/citeseer", "planetoid/pubmed", "geom-gcn/cornell"]
)
def test_pins_match_the_real_files(mirror, downloads, folder):
    real, progress = shared(folder), Recorder()
    mirror.files = {f"/{real.name}/{path.name}": path.read_bytes() for path in real.iterdir()}
    source = get(real.name, downloads, progress)
    assert {path.name for path in source.files} == {path.name for path in real.iterdir()}
    done, total = progress.stages[f"Downloading {real.name}"]
    assert done == total
