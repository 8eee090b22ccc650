"""What the S3 folder asks of pyarrow. tests/cluster runs it against a real store."""

import io
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from pyarrow import fs

from distgnn.storage import s3


@pytest.mark.parametrize(
    ("endpoint", "usual", "actual", "expected"),
    [
        (None, "us-west-2", "eu-north-1", "eu-north-1"),
        (None, None, "eu-north-1", "eu-north-1"),
        (None, "cn-north-1", OSError("not found"), "cn-north-1"),
        ("http://127.0.0.1:9", "garage", AssertionError("Amazon was asked"), "garage"),
        ("http://127.0.0.1:9", None, AssertionError("Amazon was asked"), "us-east-1"),
    ],
)
def test_a_bucket_is_used_in_its_own_region(monkeypatch, endpoint, usual, actual, expected):
    monkeypatch.setattr(fs, "resolve_s3_region", Mock(side_effect=[actual]))
    monkeypatch.setattr(fs, "S3FileSystem", dict)
    assert s3._connect.__wrapped__("bucket", endpoint, usual)["region"] == expected


def test_an_upload_never_queues_more_than_its_limit(monkeypatch, tmp_path):
    class Stream(io.BytesIO):
        def flush(self):
            waits.append(self.tell())

        def close(self):
            pass

    waits, stream, content = [], Stream(), bytes(range(250))
    store = SimpleNamespace(open_output_stream=lambda *_, **__: stream)
    monkeypatch.setattr(s3, "_connect", lambda *_: store)
    monkeypatch.setattr(s3, "_COPY_BYTES", 20)
    monkeypatch.setattr(s3, "_QUEUED_BYTES", 80)
    (tmp_path / "file").write_bytes(content)
    s3.S3Folder("s3://bucket").upload("file", tmp_path / "file")
    assert (stream.getvalue(), waits) == (content, [80, 160, 240])
