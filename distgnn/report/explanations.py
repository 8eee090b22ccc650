"""The report's section on explanations. It reads the cache, so on a cluster it runs there."""

import base64
from typing import Any

import numpy as np
from markupsafe import Markup

from distgnn.errors import DataError
from distgnn.explain import curves, spectrum, terms
from distgnn.explain.additive import Additive, is_additive
from distgnn.explain.features import title
from distgnn.progress import Progress
from distgnn.report.chart import Axis, Series, chart, rounded
from distgnn.report.link_terms import link_explanations
from distgnn.report.molecule import drawing
from distgnn.report.page import beside, data, join, panel, tag
from distgnn.runs.restore import ModelInputs

# Limits on the curves' 16-bit values, which take 2.7 bytes each in the page.
_MAX_VALUES, _MAX_AT_FULL_DETAIL = 2_000_000, 400_000
_DAY = len("2000-01-01")


def explanations(inputs: ModelInputs, _: Progress) -> Markup:
    if inputs.new:
        raise DataError("The data that was named is not the run's training data.")
    if not is_additive(inputs.job):
        return _filter(spectrum.Filter.of(inputs))
    if inputs.job.task == "link":
        return link_explanations(inputs)
    model = Additive(inputs)
    graphs = _graphs(model) if model.pooled else None
    learned = None if model.weights.reading.by_hop else _filter(model.filter)
    return join(_picker(model), graphs, learned)


def _picker(model: Additive) -> Markup:
    sample, rows = curves.sample(model), len(model.classes) + 1
    points = 64 if len(model.a) * rows * 64 <= _MAX_AT_FULL_DETAIL else 32
    numbers, importance = curves.ranking(model, sample)
    described: dict[int, list[list[Any]]] = {}
    packed: list[bytes] = []
    used = 0
    for curve in curves.curves(model, sample, numbers, points):
        if packed and used + rows * len(curve.values) > _MAX_VALUES:
            break
        scale = max(1e-30, float(np.abs(curve.terms).max()))
        fractions = np.vstack([curve.density, curve.terms / scale])
        packed.append((fractions * 32767).round().astype("<i2").tobytes())
        entry = [used, len(curve.values), *rounded([scale]), *_axis(model, curve)]
        described.setdefault(curve.feature, []).append(entry)
        used += fractions.size
    names = [model.features.names[number] for number in described]
    features = {
        "names": names,
        "importance": rounded(importance[: len(names), 0]),
        "curves": list(described.values()),
        "classes": [f"class {c}" if type(c) is int else str(c) for c in model.classes],
        "values": base64.b64encode(b"".join(packed)).decode(),
    }
    search = tag(
        "input",
        type="search",
        placeholder=f"Search {len(names):,} features",
        aria_label="Search features",
    )
    choices = (tag("select", aria_label=label) for label in ("Curve", "Class"))
    plot = tag("div", tag("div.heading", tag("h4"), *choices), tag("div.chart"))
    picker = tag("div.picker", data(features), tag("div", search, tag("div.features")), plot)
    read = (
        "and hop, read at a node's own value or at an average around it"
        if model.weights.reading.by_hop
        else "at its filtered value, which mixes a node's own value with those around it"
    )
    note = (
        f"The model adds up a curve for each feature {read}. The grey bars show where "
        f"{sample.shape[1]:,} nodes lie. Features are listed by importance: how far their terms "
        "vary over those nodes."
    )
    if len(names) < len(numbers):
        note += f" These are the first {len(names):,} of {len(numbers):,}."
    return panel("What each feature does", picker, note=note)


def _axis(model: Additive, curve: curves.Curve) -> tuple[str, list[Any], bool]:
    """Return a curve's title, its two ends or else every point's value, and whether it is dots."""
    name, values = model.features.names[curve.feature], curve.values
    label = "filtered value" if curve.hop is None else title(name, curve.hop)
    label += f": share of {curve.share_of}" * (curve.share_of is not None)
    if curve.texts:
        days = [str(text)[:_DAY] for text in curve.texts]
        exact = curve.separate or len(set(days)) < len(days) / 2
        return label, [*curve.texts] if exact else days, curve.separate
    steps = np.diff(values)
    even = np.ptp(steps) <= 1e-6 * steps.max()
    return label, values[[0, -1]].tolist() if even else values.tolist(), False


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
    if learned.averaged:
        hop = Axis("hop (0: the node itself, 1: its neighbours)", "whole")
        return panel("What a filtered value mixes", chart(hop, Axis("α", from_zero=True), bars))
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
