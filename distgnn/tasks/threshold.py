"""The decision threshold: the score from which a row counts as positive."""

from typing import NamedTuple

import numpy as np

from distgnn.kernels.adjacency import Array

DEFAULT = 0.5
# Scores this close may differ only by rounding, which depends on the number of workers.
_TIED = 1e-5
_STANDARD_ERRORS = 2


class Cuts(NamedTuple):
    """Every threshold that gives other predictions, from the highest down to one below all."""

    thresholds: Array
    true_positives: Array
    false_positives: Array


def cuts(scores: Array, is_positive: Array) -> Cuts:
    """Cut halfway between neighbouring probabilities, and count the rows above each cut."""
    order = np.argsort(-scores)
    above = scores[order].astype(np.float64)
    below = np.append(above[1:], 0)
    places = np.flatnonzero(np.append((below < above * (1 - _TIED))[:-1], True))
    found = np.cumsum(is_positive[order])[places]
    return Cuts((above[places] + below[places]) / 2, found, places + 1 - found)


def best_for_f1(scores: Array, is_positive: Array) -> float:
    """Find the threshold with the highest F1, and of equal ones the highest."""
    if not is_positive.any():
        return DEFAULT
    thresholds, right, wrong = cuts(scores, is_positive)
    return float(thresholds[(right / (right + wrong + right[-1])).argmax()])


def fewest_errors(scores: Array, is_positive: Array) -> float:
    """Find the threshold with the fewest errors, if it beats the default by more than chance.

    A ranking score can peak before the probabilities have settled on the right side of a half.
    """
    if not is_positive.any():
        return DEFAULT
    thresholds, right, wrong = cuts(scores, is_positive)
    chosen = scores > DEFAULT
    gain = right - wrong - (2 * np.count_nonzero(is_positive[chosen]) - np.count_nonzero(chosen))
    # McNemar's test: by chance, each row that changes sides is as likely to be mended as spoilt.
    changed = np.abs(right + wrong - np.count_nonzero(chosen))
    gain[gain <= _STANDARD_ERRORS * np.sqrt(changed)] = 0
    return float(thresholds[gain.argmax()]) if gain.any() else DEFAULT
