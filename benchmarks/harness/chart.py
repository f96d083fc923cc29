"""Draws speed-ups as bars from 1x, on a log scale, so that a loss looks as large as the same gain."""

import math
from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure

from benchmarks.harness.results import Record
from benchmarks.harness.table import speedup_text

# The background is transparent, and these mid tones can be read on both white and black.
_INK, _FASTER, _SLOWER = "#7c7c7c", "#2f81d8", "#d2601a"
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK),
    **dict.fromkeys(("axes.spines.left", "axes.spines.right", "axes.spines.top", "ytick.left"), False),
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "svg.fonttype": "none",
    # Without a salt, the ids in the file are random.
    "svg.hashsalt": "shoal",
}


def draw(panels: dict[str, dict[str, Record]], file: Path) -> None:
    """Write an SVG with a panel for each title, and in it a bar for each record."""
    speedups = [record["speedup"] for records in panels.values() for record in records.values()]
    # The margins leave room for the figure at the end of a bar.
    lowest, highest = math.log2(min(1, *speedups) / 1.3), math.log2(max(1, *speedups) * 1.3)
    ticks = [2.0**power for power in range(math.floor(lowest), math.ceil(highest) + 1)]
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(8.5, 1.2 + 0.22 * len(speedups)), layout="constrained")
        heights = [len(records) for records in panels.values()]
        plots = figure.subplots(len(panels), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        for plot, (title, records) in zip(plots, panels.items(), strict=True):
            shown = sorted(records.values(), key=_label)
            bars = plot.barh(
                range(len(shown)),
                [record["speedup"] - 1 for record in shown],
                left=1,
                height=0.65,
                color=[_FASTER if record["speedup"] >= 1 else _SLOWER for record in shown],
                tick_label=[_label(record) for record in shown],
            )
            plot.bar_label(bars, [speedup_text(record) for record in shown], padding=4)
            plot.axvline(1, color=_INK, linewidth=1.2)
            plot.set(xscale="log", xlim=(ticks[0], ticks[-1]), ylim=(len(shown) - 0.3, -0.7))
            plot.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
            plot.minorticks_off()
            plot.set_title(title, loc="right", fontsize=11, fontweight="bold")
        plots[-1].set_xlabel("Speed-up, on a log scale. Left of 1x, Shoal is slower.")
        figure.savefig(file, format="svg", transparent=True, metadata={"Date": None, "Creator": None})


def _label(record: Record) -> str:
    return f"{record['work']}: {record['input']}".replace("`", "")
