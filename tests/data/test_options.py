import subprocess
import sys

import pytest

from distgnn.data.config import DataConfig
from distgnn.errors import JobError


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "data.name.*data.path"),
        ({"path": ""}, "data.name.*data.path"),
        ({"name": "ogbn_arxiv"}, "data.name.*Did you mean 'ogbn-arxiv'"),
        ({"name": "CORA"}, "Did you mean 'cora'"),
        ({"name": "zzz"}, "not a known set. Set data.name to one of demo"),
        ({"name": "cora", "split": -1}, "data.split: -1 is negative"),
        ({"name": "cora", "split": (0.8, 0.0, 0.2)}, "data.split.*positive"),
        ({"name": "cora", "split": (0.5, float("nan"), 0.2)}, "data.split.*positive"),
        ({"name": "cora", "split": (0.5, 0.5)}, "data.split.*three"),
        ({"name": "cora", "split": (0.7, 0.2, 0.2)}, "data.split.*adds up to 1.1"),
    ],
)
def test_bad_options_name_the_key(fields, message):
    with pytest.raises(JobError, match=message):
        DataConfig(**fields)


def test_any_name_goes_with_a_path():
    assert DataConfig(name="mine", path="folder").name == "mine"


def test_rounding_in_the_sum_is_forgiven():
    fractions = (0.6, 0.2, 0.2 + 1e-12)
    assert DataConfig(name="cora", split=fractions).split == fractions


def test_import_is_light():
    code = "import sys, distgnn.data.config; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "pyarrow", "numpy"} & set(loaded)
