import pandas as pd
from typer.testing import CliRunner

from distgnn.cli.main import app
from tests.users_tables import EDGES, IDS, table_job, write_tables


def test_options_and_overrides_may_come_in_any_order(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = train(table_job(tmp_path / "data"))
    write_tables(tmp_path / "new", edges=EDGES[5:])
    arguments = ["--vectors", "data.edges=new/edges.csv", "--out", "a/out.csv", "--probabilities"]
    result = CliRunner().invoke(app, ["predict", run.run_dir, *arguments], catch_exceptions=False)
    assert "a new graph" in result.output
    assert "Wrote 120 rows to a/out.csv" in result.output
    written = pd.read_csv("a/out.csv")
    assert written.id.tolist() == sorted(IDS)
    assert {"probability_eel", "vector_7"} <= set(written)
