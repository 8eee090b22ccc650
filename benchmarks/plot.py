"""Draw the figures that `make benchmark` last measured, as docs/benchmark.svg."""

import json

from matplotlib import rcParams
from matplotlib.figure import Figure

from benchmarks.command import ROOT

TITLES = {"gcn": "GCN", "lrga": "LRGA + GCN", "gnamrff": "G-NAMRFF", "link": "Links on ogbl-ppa"}
COLOURS = {"distgnn": "#0072b2", "with evaluation": "#56b4e9", "floor": "#dddddd"}


def main() -> None:
    results = json.loads((ROOT / "build/benchmark.json").read_text())
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "distgnn", "font.size": 9})
    figure = Figure((11, 2.4), layout="constrained")
    for axes, (model, rows) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        seconds = [figures["step_seconds"] for figures in rows.values()]
        bars = axes.barh(list(rows), seconds, color=[COLOURS.get(name, "#999999") for name in rows])
        axes.bar_label(bars, fmt="%.3g", padding=2)
        axes.set(
            title=TITLES[model],
            xlabel="seconds a step",
            xlim=(0, 1.2 * max(seconds)),
            ylim=(6.5, -0.5),
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/benchmark.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
