"""The ROC and precision-recall curves of a binary or multi-label run."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from distgnn.kernels.adjacency import Array
from distgnn.report.chart import Axis, Series, chart
from distgnn.report.page import beside, panel
from distgnn.report.scores import PARTS
from distgnn.tasks.threshold import best_for_f1, cuts


class Scored(NamedTuple):
    """One part of the split, with an entry for each known label."""

    scores: Array
    is_positive: Array
    predicted: Array


def curves(parts: Mapping[str, Scored], subject: str, threshold: float) -> Markup | None:
    """Draw each part that has both classes. `subject` is a sentence on what is positive."""
    drawn = {key: part for key, part in parts.items() if len(np.unique(part.is_positive)) == 2}
    if not drawn:
        return None
    roc, precision = [Series("", [0, 1], [0, 1], style="guide")], []
    for key, (scores, is_positive, predicted) in drawn.items():
        name, colour = PARTS[key], list(PARTS).index(key)
        _, right, wrong = cuts(scores, is_positive)
        recall, alarms = np.append(0, right / right[-1]), np.append(0, wrong / wrong[-1])
        roc.append(Series(name, alarms, recall, colour))
        # In steps, as average precision sums them: a slope between two cuts cannot be reached.
        steps = recall.repeat(2)[1:-1], (right / (right + wrong)).repeat(2)
        precision.append(Series(name, *steps, colour))
        found = predicted[is_positive].mean()
        roc.append(Series("", [predicted[~is_positive].mean()], [found], colour, "dots"))
        if predicted.any():
            precision.append(Series("", [found], [is_positive[predicted].mean()], colour, "dots"))
    note = f"The dots are the predictions, at the threshold {threshold:.4g}."
    if "valid" in drawn:
        best = best_for_f1(drawn["valid"].scores, drawn["valid"].is_positive)
        note += f" Validation F1 is highest at {best:.4g}."
    return beside(
        _panel("ROC", "false positive rate", "true positive rate", roc, subject),
        _panel("Precision and recall", "recall", "precision", precision, note),
    )


def _panel(title: str, x: str, y: str, series: list[Series], note: str) -> Markup:
    axes = Axis(x, "percent", True), Axis(y, "percent", True)
    return panel(title, chart(*axes, *series), note=note)
