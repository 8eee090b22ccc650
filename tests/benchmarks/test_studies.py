import json
from pathlib import Path

import pytest

from benchmarks.studies import __main__ as command
from benchmarks.studies.measure import GRIDS, STUDIES
from distgnn.config.files import read_job
from tests.shared_data import shared

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", GRIDS)
def test_a_grid_is_its_shipped_job_with_one_key_varied(name):
    set_name, _, key = name.rpartition("-")
    study, shipped = read_job(GRIDS[name]), read_job(f"{set_name}-gnamrff")
    assert list(study.pop("search")["grid"]) == [f"model.{key}"]
    for job in (study, shipped):
        job["train"].pop("runs", None)
    assert study == shipped


def test_every_plot_of_the_page_is_redrawn_from_the_committed_figures(tmp_path):
    stored = (DOCS / "studies.json").read_text()
    assert json.loads(stored)["rows"].keys() == STUDIES.keys()
    (tmp_path / "studies.json").write_text(stored)
    command.main(["--draw", f"--out={tmp_path}"])
    drawn = {path.name for path in tmp_path.glob("*.svg")}
    assert drawn == {path.name for path in DOCS.glob("studies-*.svg")}
    assert all(f"]({name})" in (DOCS / "studies.md").read_text() for name in drawn)


@pytest.mark.slow
def test_each_kind_of_study_runs(tmp_path):
    places = [f"--data={shared('')}", f"--runs={tmp_path}/runs", f"--out={tmp_path}"]
    quick = ["train.epochs=2", "train.runs=2", "search.parallel=1", f"cache_dir={tmp_path}/cache"]
    command.main(["cornell-frequencies", "mutag-alpha", "mutag-time", *quick, *places])
    rows = json.loads((tmp_path / "studies.json").read_text())["rows"]
    values = read_job(GRIDS["cornell-frequencies"])["search"]["grid"]["model.frequencies"]
    assert [trial["value"] for trial in rows["cornell-frequencies"]["trials"]] == values
    assert rows["mutag-alpha"]["started"] == [[1 / 8] * 8] * 5 != rows["mutag-alpha"]["learned"]
    # Seven networks for the atoms and one for the distance, each 1 → 32 → 32 → 2.
    assert rows["mutag-time"]["GNAN"]["parameters"] == 8 * (64 + 33 * 32 + 33 * 2)
