import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from distgnn import api
from distgnn.auto.rules import Entrant
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.graph.cached import read_partition
from distgnn.graph.hops import Hops
from distgnn.graph.view import FEATURES, Graph
from distgnn.models.sign import SignConfig
from distgnn.models.stack import StackConfig
from distgnn.progress import Progress
from distgnn.tasks import held_out
from distgnn.training.state import TrainingState
from distgnn.training.trainer import build_task
from tests.data.writers import write_ogb_links
from tests.graphs import (
    Recorder,
    dense_adjacency,
    dense_operator,
    losses,
    predictions,
    random_edges,
    write_node_set,
)
from tests.grids import thinned
from tests.shared_data import shared

ENCODERS = {
    "gcn-lrga": {"name": "gcn", "layers": 2, "lrga_rank": 3},
    "sage": {"name": "sage", "layers": 2, "input_dropout": 0.2},
    "mlp": {"name": "mlp", "layers": 2},
    "gnamrff": {"name": "gnamrff", "order": 2, "frequencies": 8, "form": "paper"},
}


@pytest.fixture
def job(tmp_path):
    # 202 training edges: the last batch has one, so some workers get no pair.
    return {
        "task": "link",
        "data": {"path": write_node_set(tmp_path / "set", edges=298)},
        "model": {"name": "gcn", "hidden": 8, "dropout": 0.3},
        "train": {"epochs": 5, "batch_size": 67, "dtype": "float64", "metric": "auc", "clip": 0.5},
    }


def assert_same_run(run, expected):
    np.testing.assert_allclose(losses(run), losses(expected), rtol=0, atol=1e-8)
    ours, theirs = predictions(run), predictions(expected)
    assert ours.drop(columns="score").equals(theirs.drop(columns="score"))
    np.testing.assert_allclose(ours.score, theirs.score, rtol=0, atol=1e-8)
    weights = [load_file(side.path / "model.safetensors") for side in (run, expected)]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-7)
    assert run.metrics["parameters"] == expected.metrics["parameters"]


@pytest.mark.parametrize(
    ("encoder", "decoder", "embedding"),
    list(thinned(ENCODERS, ["mlp", "dot", "ncn"], [0, 4], every=3)),
)
def test_one_two_and_three_workers_agree(train, job, encoder, decoder, embedding):
    job["model"] |= ENCODERS[encoder] | {"decoder": decoder, "embedding": embedding}
    assert len(api.prepare(job, {}, Progress()).prepared.links["pairs"]) % 67 == 1
    alone = train(job)
    for workers in (2, 3):
        assert_same_run(train(job, cluster__workers=workers), alone)


PAIR_FEATURES = {"pair_features": True, "three_step_paths": True}
WITH_FEATURES = {
    "sign": {"name": "sign", "order": 2, "input_dropout": 0.2} | PAIR_FEATURES,
    "sign-ncn": {"name": "sign", "order": 1, "decoder": "ncn", "pair_features": True},
    "lrga-dot": ENCODERS["gcn-lrga"] | {"decoder": "dot", "pair_features": True},
    "gnamrff": {"name": "gnamrff", "frequencies": 8} | PAIR_FEATURES,
    "gae": {"name": "gae", "embedding": 8} | PAIR_FEATURES,
}


@pytest.mark.parametrize("name", WITH_FEATURES)
def test_workers_agree_with_pair_features_and_several_negatives(train, job, name):
    job["model"] |= WITH_FEATURES[name]
    job["train"] |= {"epochs": 2, "negatives": 3, "hide_edges": name == "gae"}
    alone = train(job)
    for workers in (2, 3):
        assert_same_run(train(job, cluster__workers=workers), alone)


def test_auto_races_the_models_beside_the_baselines_on_any_number_of_workers(train, job):
    job |= {"model": {}, "train": {"epochs": 2, "dtype": "float64", "metric": "auc"}}
    alone = train(job)
    scores = {row["model"]: row["valid"] for row in alone.metrics["candidates"]}
    assert set(scores) == {"gnamrff", "sign", "ncn", "gae", "cn", "aa", "ra", "ease"}
    assert alone.metrics["valid"] == max(scores.values())
    shared = train(job, cluster__workers=2)
    assert {row["model"]: row["valid"] for row in shared.metrics["candidates"]} == scores


