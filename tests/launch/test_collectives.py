"""The probe at joining, on real gloo workers whose collectives fail as NCCL's do."""

from functools import partial
from threading import Event
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
import torch

from distgnn.distributed import communicator
from distgnn.distributed.communicator import Communicator, probe_collectives, process_group
from distgnn.errors import ClusterError, PeerLost

SMALL_SHM = (
    "NCCL error in: NCCLUtils.cpp:94, unhandled system error\n"
    "ncclSystemError: System call or external library call failed.\nLast error:\n"
    "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)\n"
    "Exception raised from create at NCCLUtils.cpp:94 (most recent call first):\nframe #0: c10"
)


def probed(fates, comm, *_):
    """Every rank's message, if the probe fails."""

    def all_to_all(received, sent):
        if fates[comm.rank] == "raises":
            raise RuntimeError(SMALL_SHM)
        if fates[comm.rank] == "hangs":
            Event().wait()
        real(received, sent)
        received += fates[comm.rank] == "garbles"

    real, message = communicator.dist.all_to_all_single, None
    with patch.object(communicator.dist, "all_to_all_single", all_to_all):
        try:
            probe_collectives(comm, 0.5 if "hangs" in fates else 100)
        except ClusterError as error:
            message = str(error)
    return comm.all_gather_object(message)


def messages(gloo, *fates):
    return gloo.run(SimpleNamespace(most=len(fates)), partial(probed, fates), None, None)


def test_working_collectives_pass(gloo):
    assert messages(gloo, "works", "works", "works") == [None] * 3


@pytest.mark.parametrize(
    ("fates", "rank", "words"),
    [
        (("hangs", "raises"), 1, "shared memory segment /dev/shm/nccl-a (size 9637888). The usual"),
        (("hangs", "hangs"), 0, "no answer within 0.5 s"),
        (("works", "garbles"), 1, "wrong values"),
    ],
)
def test_a_failure_on_any_rank_is_quoted_by_all_with_the_remedies(gloo, fates, rank, words):
    (message,) = set(messages(gloo, *fates))
    for expected in (f"rank {rank}, on", words, "--shm-size", "NCCL_P2P_DISABLE=1"):
        assert expected in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SMALL_SHM, ClusterError),
        ("ncclUnhandledCudaError: Call to CUDA function failed. 'out of memory'", ClusterError),
        ("CUDA error: device-side assert triggered", RuntimeError),
        ("ncclRemoteError: remote process exited or there was a network error", PeerLost),
        ("Connection closed by peer", PeerLost),
    ],
)
def test_only_a_lost_peer_is_worth_a_restart(monkeypatch, text, expected):
    monkeypatch.setattr(communicator.dist, "all_reduce", Mock(side_effect=RuntimeError(text)))
    with pytest.raises(expected):
        Communicator(0, 2).all_reduce(torch.ones(1))


def test_an_interface_that_does_not_exist_is_final(monkeypatch, tmp_path):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "nowhere0")
    monkeypatch.setattr(communicator.dist.distributed_c10d._world, "group_count", 0)
    group = process_group(f"file://{tmp_path}/store", 0, 1, torch.device("cpu"))
    with pytest.raises(ClusterError, match=r"nowhere0.*GLOO_SOCKET_IFNAME"), group:
        pass


def test_a_group_of_one_gpu_joins_nccl_and_is_probed(monkeypatch):
    dist, probe = Mock(), Mock()
    monkeypatch.setattr(communicator, "dist", dist)
    monkeypatch.setattr(communicator, "probe_collectives", probe)
    monkeypatch.setattr(torch.cuda, "set_device", Mock())
    with pytest.raises(KeyError), process_group("file://", 0, 1, torch.device("cuda:0")) as comm:
        raise KeyError
    assert "cuda:nccl" in dist.init_process_group.call_args.args[0]
    probe.assert_called_once_with(comm, 60)
    dist.destroy_process_group.assert_not_called()  # it would wait for the peers
