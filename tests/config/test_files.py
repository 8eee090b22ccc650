import pytest

from distgnn.config.files import overridden, read_job
from distgnn.errors import JobError

DOUBLING = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
CHAIN = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 5000, "line 1: it is nested over 20 levels"),
        ("a: &a {b: *a}", "nested over 20 levels"),
        (CHAIN, "nested over 20 levels"),
        (DOUBLING, "over 100,000 values"),
        ("#" * 2**20 + "\n", "over 1 MB"),
    ],
    ids=["deep", "circular", "chained", "multiplying", "large"],
)
def test_a_job_file_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(JobError, match=rf"job\.yaml.*{message}"):
        read_job(tmp_path / "job.yaml")


def test_ordinary_aliases_work(tmp_path):
    (tmp_path / "job.yaml").write_text("a: &a {b: [1, 2]}\nc: {<<: *a, d: 3}")
    assert read_job(tmp_path / "job.yaml")["c"] == {"b": [1, 2], "d": 3}


def test_a_key_of_endless_dots_is_refused():
    with pytest.raises(JobError, match="nested over 20 levels"):
        overridden({}, {"a." * 5000: 1})
