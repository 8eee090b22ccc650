from threading import Event

import pytest

from distgnn.storage import lease
from tests.graphs import Recorder


class Claims(dict):
    address = "s3://bucket/run/.lock"
    read, write, remove, has = dict.get, dict.__setitem__, dict.pop, dict.__contains__

    def sizes(self):
        return dict(self)


@pytest.mark.parametrize("left", [{}, {"killed": b"claim"}])
def test_waiting_for_a_dead_holder_is_announced(monkeypatch, left):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    claims, seen = Claims(left), Recorder()
    with lease.leased(claims, Event(), seen) as held:
        assert held
        assert "killed" not in claims
    assert not claims
    assert ["s3://bucket/run, or was killed" in note for note in seen.notes] == [True] * len(left)