def test_a_baseline_can_win_the_race(train, job, monkeypatch, tmp_path):
    monkeypatch.setattr(Entrant, "merit", property(lambda entrant: entrant.name == "ra"))
    job["train"] = {"epochs": 2, "metric": "auc"}
    chosen, named = (train(job | {"model": model}) for model in ({}, {"name": "ra"}))
    assert predictions(chosen).equals(predictions(named))
    with pytest.raises(JobError, match="auto chose ra, which has nothing to tune"):
        api.tune(job | {"model": {}}, {"run_dir": str(tmp_path / "search")}, Progress())


def first_step(job, overrides=None, **stages):
    inputs = api.prepare(job, overrides or {}, Progress())
    task = build_task(inputs.job, replace(inputs.prepared, **stages), Communicator(), 0)
    (loss := next(task.losses(1))).backward()
    return task, [loss, *(p.grad for p in task.model.parameters())]


@pytest.mark.parametrize("name", ["sign", "sign-ncn"])
def test_a_step_on_cached_hops_reads_only_its_batch_and_changes_nothing(job, name, monkeypatch):
    job["model"] |= WITH_FEATURES[name]
    job["train"] |= {"batch_size": 5, "hide_edges": False}
    counts, read = [], Hops.read
    monkeypatch.setattr(Hops, "read", lambda *a: counts.append(len(a[3])) or read(*a))
    _, by_batch = first_step(job)
    assert 0 < max(counts) <= 20
    monkeypatch.setattr(SignConfig, "treats_rows_alone", False)
    _, whole = first_step(job, pair_features=None)
    assert max(counts) == 120
    torch.testing.assert_close(by_batch, whole, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    "model",
    [
        ENCODERS["gcn-lrga"] | {"embedding": 4},
        ENCODERS["sage"] | {"decoder": "dot", "linear_head": True, "norm": "layer"},
        {"name": "gat", "residual": True, "linear_head": True},
        {"name": "gin", "skip": True, "pair_features": True},
    ],
)
def test_a_last_layer_on_a_small_batchs_nodes_changes_nothing(job, model, monkeypatch):
    job["model"] |= model
    job["train"] |= {"batch_size": 9, "hide_edges": True}
    counts, restrict = [], Graph.restrict
    monkeypatch.setattr(Graph, "restrict", lambda *a, **k: counts.append(a[1]) or restrict(*a, **k))
    _, by_batch = first_step(job)
    assert 18 < len(*counts) <= 36
    monkeypatch.setattr(StackConfig, "encodes_ends_last", False)
    torch.testing.assert_close(by_batch, first_step(job)[1], rtol=0, atol=1e-13)


@pytest.mark.parametrize("embedding", [8, 200])
def test_gae_and_its_loss_match_their_formulas(job, embedding):
    job["model"] |= {"name": "gae", "embedding": embedding, "dropout": 0, "pair_features": True}
    task, (loss, *_) = first_step(job, {"train.negatives": 2, "train.hide_edges": False})
    graph, encoder, decoder = task.graph, task.model.encoder, task.model.decoder
    singular = torch.linalg.svdvals(encoder.embedding)
    torch.testing.assert_close(singular, torch.ones_like(singular))

    matrix = dense_adjacency(graph.partition.adjacency.pairs()[0], 120)
    h = start = encoder.model.input_map(torch.cat([graph.select(FEATURES), encoder.embedding], 1))
    for weight, bias in zip(encoder.model.weights, encoder.model.biases, strict=True):
        h = dense_operator(matrix, "symmetric") @ h @ weight.T + bias + 0.1 * start
    pairs = task._batches.draw(1, 0).pairs
    u, v = pairs._ends.T
    assert matrix[u, v].tolist() == [1] * 67 + [0] * 134
    assert (u[67:134] != u[134:]).mean() > 0.9
    product = h[u] * h[v]
    features = (pairs.features * torch.tensor([1, 4, 64, 1, 1])).log1p()
    x = (decoder.first(product) + decoder.features(features) + product).relu()
    scores = decoder.rest[1]((decoder.rest[0](x) + product).relu()).sigmoid()
    torch.testing.assert_close(loss, -scores[:67].log().mean() - (1 - scores[67:]).log().mean())


def test_a_worker_without_nodes_joins_in(train, job, tmp_path):
    job["data"]["path"] = write_node_set(tmp_path / "tiny", nodes=20, edges=50, training=5)
    job["model"] |= {"decoder": "ncn", "embedding": 4, "lrga_rank": 2}
    assert_same_run(train(job, cluster__workers=3), train(job))


