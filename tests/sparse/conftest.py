from contextlib import contextmanager

import pytest

from distgnn.data import sparsity
from tests.cache.conftest import disk  # noqa: F401


@pytest.fixture
def stored_densely(monkeypatch, tmp_path):
    """A context in which nothing counts as sparse. It gives a cache folder of its own."""

    @contextmanager
    def context():
        with monkeypatch.context() as patch:
            patch.setattr(sparsity, "NARROWEST", 2**31)
            yield str(tmp_path / "dense-cache")

    return context
