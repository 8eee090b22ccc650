import re
import shutil
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from distgnn import api
from distgnn.config.search import read_search
from distgnn.errors import JobError, StorageError, TrainingError
from distgnn.progress import Progress
from distgnn.storage.checksum import dump_checked
from distgnn.tuning.proposals import propose
from distgnn.tuning.pruning import Pruner, pruning_thresholds
from distgnn.tuning.trial import Trial
from tests.damage import DAMAGES, contents, put

TIMES = ["seconds", "epoch_seconds"]


def grid(job, **values):
    return job | {"search": {"grid": {key.replace("__", "."): v for key, v in values.items()}}}


def test_neither_timing_nor_a_kill_nor_raising_the_trials_changes_a_search(job, tune, tmp_path):
    settings = job()
    whole, order = tune.table(tune(settings)), tune.started
    assert set(whole.state) == {"complete", "stopped"}
    assert (whole.epochs < 4).equals(whole.state == "stopped")
    assert whole.test.isna().equals(whole.state == "stopped")

    again = {"run_dir": str(tmp_path / "again"), "timing": 1}
    with pytest.raises(tune.Killed):
        tune(settings, killed_after=7, **again)
    before = tune.started
    assert before != order[:7] and not (tmp_path / "again/best.yaml").exists()
    tune(settings, search__trials=11, **again)
    between = tune.started
    pieces = tune.table(tune(settings, **again))
    assert sorted(before + between + tune.started) == list(range(1, 15))
    pd.testing.assert_frame_equal(pieces.drop(columns=TIMES), whole.drop(columns=TIMES))
    other = tune(settings, train__seed=1, search__trials=2)
    assert other.trials[1].values["train.lr"] != whole["train.lr"][2]


def test_a_search_resumes_with_fewer_trials_at_once_and_repeats_no_point(job, tune, tmp_path):
    settings, folder = job(), str(tmp_path / "search")
    settings["search"] |= {"parallel": 4, "space": {"model.frequencies": {"range": [1, 8]}}}
    with pytest.raises(tune.Killed):
        tune(settings, killed_after=3, run_dir=folder)
    before = tune.started
    assert max(before) > len(before)  # an earlier trial was still running
    table = tune.table(tune(settings, run_dir=folder, search__parallel=1))
    assert sorted(before + tune.started) == sorted(table["model.frequencies"]) == list(range(1, 9))


@pytest.mark.parametrize(
    ("name", "key", "values"),
    [
        ("gcn", "model.heads", [1, 2]),
        ("mlp", "model.smoothing", {"range": [0, 0.9]}),
        ("gcn", "train.batch_size", [8, 16]),
        ("labelprop", "train.lr", [0.1, 0.2]),
    ],
)
def test_a_key_that_every_trial_would_ignore_is_refused(job, tune, name, key, values):
    with pytest.raises(JobError, match=f"search.space has {key}, but its values make no"):
        tune(job() | {"model": {"name": name}, "search": {"space": {key: values}}})


@pytest.mark.parametrize(
    "space",
    [
        {"model.name": ["gat", "gcn"], "model.heads": [2, 4]},
        {"model.name": ["mlp", "labelprop"], "train.lr": [0.1, 0.2]},
        {"model.name": ["sign", "mlp"], "model.order": [1, 2]},
        {"model.correct_and_smooth": [True, False], "model.smoothing": [0.5, 0.8]},
    ],
    ids=str,
)
def test_a_key_that_only_some_trials_use_is_searched(job, tune, space):
    with pytest.raises(tune.Killed):
        tune(job() | {"model": {"name": "mlp"}, "search": {"space": space}}, killed_after=0)


def test_changing_test_labels_changes_no_choice(job, tune):
    def scrambled(nodes):
        others = nodes.kind.map({"cat": "dog", "dog": "eel", "eel": "cat"})
        return nodes.assign(kind=others.where(nodes.part == "test", nodes.kind))

    true, false = (tune(job(change)) for change in (None, scrambled))
    assert true.best.test > false.best.test + 0.2
    assert true.best.number == false.best.number
    tables = (tune.table(tuned).drop(columns=["test", *TIMES]) for tuned in (true, false))
    pd.testing.assert_frame_equal(*tables)


