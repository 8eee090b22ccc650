import numpy as np
import pytest

from distgnn.data.dataset import TRAIN, UNUSED
from distgnn.data.splits import choose_split
from distgnn.errors import DataError, JobError

LABELS = np.repeat(np.array([-1, 0, 1, 3], np.int32), [50, 700, 200, 100])
NO_SPLITS = np.empty((0, len(LABELS)), np.int8)
OWN = np.array([[1, 2, 3], [3, 1, 2]], np.int8)


def test_runs_take_turns_unless_one_split_is_chosen():
    labels = np.zeros(3, np.int32)
    by_run = [choose_split(labels, OWN, None, run, seed=0).tolist() for run in range(3)]
    assert by_run == [[1, 2, 3], [3, 1, 2], [1, 2, 3]]
    assert choose_split(labels, OWN, 0, run=1, seed=0).tolist() == [1, 2, 3]


@pytest.mark.parametrize(("splits", "has"), [(OWN, "splits 0 to 1"), (OWN[:0], "no split of its")])
def test_index_out_of_range(splits, has):
    with pytest.raises(JobError, match=f"data.split: there is no split 2; the set has {has}"):
        choose_split(np.zeros(3, np.int32), splits, 2, run=0, seed=0)


@pytest.mark.parametrize(
    ("choice", "shares"), [(None, [0, 0.6, 0.2, 0.2]), ((0.1, 0.2, 0.3), [0.4, 0.1, 0.2, 0.3])]
)
def test_fractions_hold_within_each_class(choice, shares):
    codes = choose_split(LABELS, NO_SPLITS, choice, run=0, seed=0)
    assert codes.dtype == np.int8
    assert (codes[LABELS < 0] == UNUSED).all()
    for label in (0, 1, 3):
        members = codes[np.equal(LABELS, label)]
        np.testing.assert_allclose(np.bincount(members), np.multiply(shares, len(members)), atol=1)


def test_only_the_seed_decides():
    first, other_run, other_seed = (
        choose_split(LABELS, NO_SPLITS, None, run, seed) for run, seed in [(0, 5), (1, 5), (0, 6)]
    )
    assert (first == other_run).all() and (first != other_seed).mean() > 0.3


@pytest.mark.parametrize("seed", range(5))
def test_rare_classes_are_trained_on_and_totals_stay_exact(seed):
    labels = np.array([0] * 16 + [1, 2, 3, 3], np.int32)
    codes = choose_split(labels, OWN[:0], (0.5, 0.25, 0.25), run=0, seed=seed)
    assert set(labels[codes == TRAIN]) == {0, 1, 2, 3}
    assert np.bincount(codes).tolist() == [0, 10, 5, 5]


def test_empty_part_is_an_error():
    with pytest.raises(JobError, match=r"data\.split.* leaves the valid part empty"):
        choose_split(LABELS, NO_SPLITS, (0.5, 0.0001, 0.2), run=0, seed=0)
    with pytest.raises(JobError, match="of 0 labelled nodes"):
        choose_split(np.full(3, -1, np.int32), OWN[:0], None, run=0, seed=0)
    with pytest.raises(DataError, match="no test node"):
        choose_split(np.zeros(3, np.int32), np.array([[1, 2, 2]], np.int8), None, run=0, seed=0)
