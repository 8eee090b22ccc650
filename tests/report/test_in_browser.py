import numpy as np
import pandas as pd
import pytest

from distgnn import api
from distgnn.explain import curves
from distgnn.explain.additive import Additive
from distgnn.progress import Progress
from tests.graphs import Recorder
from tests.users_tables import node_table, table_job

MARKUP = "</script><b>x"
GNAMRFF = {"name": "gnamrff", "frequencies": 8}
PLOT = "document.querySelector('.picker .chart').chart.series"


def assert_sound(browser, page, plots):
    assert browser.complaints() == []
    assert browser.requests() == [page.as_uri()]
    lengths = browser.each(".chart", "node.querySelector('.series').getTotalLength()")
    assert len(lengths) == plots and min(lengths) > 0
    assert "x" not in [text[:1] for text in browser.each("b")]
    assert browser.value("document.documentElement.scrollWidth <= innerWidth")


def choose(browser, label, option):
    change = f"(node.value = '{option}', node.dispatchEvent(new Event('change')))"
    browser.each(f"[aria-label={label}]", change)


@pytest.fixture
def run(train, tmp_path):
    nodes = node_table().rename(columns={"a": MARKUP}).replace({"cat": MARKUP})
    job = table_job(tmp_path, nodes) | {"model": GNAMRFF}
    return train(job, data__features=[MARKUP, "b", "town"])


@pytest.mark.parametrize("width", [1200, 360])
def test_a_page_draws_itself_offline_and_names_stay_text(browser, run, width):
    browser.open(run.path / "report.html", width)
    assert_sound(browser, run.path / "report.html", plots=4)
    assert browser.each(".cards dd")[0] == f"{run.metrics['test']:.2%}"
    for place in (".features span", ".picker .legend span", "option", "td", ".matrix th"):
        assert MARKUP in browser.each(place)


def test_the_picker_finds_a_feature_and_shows_its_curves(browser, run):
    browser.open(run.path / "report.html")
    model = Additive(api.reopen(run.path, {}, False, Progress()))
    browser.type("input", "TOWN")
    assert browser.each(".features span") == browser.each("h4") == ["town"]
    choose(browser, "Curve", "its own town")
    assert {"Lima", "Oslo", "Rome"} <= set(browser.each(".picker svg text"))
    browser.type("input", "e")
    browser.each(".features button:last-of-type", "node.click()")
    assert browser.each("h4") == browser.each(".features span")[-1:]

    browser.type("input", "script><")
    assert browser.each("h4") == [MARKUP]
    choose(browser, "Curve", f"{MARKUP} within 2 hops")
    found = curves.curves(model, curves.sample(model), model.features.numbered([MARKUP]))
    expected = curves.shapes(model, found).to_pandas().query("hop == 2")
    labels = browser.value("document.querySelector('.picker .chart').chart.x.labels ?? null")
    density, *drawn = browser.value(PLOT)
    assert [series["name"] for series in drawn] == model.classes
    for series in drawn:
        rows = expected[expected["class"] == series["name"]]
        values = [float(label) for label in labels] if labels else series["x"]
        np.testing.assert_allclose(values, rows["value"], rtol=5e-3 if labels else 1e-7)
        np.testing.assert_allclose(series["y"], rows["contribution"], atol=1e-4)
        np.testing.assert_allclose(density["y"], rows["density"], atol=1e-4)

    choose(browser, "Class", "dog")
    assert browser.each(".picker .legend span") == ["dog"]
    browser.each(".picker svg", "node.dispatchEvent(new PointerEvent('pointermove'))")
    assert browser.each(".picker .tip div")[0].startswith("dog")
    browser.type("input", "no such name")
    assert browser.each(".features button") == [] and browser.complaints() == []


def test_graphs_are_drawn_with_their_nodes_and_ids_stay_text(browser, train, tmp_path):
    graphs = [f"{MARKUP}{number}" for number in range(20)]
    nodes = pd.DataFrame({"id": range(60), "graph": np.repeat(graphs, 3), "atom": list("CNO") * 20})
    edges = pd.DataFrame([(n, n + 1) for n in range(60) if n % 3 < 2], columns=["source", "target"])
    labels = pd.DataFrame({"graph": graphs, "toxic": ["yes", "no"] * 10})
    data = {"graph_id": "graph", "label": "toxic", "features": ["atom"]}
    for key, table in {"nodes": nodes, "edges": edges, "graphs": labels}.items():
        data[key] = str(tmp_path / f"{key}.csv")
        table.to_csv(data[key], index=False)
    run = train({"data": data, "model": GNAMRFF}, train__epochs=2)
    browser.open(run.path / "report.html")
    assert_sound(browser, run.path / "report.html", plots=6)
    tested = pd.read_parquet(run.path / "predictions.parquet").query("split == 'test'")["id"]
    assert sorted(browser.each(".molecules b")) == sorted(f"Graph {name}" for name in tested)
    assert browser.each(".molecule text") == list("CNO") * len(tested)
    assert len(set(browser.each(".molecule circle", "getComputedStyle(node).fill"))) > 1


def test_a_comparison_has_each_run_and_sorts(browser, train, report, tmp_path):
    runs = [train(table_job(tmp_path), model__hidden=width) for width in (8, 16)]
    with pytest.raises(KeyboardInterrupt):
        train(table_job(tmp_path), Recorder(stop_at=3), model__hidden=4)
    report(*(run.path for run in runs), tmp_path / "run-2", out=tmp_path / "all.html")
    browser.open(tmp_path / "all.html", 360)
    assert_sound(browser, tmp_path / "all.html", plots=2)
    assert browser.each("#settings td") == ["model.hidden", "8", "16", "4"]
    assert ["unfinished" in row for row in browser.each("#scores tbody tr")] == [False, False, True]
    browser.each("#scores th", "node.textContent == 'Parameters' && node.click()")
    assert browser.each("#scores td:first-child") == ["run-1", "run-0", "run-2"]
