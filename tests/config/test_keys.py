import subprocess
import sys
from dataclasses import dataclass

import pytest

from distgnn.config.files import parse_overrides, settings_of
from distgnn.config.search import read_search
from distgnn.errors import JobError
from distgnn.progress import Progress
from tools.keys import ROOT, generated, meaning_of

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from distgnn.__main__ import main; main()"


def test_the_reference_and_the_names_are_those_of_the_configs():
    for path, text in generated().items():
        assert path.read_text(encoding="utf-8") == text, "run: make keys"


@dataclass
class Toy:
    silent: int = 0
    told: int = 0
    """Two
    lines."""


def test_a_key_needs_a_meaning():
    assert meaning_of("toy.told", [Toy]) == "Two lines."
    with pytest.raises(LookupError, match=r"toy\.silent has no meaning"):
        meaning_of("toy.silent", [Toy])


@pytest.mark.parametrize(
    ("command", "overrides"),
    [
        ("train", "train.epoch=3"),
        ("prepare", "model.name=my:Model model.depth=2"),
        ("tune", "search.trails=3"),
        ("plan", "lr=0.1"),
        ("features --out hops.csv", "model=gcn"),
        ("submit --address http://127.0.0.1:1", "cluster.worker=2"),
    ],
)
def test_a_mistyped_key_is_refused_without_torch_as_it_is_with_it(command, overrides):
    with pytest.raises(JobError) as caught:
        read_search(settings_of("demo-lrga", parse_overrides(overrides.split())), Progress())
    words = [sys.executable, "-c", WITHOUT_TORCH, *f"{command} demo-lrga {overrides}".split()]
    ended = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (1, f"Error: {caught.value}\n")
