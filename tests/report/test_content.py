import json
import re
import shutil
import sys
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pyarrow import fs
from sklearn.metrics import precision_recall_fscore_support
from typer.testing import CliRunner

from distgnn.cli.main import app
from distgnn.errors import DistgnnError
from distgnn.launch.ray.shipping import runtime_environment
from distgnn.report import explanations, write
from distgnn.report import page as page_module
from distgnn.report.molecule import layout
from distgnn.report.results import hits_curve
from distgnn.storage import s3
from distgnn.tasks.ranking import rank_metric
from tests.graphs import Recorder
from tests.users_tables import LINEAR_MODEL, table_job, write_tables

GNAMRFF = {"model": {"name": "gnamrff", "frequencies": 8}}


def page_of(run):
    return (run.path / "report.html").read_text(encoding="utf-8")


def section(run, anchor):
    return page_of(run).partition(f'<section id="{anchor}">')[2].partition("</section>")[0]


def plots(markup):
    return [json.loads(text) for text in re.findall('application/json">(.*?)</script>', markup)]


@pytest.mark.parametrize("label", ["kind", "tags"])
def test_results_by_class_are_scikit_learns(train, tmp_path, label):
    kind = "multilabel" if label == "tags" else None
    run = train(table_job(tmp_path), data__label=label, data__label_kind=kind)
    rows = pd.read_parquet(run.path / "predictions.parquet").query("split == 'test'")
    true, chosen = (rows.filter(like=name).squeeze() for name in ("label", "prediction"))
    *scores, counts = precision_recall_fscore_support(true, chosen, zero_division=np.nan)
    shown = np.array(re.findall('data-value="(.*?)"', section(run, "test-results")), float)
    expected = np.nan_to_num(np.column_stack([counts, *scores]), nan=-1)
    np.testing.assert_allclose(shown.reshape(-1, 4), expected)


def test_a_quantity_is_plotted_against_its_label(train, tmp_path):
    run = train(table_job(tmp_path), data__label="price")
    dots = plots(section(run, "test-results"))[0]["series"][1]
    error = np.sqrt(np.mean(np.subtract(dots["x"], dots["y"]) ** 2))
    assert error == pytest.approx(run.metrics["test"], rel=1e-4)


def test_a_link_runs_curve_passes_through_its_score(train, tmp_path):
    edges = {"edges": write_tables(tmp_path)["edges"]}
    run = train({"task": "link", "data": edges, "model": {"name": "aa"}}, train__metric="hits@10")
    for part, curve in zip(
        ("valid", "test"), plots(section(run, "test-results"))[0]["series"], strict=True
    ):
        assert curve["y"][curve["x"].index(10)] == pytest.approx(run.metrics[part], abs=1e-6)


def test_the_hits_curve_counts_a_tie_as_a_miss():
    positives, negatives = np.random.default_rng(0).integers(0, 40, (2, 250)).astype(float)
    ks, hits = hits_curve(positives, negatives)
    assert ks[-1] == 250
    assert hits == pytest.approx([rank_metric(f"hits@{k}", positives, negatives) for k in ks])


def test_a_ring_is_laid_out_as_a_hexagon():
    ring = np.column_stack([np.arange(6), (np.arange(6) + 1) % 6])
    places = layout(8, np.vstack([ring, [[0, 6]]]))  # with a leaf, and a node that has no edge
    assert np.linalg.norm(places[6] - places[:6].mean(0)) > 1.7
    sides = np.linalg.norm(places[ring[:, 0]] - places[ring[:, 1]], axis=1)
    across = np.linalg.norm(places[:3] - places[3:6], axis=1)
    assert sides == pytest.approx(1.05, abs=0.15) and across == pytest.approx(2.15, abs=0.3)
    assert layout(1, np.empty((0, 2), int)).shape == (1, 2)


def test_too_many_curves_give_way_to_the_most_important(train, report, tmp_path, monkeypatch):
    run = train(table_job(tmp_path) | GNAMRFF, data__features=["a", "b", "price"])
    names = plots(section(run, "explanations"))[0]["names"]
    monkeypatch.setattr(explanations, "_MAX_VALUES", 2 * 5 * 4 * 64)
    report(run.path)
    assert plots(section(run, "explanations"))[0]["names"] == names[:2]
    assert "the first 2 of 4" in page_of(run)


