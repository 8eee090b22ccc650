import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distgnn.errors import JobError
from distgnn.tasks.ranking import rank_metric

# So few values that ties are everywhere.
SCORES = st.lists(st.integers(-4, 4), min_size=5, max_size=40).map(
    lambda x: np.array(x, np.float32)
)


@given(SCORES, SCORES, st.integers(1, 5))
def test_metrics_equal_ogbs_with_ties(positives, negatives, k):
    from ogb.linkproppred import Evaluator

    given = {"y_pred_pos": torch.tensor(positives), "y_pred_neg": torch.tensor(negatives)}
    hits = Evaluator("ogbl-ddi")
    hits.K = k
    assert rank_metric(f"hits@{k}", positives, negatives) == hits.eval(given)[f"hits@{k}"]
    auc = Evaluator("ogbl-vessel").eval(given)["rocauc"]
    assert rank_metric("auc", positives, negatives) == pytest.approx(auc, abs=1e-12)
    given["y_pred_neg"] = given["y_pred_neg"].expand(len(positives), -1)
    mrr = Evaluator("ogbl-citation2").eval(given)["mrr_list"].mean().item()
    assert rank_metric("mrr", positives, negatives) == pytest.approx(mrr, abs=1e-6)


def test_fewer_negatives_than_k_is_an_error():
    with pytest.raises(JobError, match="only 19 negative"):
        rank_metric("hits@20", np.zeros(5), np.ones(19))
