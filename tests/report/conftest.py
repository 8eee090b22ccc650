import pytest

from distgnn import api
from distgnn.progress import Progress
from tests.report.browser import CHROMIUM, Browser


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def report(notes):
    def draw(*runs, out=None, **overrides):
        return api.report([str(run) for run in runs], out and str(out), overrides, notes)

    return draw


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    opened = Browser(tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.close()
