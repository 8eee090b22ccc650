import itertools
import os
import random
import signal
import sys

import numpy as np
import pytest
import torch
from hypothesis import settings

from distgnn import api
from distgnn.launch import choose
from distgnn.progress import Progress
from tests.gloo import GlooWorkers

# Otherwise `import ogb` asks the package index for its latest version.
sys.modules["outdated"] = None
# Triton reads this as it is imported, which torch may do in any test.
os.environ["TRITON_INTERPRET"] = "1"
# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """No test, and no fixture that it sets up, draws numbers that depend on the tests before it."""
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps every test, and every command that it starts, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def gloo():
    workers = GlooWorkers(3)
    yield workers
    workers.close()


@pytest.fixture
def train(tmp_path, monkeypatch, request):
    """`api.train` with `section__key=value` overrides, and gloo processes in place of Ray."""
    monkeypatch.setattr(
        choose, "run_on_ray", lambda *args, **_: request.getfixturevalue("gloo").run(*args)
    )
    numbers = itertools.count()

    def run(job, progress=None, **overrides):
        defaults = {"run_dir": str(tmp_path / f"run-{next(numbers)}"), "cluster.device": "cpu"}
        given = {key.replace("__", "."): value for key, value in overrides.items()}
        return api.train(job, defaults | given, progress or Progress())

    return run