def test_embeddings_and_their_moments_resume_on_another_number_of_workers(train, job):
    job["model"]["embedding"] = 4
    folder = train(job, train__epochs=2, cluster__workers=3).path
    train(job, train__epochs=4, cluster__workers=2, run_dir=folder)
    assert_same_run(train(job, run_dir=folder), train(job))


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_clipping_and_the_optimisers_match_torchs(job, kind):
    job["train"] |= {"optimizer": kind.__name__.lower(), "weight_decay": 0.1}
    inputs = api.prepare(job, {"model.embedding": 4, "train.clip": 0.01}, Progress())
    ours, theirs = (build_task(inputs.job, inputs.prepared, Communicator(), 0) for _ in range(2))
    state = TrainingState(ours.model, inputs.job.train, Communicator())
    optimizer = kind(theirs.model.parameters(), 0.01, weight_decay=0.1)
    for our_loss, their_loss in zip(ours.losses(1), theirs.losses(1), strict=True):
        state.step(our_loss)
        optimizer.zero_grad()
        their_loss.backward()
        assert torch.nn.utils.clip_grad_norm_(theirs.model.parameters(), 0.01) > 0.01
        optimizer.step()
    torch.testing.assert_close(ours.model.state_dict(), theirs.model.state_dict())


def test_predictions_give_the_metric_whatever_the_chunks(train, job, monkeypatch):
    from sklearn.metrics import roc_auc_score

    run = train(job, train__steps=2)
    table = predictions(run)
    assert list(table) == ["source", "target", "split", "label", "score"]
    for part, rows in table.groupby("split"):
        assert rows.label.mean() == 0.5
        assert run.metrics[part] == pytest.approx(roc_auc_score(rows.label, rows.score))
    monkeypatch.setattr(held_out, "_PAIRS_AT_ONCE", 7)
    assert_same_run(train(job, train__steps=2), run)


def link_set(folder, valid_seed=1, test_seed=2):
    """Like collab: weighted, with repeated training edges, and two metrics."""
    valid, test, negatives = (random_edges(60, 80, seed) for seed in (valid_seed, test_seed, 3))
    features, weights = (
        np.random.default_rng(0).normal(size=(60, 5)).round(3),
        np.arange(300) % 3 + 1,
    )
    parts = random_edges(60, 300), valid, negatives, test, negatives
    return write_ogb_links(folder, 60, *parts, features=features, weights=weights, split="time")


@pytest.mark.parametrize(
    "model",
    [{"name": "gcn", "decoder": "ncn"}, {"name": "gnamrff"}, {"name": "aa"}, WITH_FEATURES["sign"]],
)
def test_held_out_edges_change_nothing_but_validation_edges_may_at_test_time(
    train, tmp_path, model
):
    def negative_scores(valid_seed, test_seed, **overrides):
        path = link_set(tmp_path / f"set-{valid_seed}-{test_seed}", valid_seed, test_seed)
        job = {"data": {"path": path}, "model": model | {"hidden": 8}, "train": {"epochs": 1}}
        run = train(job, **overrides)
        assert {"valid_hits@10", "test_hits@10"} < set(run.metrics)
        table = predictions(run).query("label == 0")
        return [table.score[table.split == part].tolist() for part in ("valid", "test")]

    expected = negative_scores(1, 2)
    assert negative_scores(4, 5) == expected
    with_valid = negative_scores(1, 2, data__valid_edges_at_test=True)
    assert with_valid[0] == expected[0]
    assert with_valid[1] != expected[1]
    assert negative_scores(1, 5, data__valid_edges_at_test=True) == with_valid


def test_a_seeded_split_keeps_held_out_edges_out_of_the_graph_and_ignores_the_training_seed(
    train, job
):
    partition = read_partition(api.prepare(job, {}, Progress()).prepared.partition)
    table = predictions(train(job))
    ends = partition.position[table[["source", "target"]].to_numpy()]
    assert (partition.adjacency.find(np.concatenate([ends, ends[:, ::-1]])) == -1).all()
    assert set(train(job, train__seed=9).metrics["cache"].values()) == {"hit"}
    assert not predictions(train(job, data__split_seed=1)).source.equals(table.source)


