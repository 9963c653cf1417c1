"""Draws the README's chart from results that `python -m bench --json` saved.

Usage: python -m bench.chart RESULTS.json CHART.svg
"""

import json
import sys
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.report import FASTEST

ENGINES = {
    "mrfast": ("mrfast (plain Python job)", "#0b6fc2"),
    "duckdb": ("DuckDB", "#7d8590"),
    "polars": ("Polars", "#c3c9d1"),
}
BAR_HEIGHT = 0.27


def draw_chart(results_path: Path, chart_path: Path) -> None:
    report = json.loads(results_path.read_text())
    results = {(result["case"], result["engine"]): result for result in report["results"]}
    cases = list(dict.fromkeys(case for case, _ in results))
    figure = Figure(figsize=(7.5, 0.7 + 0.42 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for engine_index, (engine, (label, color)) in enumerate(ENGINES.items()):
        engine_results = [results[case, engine] for case in cases]
        positions = [row + (engine_index - 1) * BAR_HEIGHT for row in range(len(cases))]
        bars = axes.barh(
            positions,
            [result["seconds"] for result in engine_results],
            BAR_HEIGHT,
            label=label,
            color=color,
        )
        bar_labels = [
            f"{result['seconds']:.2f}"
            + (f"   {result['ratios'][FASTEST]:.1f}x the faster peer" if result["ratios"] else "")
            for result in engine_results
        ]
        axes.bar_label(bars, bar_labels, padding=3, fontsize=7.5)
    axes.set_yticks(range(len(cases)), cases)
    axes.invert_yaxis()
    axes.set_xlabel(f"Seconds for the whole process, on {report['options']['workers']} cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    # Write text as SVG text elements, and fix the id salt so that the file is reproducible.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mrfast"}):
        figure.savefig(chart_path, metadata={"Date": None} if chart_path.suffix == ".svg" else None)


if __name__ == "__main__":
    draw_chart(*map(Path, sys.argv[1:]))
