"""The chart of training times in docs/benchmarks.md."""

import numpy as np
from matplotlib.figure import Figure

COLOURS = {"fastml": "#d1492e", "JAX": "#3b6ea5", "PyTorch": "#8fa3b8", "scikit-learn": "#c9ced4"}


def draw(times, path):
    """`times` has each library's seconds, by case. Bars are speeds, with JAX's as 1."""
    figure = Figure((8.5, 3.6), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(times))
    for index, (name, colour) in enumerate(COLOURS.items()):
        speeds = [seconds["JAX"] / seconds[name] for seconds in times.values()]
        bars = ax.bar(places + 0.22 * (index - 1.5), speeds, 0.21, color=colour, label=name)
        ax.bar_label(bars, fmt="%.2f", fontsize=7, padding=1)
    labels = [f"{'-'.join(map(str, case.sizes))}\nbatch {case.batch}" for case in times]
    ax.set_xticks(places, labels, fontsize=9)
    ax.set(ylabel="speed (JAX = 1)", title="Ten epochs of Adam; higher is faster")
    ax.spines[["top", "right"]].set_visible(False)
    ax.margins(y=0.2)  # room for the legend above the tallest bar
    ax.legend(frameon=False, ncols=4)
    figure.savefig(path, dpi=110)