def test_an_unfinished_run_shows_its_best_epoch_so_far(train, report, tmp_path):
    job = table_job(tmp_path) | GNAMRFF
    run, metrics = SimpleNamespace(path=tmp_path / "run"), train(job).metrics
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at=metrics["epochs"]), run_dir=run.path)
    with (run.path / "history.jsonl").open("a") as history:
        history.write('{"run": 0, "epo')
    report(run.path)
    assert "has not finished" in page_of(run) and f"{metrics['test']:.2%}" in page_of(run)
    (run.path / "history.jsonl").unlink()
    report(run.path)
    assert "has not finished its first epoch" in page_of(run)


@pytest.mark.parametrize("task", [{}, {"task": "link", "train": {"epochs": 1, "metric": "auc"}}])
def test_without_its_data_a_page_says_so_and_a_better_one_is_kept(
    train, report, tmp_path, notes, task
):
    run = train(table_job(tmp_path / "data") | GNAMRFF | task, cache_dir=str(tmp_path / "cache"))
    whole, empty = page_of(run), str(tmp_path / "empty")
    shutil.move(tmp_path / "data", tmp_path / "moved")
    report(run.path, cache_dir=empty)
    assert page_of(run) == whole and "stays as it is" in notes.text
    (run.path / "report.html").unlink()
    report(run.path, cache_dir=empty)
    assert "neither in the cache nor where it was" in unescape(section(run, "explanations"))
    assert section(run, "test-results") in whole
    moved = {f"data.{key}": str(tmp_path / f"moved/{key}.csv") for key in ("nodes", "edges")}
    report(run.path, cache_dir=empty, **moved)
    assert page_of(run) == whole


def test_a_users_model_is_never_imported(train, report, tmp_path, monkeypatch):
    (tmp_path / "their_code.py").write_text(LINEAR_MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    run = train(table_job(tmp_path) | {"model": {"name": "their_code:Net"}})
    del sys.modules["their_code"]
    report(run.path)
    assert "<h1>Net on" in page_of(run) and "their_code" not in sys.modules


def test_the_title_names_the_data_that_was_read(train, tmp_path):
    run = train(table_job(tmp_path / "shop"), data__name="cora", train__epochs=1)
    assert "<h1>GraphSAGE on shop</h1>" in page_of(run)


def test_a_failure_to_draw_does_not_fail_the_run(train, tmp_path, monkeypatch, notes):
    monkeypatch.setattr(write, "page", lambda *_: 1 / 0)
    run = train(table_job(tmp_path), notes)
    assert "could not be drawn: ZeroDivisionError" in notes.text
    assert (run.path / "metrics.json").exists() and not list(run.path.glob("report*"))


def test_bad_requests_are_refused(train, report, tmp_path):
    run = train(table_job(tmp_path))
    with pytest.raises(DistgnnError, match="is not a run folder"):
        report(run.path, tmp_path)
    with pytest.raises(DistgnnError, match=r"ends in \.html"):
        report(run.path, out=run.path / "metrics.json")
    with pytest.raises(DistgnnError, match="Cannot use --out"):
        report(run.path, out=run.path / "metrics.json/page.html")
    for more, message in ((["data.pth=x"], "mean data.path"), (["x", "cache_dir=y"], "takes no")):
        with pytest.raises(DistgnnError, match=message):
            CliRunner().invoke(app, ["report", run.run_dir, *more], catch_exceptions=False)


def test_on_a_cluster_the_explanations_are_made_there(train, tmp_path, monkeypatch):
    monkeypatch.delattr(explanations, "Additive")  # in this process only
    run = train(table_job(tmp_path) | GNAMRFF, cluster__address="auto")
    assert len(plots(section(run, "explanations"))[0]["names"]) == 4


def test_the_code_shipped_to_a_cluster_draws_a_run_in_a_bucket(
    train, report, tmp_path, monkeypatch
):
    run = train(table_job(tmp_path) | GNAMRFF, run_dir=str(tmp_path / "bucket/run"))
    expected = page_of(run).replace(run.run_dir, "s3://bucket/run")
    (run.path / "report.html").unlink()
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(s3, "_connect", lambda *_: store)
    (shipped,) = runtime_environment(tmp_path, [])["py_modules"]
    monkeypatch.setattr(page_module, "files", lambda _: Path(shipped) / "report")
    assert report("s3://bucket/run") == "s3://bucket/run/report.html"
    assert page_of(run) == expected
