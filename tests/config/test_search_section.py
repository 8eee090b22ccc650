import re

import pytest

from distgnn.config.files import parse_overrides, settings_of
from distgnn.config.search import read_search
from distgnn.config.space import Choices, Range
from distgnn.errors import JobError
from distgnn.progress import Progress

JOB = {"data": {"name": "demo"}, "model": {"name": "gnamrff"}}


def read(*overrides, **more):
    return read_search(settings_of(JOB | more, parse_overrides(overrides)), Progress())


def test_gnamrff_has_the_papers_ranges_by_default():
    assert read().space == {
        "model.frequencies": Choices((20, 40, 50, 100, 200)),
        "model.order": Range(1, 7, log=False, whole=True),
        "model.bandwidth": Range(1, 4, log=False),
        "train.lr": Range(1e-4, 0.2, log=True),
        "train.weight_decay": Range(1e-5, 1e-2, log=True),
    }


def test_overrides_replace_and_remove_a_files_dotted_keys():
    space = {"train.lr": {"log": [0.01, 1]}, "model.order": [1, 2], "model.frequencies": [8]}
    search = read(
        "search.space.train.lr={range: [1, 2]}",
        "search.space.model.order=null",
        search={"space": space},
    )
    assert search.space == {"train.lr": Range(1, 2, log=False), "model.frequencies": Choices((8,))}


@pytest.mark.parametrize(
    ("search", "problem"),
    [
        ("3", "search is 3"),
        ("{trails: 3}", "Did you mean search.trials?"),
        ("{train.lr: [1]}", "Unknown key search.train.lr"),
        ("{trials: 0}", "search.trials is 0"),
        ("{parallel: many}", "search.parallel is 'many'"),
        ("{space: {}}", "search.space is empty"),
        ("{space: [train.lr]}", "search.space is ['train.lr']"),
        ("{space: {train.lr: [1]}, grid: {train.lr: [1]}}", "both set"),
        ("{space: {train.lrr: [1]}}", "Did you mean train.lr?"),
        ("{space: {lr: [1]}}", "has lr, but can search only"),
        ("{space: {cluster.workers: [1, 2]}}", "has cluster.workers"),
        ("{space: {train.metric: [auc]}}", "has train.metric"),
        ("{space: {model.layers: [1, 2]}}", "model.layers, but gnamrff has no such"),
        ("{space: {train.lr: 0.1}}", "search.space.train.lr is 0.1"),
        ("{space: {train.lr: []}}", "search.space.train.lr is []"),
        ("{space: {train.lr: [1, 1]}}", "each choice once"),
        ("{space: {train.lr: {uniform: [1, 2]}}}", "{range: [low, high]}"),
        ("{space: {train.lr: {range: [2, 1]}}}", "below its second"),
        ("{space: {train.lr: {range: [1, .inf]}}}", "two finite numbers"),
        ("{space: {train.weight_decay: {log: [0, 1]}}}", "start above 0"),
        ("{space: {train.lr: [0.1, -1], model.order: [1]}}", "train.lr is -1"),
        ("{space: {model.order: {range: [1, 2.5]}}}", "model.order is 2.5"),
        ("{space: {model.filter: {range: [1, 2]}}}", "model.filter is 1"),
        ("{grid: {model.order: {range: [1, 3]}}}", "search.grid.model.order is a range"),
        ("{grid: {model.order: [1]}, trials: 5}", "search.trials is set"),
    ],
)
def test_a_bad_search_is_refused_by_its_key(search, problem):
    with pytest.raises(JobError, match=re.escape(problem)):
        read(f"search={search}")


def test_a_model_without_default_ranges_asks_for_some():
    with pytest.raises(JobError, match=r"search\.space is missing"):
        read("model.name=labelprop")


@pytest.mark.parametrize("name", ["gcn", "sign"])
def test_any_winner_of_a_race_can_be_tuned_as_it_is(name):
    assert set(read(f"model.name={name}").space) == {
        "train.lr",
        "train.weight_decay",
        "model.dropout",
    }