def test_the_best_job_trains_to_the_best_trials_scores(job, tune, train):
    """On an error, which is best when lowest, and as a mean over folds."""
    settings = grid(job(), train__lr=[1e-4, 0.1], model__order=[0, 2])
    settings["data"] |= {"label": "price", "split_column": None, "folds": 3}
    tuned = tune(settings, train__eval_every=3)
    table = tune.table(tuned)
    assert list(zip(table["train.lr"], table["model.order"], strict=True)) == [
        (lr, order) for lr in (1e-4, 0.1) for order in (0, 2)
    ]
    assert (tuned.metric, set(table.epochs), tuned.best.number) == (
        "rmse",
        {12},
        table.valid.idxmin(),
    )
    metrics = train(f"{tuned.address}/best.yaml").metrics
    for score in ("valid", "valid_std", "test", "test_std"):
        assert table[score][tuned.best.number] == pytest.approx(metrics[score], rel=1e-9)


def test_each_hop_is_built_once_and_before_any_trial(job, tune, tmp_path):
    titles, entries = [], tmp_path / "cache/entries"

    class Seen(Progress):
        def stage(self, title, total_bytes=None):
            titles.append(title)
            return super().stage(title)

    settings = job() | {"cache_dir": str(entries.parent)}
    settings["search"]["space"] |= {"model.order": [3, 1], "train.dtype": ["float32", "float64"]}
    with pytest.raises(tune.Killed):
        tune(settings, killed_after=0, progress=Seen())
    built = sorted(entries.iterdir())
    tune(settings, progress=Seen(), search__trials=6)
    hops = [title for title in titles if " hop " in title]
    assert len(hops) == len(set(hops)) == 2 * 3
    assert sorted(entries.iterdir()) == built


def test_keys_of_data_and_the_model_itself_can_be_searched(job, tune):
    space = {"model.name": ["gnamrff", "mlp"], "data.degrees": [False, True], "model.layers": [1]}
    tuned = tune(job() | {"search": {"space": space}})
    assert len({trial.parameters for trial in tuned.trials}) == len(tuned.trials) == 4


def test_two_workers_give_a_trial_the_result_of_one(job, tune, gloo):
    settings, two = job(), SimpleNamespace(most=2)
    settings["search"] |= {"trials": 8, "parallel": 1}
    one = tune.table(tune(settings))
    both = tune.table(tune(settings, do=lambda work: gloo.run(two, work, None, None)))
    assert "stopped" in set(both.state)
    pd.testing.assert_frame_equal(one.drop(columns=TIMES), both.drop(columns=TIMES))


def test_failed_trials_are_recorded_and_only_all_of_them_fail_a_search(job, tmp_path):
    settings = grid(job(), train__lr=[1e-3, 0.1, 1e308], train__min_lr=[0, 0.01])
    given = {"search.parallel": 1, "run_dir": str(tmp_path / "search")}
    trials = api.tune(settings, given, Progress()).trials
    assert [trial.state == "failed" for trial in trials] == [0, 1, 0, 0, 1, 1]
    assert "train.min_lr is 0.01" in trials[1].error and "diverged" in trials[4].error
    given["run_dir"] = str(tmp_path / "hopeless")
    with pytest.raises(TrainingError, match=r"Every trial failed.*diverged"):
        api.tune(grid(settings, train__lr=[1e308]), given, Progress())
    assert not (tmp_path / "hopeless/best.yaml").exists()
    assert api.tune(grid(settings, train__lr=[0.1]), given, Progress()).best.number == 1


def test_a_folder_is_never_given_to_another_search_or_a_run(job, tune, train):
    settings = grid(job(), train__lr=[0.1])
    folder = Path(tune(settings).address)
    files = {path: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}
    for other, problem in [
        ({"train__epochs": 5}, "train.epochs is 4, not 5"),
        ({"search__grid__train__lr": [0.1, 0.2]}, "search.grid differs"),
        ({"data": job(lambda nodes: nodes.assign(b=0))["data"]}, "data differs"),
    ]:
        with pytest.raises(StorageError, match=problem):
            tune(settings, run_dir=str(folder), **other)
    with pytest.raises(StorageError, match="is not a run"):
        train(settings, run_dir=str(folder))
    with pytest.raises(StorageError, match="is not a search"):
        tune(settings, run_dir=train(settings).run_dir)
    tune(settings, run_dir=str(folder))
    assert tune.started == [] and files == {path: path.read_bytes() for path in files}
    for text, problem in [(dump_checked({"format": 3}), "newer"), (b"{", "damaged")]:
        (folder / "search.json").write_bytes(text)
        with pytest.raises(StorageError, match=problem):
            tune(settings, run_dir=str(folder))


