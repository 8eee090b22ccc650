"""Ready matrices and edge weights: no unit, offset or single row decides the result."""

import json

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from distgnn.data.conditioning import conditioned
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.encoding import encoding_of
from distgnn.data.layout import Layout
from distgnn.errors import DataError
from tests.data.table_samples import read

ROWS = 400
RANDOM = np.random.default_rng(0)
DENSE = RANDOM.normal(size=(ROWS, 6))
WORDS = (RANDOM.random((ROWS, 300)) < np.geomspace(0.004, 0.1, 300)).astype(float)
WEIGHTS = RANDOM.lognormal(size=50)


def condition(x, weights=None, like=None, **keys):
    x = np.array(x, np.float32)
    x.flags.writeable = False  # as a mapped file is
    weights = None if weights is None else np.float32(weights)
    data = Dataset(len(x), np.empty((0, 2)), x, np.empty(0), [], np.empty(0), weights=weights)
    encoding = like and json.loads(json.dumps(encoding_of(like, False, False)))
    return conditioned(data, DataConfig(name="demo", **keys), encoding)


@pytest.mark.parametrize(
    "x",
    [
        WORDS,
        WORDS * RANDOM.geometric(0.6, WORDS.shape),
        WORDS / WORDS.sum(1, keepdims=True).clip(1),
        0.11 * DENSE + [0.3, -0.2, 0, 0.1, -0.1, 0.2],
        RANDOM.random((ROWS, 2)),
        np.ones((ROWS, 1)),
    ],
)
def test_an_ordinary_matrix_stays_as_it_is(x):
    data = condition(x)
    np.testing.assert_equal(data.features, np.float32(x))
    assert data.notes == condition(x, like=data).notes == []


@pytest.mark.parametrize(("factor", "offset"), [(1, 1000), (1, 1), (1e4, 0), (1e-4, 0), (2, -1)])
def test_a_bag_of_words_comes_back_from_any_unit_and_offset(factor, offset):
    np.testing.assert_equal(condition(WORDS * factor + offset).features, WORDS)


@pytest.mark.parametrize("x", [DENSE + 1000, DENSE * 1e-4, DENSE * 1e4, np.exp(3 * DENSE)])
def test_other_dense_columns_become_normal_quantiles_and_decode(x):
    data = condition(x)
    expected = norm.ppf((rankdata(DENSE, axis=0) - 0.5) / ROWS)
    np.testing.assert_allclose(data.features, expected, atol=0.125)  # the knots' spacing
    layout = Layout(encoding_of(data, False, False), list("abcdef"))
    np.testing.assert_allclose(layout.decode(2, data.features[:, 2]), x[:, 2], rtol=1e-3, atol=1e-9)


def test_an_odd_column_leaves_the_others_alone():
    found = condition(np.c_[WORDS, 2000 + 10 * DENSE[:, 0]]).features
    np.testing.assert_equal(found[:, :-1], WORDS)
    assert found[:, -1].std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("x", [DENSE, WORDS, DENSE + 1000], ids=["dense", "words", "offset"])
@pytest.mark.parametrize("value", [999_999_999, -999])
def test_one_row_is_bounded_in_training_and_later(x, value):
    clean, dirty = condition(x), np.r_[x, np.full((1, x.shape[1]), value)]
    longest = np.linalg.norm(clean.features, axis=1).max()
    for data in (condition(dirty), new := condition(dirty, like=clean)):
        assert np.linalg.norm(data.features[-1]) <= 3 * longest
        assert np.abs(data.features[:-1] - clean.features).mean() < 0.02
    np.testing.assert_equal(new.features[:-1], clean.features)
    assert f"'feature 0' reaches {value:.3g}" in new.notes[0]


def test_a_constant_counts_for_nothing_and_moved_columns_are_named():
    trained = condition(np.c_[DENSE, np.full(ROWS, 5)])
    fresh = np.c_[RANDOM.normal(size=DENSE.shape), np.full(ROWS, 5)]
    assert condition(fresh, like=trained).notes == []
    new = condition(fresh * [100, 1, 0.01, 1, 1, 1, 100], like=trained)
    np.testing.assert_equal(new.features[:, 6], trained.features[:, 6])
    assert [k for k in range(7) if f"'feature {k}'" in new.notes[0]] == [0, 2, 6]


def test_plain_standardising_and_raw_values_stay_a_choice():
    x = np.exp(DENSE) + 10
    found = condition(x, scaling="standard").features
    np.testing.assert_allclose(found, (x - x.mean(0)) / x.std(0), atol=1e-5)
    for keys in ({"scaling": "none"}, {"version": 1}):
        data = condition(x, WEIGHTS, **keys)
        np.testing.assert_equal((data.features, data.weights), (np.float32(x), np.float32(WEIGHTS)))


def test_weights_have_no_unit_and_counts_stay():
    trained = condition(DENSE, WEIGHTS)
    for like in (None, trained):
        found = condition(DENSE, WEIGHTS * 1e-4, like).weights
        np.testing.assert_allclose(found, trained.weights, rtol=1e-6)
    heavier = condition(DENSE, [*WEIGHTS, *[1e9] * 5], trained).weights
    np.testing.assert_allclose(heavier, [*trained.weights, *[trained.weights.max()] * 5], rtol=1e-6)
    assert condition(DENSE, counts := [1, 1, 0, 1, 2, 18]).weights.tolist() == counts


@pytest.mark.parametrize("x", [DENSE + 1.7e9, np.int64(1000 * DENSE) + 10**12, DENSE * 1e-50])
def test_a_matrix_is_scaled_before_it_is_rounded_to_float32(tmp_path, x):
    np.save(path := tmp_path / "x.npy", x)
    nodes = "id\n" + "".join(f"{row}\n" for row in range(ROWS))
    data = read(tmp_path, nodes, "source,target\n0,1\n", feature_file=str(path))
    found = conditioned(data, DataConfig(name="demo"), None).features
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, norm.ppf((rankdata(DENSE, axis=0) - 0.5) / ROWS), atol=0.125)


def test_weights_that_all_vanish_are_refused():
    with pytest.raises(DataError, match="Every edge weight is 0, or too small"):
        condition(DENSE, WEIGHTS * 1e-60)
