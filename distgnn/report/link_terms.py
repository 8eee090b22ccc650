"""The report's explanations of G-NAMRFF for links."""

from markupsafe import Markup

from distgnn.explain.links import link_terms
from distgnn.progress import Progress
from distgnn.report.chart import Axis, Series, chart
from distgnn.report.page import beside, facts, join, panel
from distgnn.runs.restore import ModelInputs

_LISTED = 12


def link_explanations(inputs: ModelInputs) -> Markup:
    with link_terms(inputs, Progress()) as terms:
        ranked, shapes = terms.importance()[:_LISTED].to_pylist(), terms.shapes(None).to_pandas()
    note = "How far each term of the score varies, over edges and as many random pairs."
    sizes = facts((row["feature"], f"{row['importance']:.3g}") for row in ranked)
    curves = [
        panel(
            str(name),
            chart(Axis(str(name)), Axis("added to the score"), Series("", c.value, c.contribution)),
        )
        for name, c in shapes.groupby("feature", sort=False)
    ]
    return join(panel("What makes a link", sizes, note=note), beside(*curves))
