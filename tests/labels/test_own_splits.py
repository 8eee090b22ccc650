"""Splits that a table brings: masks, names, and times."""

import numpy as np
import pandas as pd
import pytest

import distgnn
from distgnn import api
from distgnn.data.dataset import SPLIT_NAMES
from distgnn.errors import DataError, JobError
from distgnn.progress import Progress
from tests.labels.label_tables import NOISE, ROWS, graph_keys, read, read_collection

LABEL = {"y": np.arange(ROWS) % 2}
PART = np.random.default_rng(1).choice(["train", "valid", "test"], ROWS, p=[0.5, 0.2, 0.3])
TRAIN, VALID, TEST = (part == PART for part in SPLIT_NAMES[1:])
MASKS = {"train_mask": TRAIN, "val_mask": VALID, "test_mask": TEST}
DAY = np.random.default_rng(2).permutation(ROWS) // 3
DATE = pd.Timestamp("2023-12-10") + pd.to_timedelta(DAY, "D")
BY_DAY = np.select([DAY < 24, DAY < 32], ["train", "valid"], "test").tolist()
SMALL = {"model": {"name": "mlp", "hidden": 4}, "train": {"epochs": 1}}


def parts(data):
    return [SPLIT_NAMES[code] for code in data.splits[0]]


@pytest.mark.parametrize(
    "columns",
    [
        MASKS,
        {"Is Train": 1 * TRAIN, "Is Dev": 1.0 * VALID, "Is Test": np.where(TEST, "yes", "")},
        {"train": TRAIN, "validation": VALID, "test": TEST},
        {"train_mask": TRAIN, "val_mask": VALID},
        {"phase": np.char.upper(PART)},
        {"split": PART, **MASKS},
        {f"{name}:boolean": mask for name, mask in MASKS.items()},
        {"train_idx": TRAIN, "val_idx": VALID, "test_idx": TEST},
        {part: np.where(part == PART, "x", "") for part in SPLIT_NAMES[1:]},
        {"usage": np.select([TRAIN, VALID], ["Training set", "eval"], "Test set")},
    ],
)
@pytest.mark.parametrize("reader", [read, read_collection])
def test_a_split_is_found_and_is_no_feature(tmp_path, reader, columns):
    data = reader(tmp_path, LABEL | columns)
    assert (parts(data), data.feature_names) == (PART.tolist(), ["x"])


def test_validation_is_taken_from_training_if_there_is_none(tmp_path):
    found = np.array(parts(read(tmp_path, LABEL | {"set": np.where(TEST, "test", "train")})))
    assert ((found == "test") == TEST).all()
    assert (found == "valid").sum() == round((~TEST).sum() / 5)


def test_columns_that_only_look_like_a_split_are_features(tmp_path):
    columns = {"is_valid": VALID, "train": TRAIN, "team": np.where(VALID, "sales", PART)}
    data = read(tmp_path, LABEL | columns)
    assert (len(data.splits), data.split_error) == (0, None)
    assert {column["name"] for column in data.columns} == {"x", *columns}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (MASKS | {"test_mask": ~VALID}, "line .*in both the train and the test part"),
        (MASKS | {"test_mask": 2 * TEST}, "'test_mask' is not a mask"),
        ({"one": PART, "other": PART[::-1]}, "several splits that differ: 'one', 'other'"),
        ({"split": np.where(TEST, "test", "")}, "'split' may be the split or a feature"),
        ({"set": np.where(TEST, "eval", "train")}, "no labelled row is marked test"),
        ({"is_test": TEST}, "'is_test' may be the split or a feature"),
        ({"split": np.where(VALID, "tune", PART)}, "'tune' is not train"),
    ],
)
def test_an_unclear_split_stops_only_the_job_that_would_use_it(tmp_path, columns, message):
    job = SMALL | {"data": graph_keys(tmp_path, LABEL | columns)}
    with pytest.raises(DataError, match=message):
        api.prepare(job, {}, Progress())
    graph = api.prepare(job, {"data.split": [0.6, 0.2, 0.2]}, Progress()).prepared.graph
    assert graph.info["feature_names"] == ["x"]


@pytest.mark.parametrize(
    "times", [DAY, DATE, DATE.strftime("%d/%m/%Y"), DATE.strftime("%b %d, %Y")]
)
@pytest.mark.parametrize("reader", [read, read_collection])
def test_the_past_trains_and_the_future_tests(tmp_path, reader, times):
    data = reader(tmp_path, LABEL | MASKS | {"when": times}, time="when")
    assert (parts(data), data.feature_names) == (BY_DAY, ["x"])


def test_rows_of_one_time_stay_together(tmp_path):
    year = np.select([DAY < 1, DAY < 36, DAY < 39], [np.nan, 2020, 2021], 2022)
    found = parts(read(tmp_path, LABEL | {"year": year}, time="year"))
    assert found == [{2020: "train", 2021: "valid", 2022: "test"}.get(value) for value in year]
    with pytest.raises(DataError, match="2 different time"):
        read(tmp_path, LABEL | {"year": year.clip(2021)}, time="year")
    with pytest.raises(JobError, match="both choose the split"):
        read(tmp_path, LABEL | {"year": year}, time="year", folds=3)


def test_a_graph_in_memory_is_split_by_time_in_the_given_fractions(tmp_path):
    graph = {"edges": [[0, 1]], "features": NOISE[:, None], "seen": DATE.to_numpy(), **LABEL}
    data = {"time": "seen", "split": [0.5, 0.25, 0.25]}
    run = distgnn.train(SMALL, graph=graph, data=data, run_dir=str(tmp_path / "run"))
    expected = np.select([DAY < 20, DAY < 30], ["train", "valid"], "test")
    assert run.predictions().split.tolist() == expected.tolist()
    assert run.predict(graph, data={"time": "seen"}).split.tolist() == expected.tolist()


def test_release_one_read_none_of_this(tmp_path):
    columns = MASKS | {"y": np.where(NOISE > 1, "fraud", "legit"), "copy": NOISE > 1}
    data = read(tmp_path, columns, version=1)
    assert (data.classes, len(data.splits)) == (["fraud", "legit"], 0)
    assert {"copy=true", "train_mask=true"} <= set(data.feature_names)
    assert read(tmp_path, {"y": DAY % 3 - 1}, version=1).classes == [-1, 0, 1]
    assert read(tmp_path, {"y": TEST}, version=1).classes == ["false", "true"]