def test_cached_hops_of_a_seeded_split_come_from_its_training_edges(job):
    prepared = api.prepare(job, {}, Progress()).prepared
    operator = dense_operator(dense_adjacency(np.array(prepared.links["pairs"]), 120), "symmetric")
    expected = operator.numpy() @ prepared.graph["features"]
    np.testing.assert_allclose(prepared.hops["symmetric"][0]["hop"], expected, atol=1e-13)


@pytest.mark.parametrize("layers", [1, 3])
def test_a_batch_never_hides_the_whole_graph(layers):
    model = {"name": "gcn", "hidden": 8, "decoder": "ncn", "decoder_layers": layers}
    inputs = api.prepare({"task": "link", "data": {"name": "demo"}, "model": model}, {}, Progress())
    task = build_task(inputs.job, inputs.prepared, Communicator(), 0)
    next(task.losses(1)).backward()
    assert task.model.decoder.first.weight.grad.abs().max() > 0


def test_ncn_hides_a_batchs_edges_unless_told_not_to(train, job):
    job["model"]["decoder"] = "ncn"
    assert losses(train(job)) == losses(train(job, train__hide_edges=True))
    assert losses(train(job)) != losses(train(job, train__hide_edges=False))


@pytest.fixture(scope="module")
def random_graph(tmp_path_factory):
    folder = write_node_set(tmp_path_factory.mktemp("random"), nodes=1500, edges=12_000)
    return {
        "task": "link",
        "data": {"path": folder},
        "train": {"epochs": 8, "batch_size": 2048, "metric": "auc"},
    }


@pytest.mark.parametrize(
    "model",
    [
        *({"name": name} for name in ("cn", "aa", "ra")),
        *(
            pytest.param(case.values[0] | {"decoder": case.values[1]}, marks=case.marks)
            for case in thinned(ENCODERS.values(), ("mlp", "ncn"), every=2)
        ),
        {"name": "gcn", "embedding": 16, "decoder": "dot"},
        WITH_FEATURES["sign"],
        WITH_FEATURES["gnamrff"],
        WITH_FEATURES["gae"],
    ],
    ids=lambda model: "-".join(map(str, model.values())),
)
def test_nothing_can_be_predicted_on_a_random_graph(train, random_graph, model):
    assert train(random_graph, model=model | {"hidden": 16}).metrics["test"] == pytest.approx(
        0.5, abs=0.05
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train__metric": "hits@100"}, "hits@100, but the split has only 28 negative"),
        ({"train__metric": "hits@0"}, "hits@K"),
        ({"data__split": 1}, "data.split is 1"),
        ({"task": "node"}, "accuracy for nodes"),
        ({"task": "node", "model__name": "cn"}, "Set task=link"),
    ],
)
def test_a_job_that_does_not_fit_its_data_is_refused(train, job, overrides, message):
    with pytest.raises(JobError, match=message):
        train(job, Recorder(stop_at=1), **overrides)


@pytest.mark.parametrize(
    ("name", "nodes", "width", "count"),
    [("ogbl-ddi-lrga", 4267, 0, 1_576_081), ("ogbl-collab-lrga-large", 60, 128, 1_069_489)],
)
def test_jobs_have_the_published_parameter_counts(train, tmp_path, name, nodes, width, count):
    pairs = random_edges(60, 100)
    path = write_ogb_links(
        tmp_path / "set", nodes, *[pairs] * 5, features=np.ones((nodes, width)) if width else None
    )
    assert train(name, data__path=path, train__epochs=1).metrics["parameters"] == count
    if not width:
        with pytest.raises(JobError, match=r"no features\. Set model\.embedding"):
            train(name, data__path=path, model__embedding=0)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "published"), [("cn", 17.73), ("aa", 18.61)])
def test_baselines_give_the_published_figures_on_ddi(train, tmp_path, name, published):
    folder = shutil.copytree(
        shared("ogb-partial/ogbl_ddi"), tmp_path / "ddi", copy_function=shutil.copyfile
    )
    (folder / "split/target").chmod(0o755)
    edges = np.loadtxt(folder / "raw/edge.csv.gz", np.int64, delimiter=",")
    torch.save({"edge": edges}, folder / "split/target/train.pt")
    run = train({"data": {"path": folder}, "model": {"name": name}})
    assert round(100 * run.metrics["test"], 2) == published
