"""What G-NAMRFF takes from its data, and the accuracy that it reaches on the paper's sets."""

import pytest
import yaml
from safetensors.torch import load_file

from distgnn.errors import JobError
from distgnn.models.gnamrff import config
from tests.graphs import losses, write_node_set
from tests.shared_data import shared

# The folder, the runs, and the least mean test accuracy of the shipped job.
SETS = {
    "cora": ("planetoid/cora", 5, 0.81),
    "citeseer": ("planetoid/citeseer", 5, 0.70),
    "pubmed": ("planetoid/pubmed", 5, 0.775),
    "cornell": ("geom-gcn/cornell", 10, 0.72),
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Its edges are random, and too few for their noise to cancel: the node alone is best."""
    path = write_node_set(tmp_path_factory.mktemp("defaults") / "set", 400, 600, training=200)
    return {"data": {"path": path}, "model": {"name": "gnamrff"}, "train": {"epochs": 1}}


def alpha(run):
    return load_file(run.path / "model.safetensors")["alpha"].tolist()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 0.1 / 200),
        ({"train__weight_decay": 0}, 0),
        ({"train__weight_decay": 0.02}, 0.02),
        ({"model__embedding": 4}, 0),
        ({"model__name": "mlp"}, 0),
    ],
    ids=str,
)
def test_weight_decay_follows_the_labels_unless_it_is_set(job, train, settings, expected):
    saved = yaml.safe_load((train(job, **settings).path / "job.yaml").read_text())
    assert saved["train"]["weight_decay"] == expected


@pytest.mark.parametrize("form", ["filtered", "paper"])
def test_every_number_of_workers_starts_at_the_same_filter(job, train, form):
    one, three = (
        train(job, model__form=form, cluster__workers=workers, train__dtype="float64")
        for workers in (1, 3)
    )
    assert alpha(one) == pytest.approx([1, 0, 0, 0, 0], abs=0.011)
    assert alpha(three) == pytest.approx(alpha(one), abs=1e-10)
    assert losses(three) == pytest.approx(losses(one), abs=1e-10)


def test_the_form_follows_the_data_and_the_other_keys(job, train, monkeypatch):
    def form(**settings):
        return yaml.safe_load((train(job, **settings).path / "job.yaml").read_text())["model"][
            "form"
        ]

    assert [form(), form(model__embedding=2)] == ["hops", "paper"]
    monkeypatch.setattr(config, "_MOST_FEATURES_BY_HOP", 5)
    assert form() == "filtered"
    with pytest.raises(JobError, match=r"model\.form is hops, but model\.filter=laplacian needs"):
        form(model__form="hops", model__filter="laplacian")


def test_alpha_moves_slowly_with_few_labels(train, tmp_path):
    path = write_node_set(tmp_path / "set", training=6)
    run = train(
        {"data": {"path": path}, "model": {"name": "gnamrff", "form": "paper"}}, train__epochs=1
    )
    # Adam's first step is its learning rate. 6 labels for 6 features give a quarter of it.
    assert [abs(value - 0.2) for value in alpha(run)] == pytest.approx([0.0025] * 5, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_the_shipped_job_reaches_its_accuracy(train, name):
    folder, runs, least = SETS[name]
    run = train(f"{name}-gnamrff", data__path=str(shared(folder)), train__runs=runs)
    assert run.metrics["test"] >= least


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_the_defaults_come_within_three_points(train, name):
    folder, runs, least = SETS[name]
    job = {"data": {"path": str(shared(folder))}, "model": {"name": "gnamrff"}}
    assert train(job, train__runs=runs).metrics["test"] >= least - 0.03
