import pytest
from pyarrow import fs

from distgnn.storage import s3


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """A folder with this host's cache in `host/distgnn`, and `s3://bucket` in `bucket`.

    tests/cluster has a real object store.
    """
    root = tmp_path / "disk"

    class Store(fs.SubTreeFileSystem):
        def open_output_stream(self, path, **options):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            return super().open_output_stream(path, **options)

        def get_file_info(self, what):
            inside_a_file = isinstance(what, fs.FileSelector) and (root / what.base_dir).is_file()
            return [] if inside_a_file else super().get_file_info(what)

    (root / "bucket").mkdir(parents=True)
    monkeypatch.setattr(s3, "_connect", lambda *_: Store(str(root), fs.LocalFileSystem()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(root / "host"))
    return root
