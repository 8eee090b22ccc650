"""The report's section on explanations. It reads the cache, so on a cluster it runs there."""

import base64

import numpy as np
from markupsafe import Markup

from distgnn.errors import DataError
from distgnn.explain import curves, spectrum, terms
from distgnn.explain.additive import Additive, is_additive
from distgnn.progress import Progress
from distgnn.report.chart import Axis, Series, chart, rounded
from distgnn.report.molecule import drawing
from distgnn.report.page import beside, data, join, panel, tag
from distgnn.runs.restore import ModelInputs

# Limits on the curves' 16-bit values, which take 2.7 bytes each in the page.
_MAX_VALUES, _MAX_AT_FULL_DETAIL = 2_000_000, 400_000
_FEATURES_AT_ONCE = 512


def explanations(inputs: ModelInputs, _: Progress) -> Markup:
    if inputs.new:
        raise DataError("The data that was named is not the run's training data.")
    if not is_additive(inputs.job):
        return _filter(spectrum.Filter.of(inputs))
    model = Additive(inputs)
    graphs = _graphs(model) if model.pooled else None
    return join(_picker(model), graphs, _filter(model.filter))


def _picker(model: Additive) -> Markup:
    sample, rows = curves.sample(model), len(model.classes) + 1
    points = 64 if len(model.names) * rows * 64 <= _MAX_AT_FULL_DETAIL else 32
    most = max(1, _MAX_VALUES // (rows * points))
    numbers, importance = (part[:most] for part in curves.ranking(model, sample))
    names = [model.names[number] for number in numbers]
    spans, packed = [], []
    for start in range(0, len(names), _FEATURES_AT_ONCE):
        shapes = curves.shapes(model, sample, numbers[start : start + _FEATURES_AT_ONCE], points)
        values, heights, density = (
            shapes[column].to_numpy().reshape(-1, rows - 1, points)
            for column in ("value", "contribution", "density")
        )
        scale = np.abs(heights).max((1, 2), keepdims=True).clip(1e-30)
        spans += np.stack([values[:, 0, 0], values[:, 0, -1], scale[:, 0, 0]], 1).tolist()
        packed.append((np.hstack([density[:, :1], heights / scale]) * 32767).round().astype("<i2"))
    features = {
        "names": names,
        "importance": rounded(importance),
        "spans": [[low, high, *rounded([scale])] for low, high, scale in spans],
        "classes": [f"class {c}" if type(c) is int else str(c) for c in model.classes],
        "points": points,
        "curves": base64.b64encode(np.concatenate(packed).tobytes()).decode(),
    }
    search = tag(
        "input",
        type="search",
        placeholder=f"Search {len(names):,} features",
        aria_label="Search features",
    )
    plot = tag(
        "div", tag("div.heading", tag("h4"), tag("select", aria_label="Class")), tag("div.chart")
    )
    picker = tag("div.picker", data(features), tag("div", search, tag("div.features")), plot)
    note = (
        "The model adds up one curve for each feature, read at the feature's value after the graph "
        f"filter. The grey bars show where {sample.shape[1]:,} nodes lie. Features are listed by "
        "importance: how far their curves vary over those nodes."
    )
    if len(names) < len(model.names):
        note += f" These are the first {len(names):,} of {len(model.names):,}."
    return panel("What each feature does", picker, note=note)


def _graphs(model: Additive) -> Markup | None:
    drawings = []
    for example in terms.examples(model):
        prediction, label = (
            f"{value:.3g}" if isinstance(value, float) else str(value)
            for value in (example.prediction, example.label)
        )
        of = "" if model.exclusive or len(model.classes) == 1 else f" {example.towards}:"
        truth = "unlabelled" if example.label is None else f"labelled {label}"
        text = f"{of} predicted {prediction}, {truth}"
        caption = tag("p", tag("b", f"Graph {example.id}"), text)
        drawings.append(tag("div", drawing(example.names, example.shares, example.edges), caption))
    if not drawings:  # all are too large to draw
        return None
    up, down = (
        ("for the prediction", "against it") if model.exclusive else ("raises it", "lowers it")
    )
    legend = tag("div.legend", tag("span", tag("i.c1"), up), tag("span", tag("i.c4"), down))
    note = "Some small test graphs. Each node is shaded by its exact share of the prediction."
    return panel("Why these graphs", legend, tag("div.molecules", *drawings), note=note)


def _filter(learned: spectrum.Filter) -> Markup:
    weights, gains = spectrum.coefficients(learned), spectrum.response(learned)
    bars = Series("", weights["power"].to_numpy(), weights["alpha"].to_numpy(), style="bars")
    line = Series("", gains["frequency"].to_numpy(), gains["gain"].to_numpy())
    bound = spectrum.robustness(learned)["bound"][0].as_py()
    note = "The robustness bound does not hold on a directed graph."
    if bound is not None:
        note = (
            f"Robustness bound: if the graph's matrix moves by ε in spectral norm, the filter "
            f"moves by at most {bound:.3g} ε."
        )
    power = Axis(f"power of the {'Laplacian' if learned.laplacian else 'adjacency'}", "whole")
    frequency = Axis("frequency (0: like its neighbours, 2: opposite)")
    return beside(
        panel(
            "The filter's coefficients", chart(power, Axis("α", from_zero=True), bars), note=note
        ),
        panel("Its frequency response", chart(frequency, Axis("gain", from_zero=True), line)),
    )
