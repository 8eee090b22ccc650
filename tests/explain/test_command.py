import pandas as pd
import pytest
from typer.testing import CliRunner

from distgnn import DistgnnError
from distgnn.cli.main import app
from tests.users_tables import EDGES, IDS, node_table, write_tables


def command(run, *arguments):
    return (
        CliRunner().invoke(app, ["explain", run.run_dir, *arguments], catch_exceptions=False).output
    )


def test_it_prints_the_predicted_class_and_writes_text_as_text(trained, job, tmp_path):
    nodes, edges = node_table().rename(columns={"b": "=1+1"}), EDGES.astype(object)
    nodes.loc[0, "id"] = edges[edges == IDS[0]] = "Doe, Jo"
    write_tables(tmp_path / "data", nodes, edges)
    run = trained(job, data__features=["a", "=1+1", "town"])
    predicted = run.predictions().set_index("id")["prediction"]

    printed = command(run, "--ids", f'"Doe, Jo",{IDS[1]}', "--top", "2")
    for name in ("Doe, Jo", IDS[1]):
        assert f"node {name}: {predicted[name]} has logit" in printed
    assert printed.count("(intercept)") == printed.count("(others)") == 2
    assert printed.count("own value") == 2
    assert "first 40 rows" in command(run, "--table", "shapes")

    assert "Wrote 51 rows" in command(run, "--ids", IDS[1], "--out", str(tmp_path / "why.csv"))
    command(run, "--ids", IDS[1], "--out", str(tmp_path / "why.parquet"))
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "why.parquet"), run.explain(ids=IDS[1]).astype({"hop": float})
    )
    assert "'=1+1" in set(pd.read_csv(tmp_path / "why.csv")["feature"])


def test_what_cannot_be_answered_is_refused_and_leaves_no_file(trained, job, tmp_path):
    run, out = trained(job, train__epochs=1), tmp_path / "out" / "why.csv"
    for arguments, message in {
        "--ids n1,nobody": "No node has the id 'nobody'. Give ids .* such as 'n0'",
        "--ids caf\udce9": "No node has the id 'caf",
        "--table shapes --features tow": "no feature 'tow'. The nearest are 'town=Lima'",
        "--table response": "no table response.*model.form=paper",
        "--table neighbours": "Add --ids",
        "--table shares --ids n1": "A node run of gnamrff has no table shares",
        "--table importance --ids n1": "--ids does not apply",
        "--table curves": "must be one of contributions",
        "--ids n1 --top 0": "at least 1",
        "--ids=": "--ids is empty",
    }.items():
        with pytest.raises(DistgnnError, match=message):
            command(run, *arguments.split(), "--out", str(out))
        assert not list(out.parent.glob("*"))
    with pytest.raises(DistgnnError, match="belongs to the run"):
        command(run, "--out", f"{run.run_dir}/predictions.parquet")


def test_other_models_say_what_they_have(trained, job):
    with pytest.raises(DistgnnError, match=r"mlp, has no exact explanation.*model\.name=gnamrff"):
        trained(job | {"model": {"name": "mlp"}}, train__epochs=1).explain(ids="n1")
    links = trained(job, task="link", model__form="paper", train__epochs=1, train__metric="auc")
    with pytest.raises(DistgnnError, match=r"not a sum.*filter, response, robustness"):
        links.explain(ids="n1")
    assert list(links.explain()["power"]) == [0, 1, 2, 3]
