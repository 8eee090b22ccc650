"""How well scores rank positive pairs above a shared set of negatives, as OGB defines it."""

import re

import numpy as np

from distgnn.errors import JobError
from distgnn.kernels.adjacency import Array

LIST_METRICS = ("recall", "ndcg")


def ranks_lists(metric: str | None) -> bool:
    """Whether each source ranks all targets for this metric: see `suggestions/recall.py`."""
    return bool(re.fullmatch(rf"({'|'.join(LIST_METRICS)})@[1-9]\d*", metric or ""))


def default_list_metric(targets: int) -> str:
    """Return recall@20, or a smaller K where 20 would be much of the targets."""
    return f"recall@{20 if targets >= 50 else max(1, targets // 5)}"


def check_list_metric(metric: str, targets: int) -> None:
    if int(metric.partition("@")[2]) >= targets:
        raise JobError(
            f"train.metric is {metric}, but there are only {targets} targets to rank. Lower K."
        )


def check_metric(metric: str, negatives: int) -> None:
    if hits := re.fullmatch(r"hits@([1-9]\d*)", metric):
        # OGB's evaluator calls this case 100%.
        if negatives < int(hits[1]):
            raise JobError(
                f"train.metric is {metric}, but the split has only {negatives} negative pairs to "
                f"rank against. Use hits@{negatives} or lower, mrr or auc."
            )
    elif metric not in ("mrr", "auc"):
        raise JobError(
            f"train.metric is {metric!r}, but links take hits@K (as hits@50), mrr or auc, or "
            "recall@K or ndcg@K."
        )


def rank_metric(metric: str, positives: Array, negatives: Array) -> float:
    """Compute hits@K, mrr or auc. A tie is a miss for hits@K, and counts half for the others."""
    check_metric(metric, len(negatives))
    if metric.startswith("hits@"):
        k = int(metric.removeprefix("hits@"))
        return float(np.mean(positives > np.partition(negatives, -k)[-k]))
    positives, negatives = np.sort(positives), np.sort(negatives)
    below = (
        np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    ) / 2
    if metric == "auc":
        return float(below.mean() / len(negatives))
    return float(np.mean(1 / (len(negatives) - below + 1)))


def average_precision(positives: Array, negatives: Array) -> float:
    """Average, over the positives, the precision among all that score at least as high."""
    positives, negatives = np.sort(positives), np.sort(negatives)
    right, wrong = (len(part) - np.searchsorted(part, positives) for part in (positives, negatives))
    return float(np.mean(right / (right + wrong)))