def test_a_users_text_stays_text_in_the_table_and_the_page(job, tune):
    name = "=<b>x</script>"
    settings = job(lambda nodes: nodes.rename(columns={"a": name}))
    tuned = tune(grid(settings, data__features=[name, "b"]))
    assert list(tune.table(tuned)["data.features"]) == [f"'{name}", "b"]
    page = Path(tuned.address, "report.html").read_text()
    assert "=&lt;b&gt;x" in page and "<b>x" not in page


def test_the_page_names_the_best_model_and_survives_a_wild_error(job, tune):
    settings = grid(job(), model__name=["sign"], train__lr=[0.01, 1e4])
    page = Path(tune(settings, data__label="price").address, "report.html").read_text()
    assert "Search: SIGN on" in page
    assert re.search(r'"label": ?"RMSE", ?"kind": ?"log"', page)


def test_proposals_close_in_on_a_minimum_and_never_repeat(job):
    settings = job()
    settings["search"]["space"] = {"train.lr": {"log": [1e-9, 1e3]}}
    search, trials = read_search(settings, Progress()), []
    for number in range(1, 31):
        values = propose(search, number, trials, [trial.values for trial in trials])
        distance = abs(np.log10(values["train.lr"]) + 6)
        trials.append(Trial(number, values, "complete", "mae", valid=distance))
    assert trials[0].values == {"train.lr": search.job.train.lr}
    assert len({trial.values["train.lr"] for trial in trials}) == 30
    assert np.median([trial.valid for trial in trials[15:]]) < 1.5  # 3 for blind draws


@pytest.mark.parametrize(("metric", "poor", "good"), [("accuracy", 2, 3), ("mae", 3, 2)])
def test_a_trial_stops_only_if_worse_than_the_median_of_enough_others(metric, poor, good):
    earlier = [Trial(n, {}, "stopped", metric, [n]) for n in (1, 2, 3, 4)]
    thresholds = pruning_thresholds(earlier)
    assert Pruner(thresholds).fails(0.25, metric, poor)
    assert not Pruner(thresholds).fails(0.2, metric, poor)
    assert not Pruner(thresholds).fails(1, metric, poor)
    assert not Pruner(thresholds).fails(0.5, metric, good)
    assert not Pruner(pruning_thresholds(earlier[1:])).fails(0.25, metric, poor)


@pytest.mark.parametrize("trials", [2, 3], ids=["repeated", "extended"])
def test_a_damaged_file_gives_the_same_search_or_is_named(job, tune, tmp_path, trials):
    def result(tuned):
        best = Path(tuned.address, "best.yaml").read_text()
        return tune.table(tuned).drop(columns=TIMES).to_csv(), best

    settings, random = job(), Random(0)
    whole = Path(tune(settings, search__trials=2).address)
    expected = result(tune(settings, search__trials=trials))
    assert {"search.json", "trials.csv", "best.yaml", "report.html"} <= set(contents(whole))
    for name, (kind, damage) in product(contents(whole), DAMAGES.items()):
        folder = shutil.copytree(whole, tmp_path / f"{kind}-{name}")
        damage(folder / name, random)
        again = partial(tune, settings, search__trials=trials, run_dir=str(folder))
        if name == "search.json":
            with pytest.raises(StorageError, match=name):
                again()
        else:
            assert result(again()) == expected


def test_a_search_loses_no_file_that_the_user_wrote_or_edited(job, tune, tmp_path):
    settings, folder = job(), tmp_path / "search"
    mine = put(folder, "report.html", "best.yaml.old.partial")
    tune(settings, search__trials=1, run_dir=str(folder))
    tune(settings, search__trials=2, run_dir=str(folder))
    assert not list(folder.glob("changed-*"))
    put(folder, "best.yaml", "trials.csv", content=b"edited")
    tune(settings, search__trials=3, run_dir=str(folder))
    assert contents(folder).items() >= mine.items()
    assert [path.read_bytes() for path in folder.glob("changed-*")] == [b"edited"] * 2
