"""Charts of counts and their errors."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure


def save_learning_curves(history: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    loss_axes, error_axes = figure.subplots(1, 2)
    loss_axes.plot(history["step"], history["loss"], marker=".")
    loss_axes.set(xlabel="Step", ylabel="Training loss")
    for column in history.filter(like="error_"):
        error_axes.plot(history["step"], history[column], linewidth=1, label=column.removeprefix("error_"))
    error_axes.plot(history["step"], history["error"], color="black", marker=".", label="mean")
    error_axes.set(xlabel="Step", ylabel="Validation error (1 − WCA)", ylim=(0, None))
    error_axes.legend()
    figure.savefig(path, dpi=110)


def save_scatter(counts: pd.DataFrame, title: str, path: Path) -> None:
    """Counted against true, with one colour per protocol."""
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    for protocol, rows in counts.groupby("protocol", sort=False):
        axes.scatter(rows["true"], rows["counted"], s=14, alpha=0.6, label=str(protocol))
    top = 1.05 * max(counts["true"].max(), counts["counted"].max(), 1)
    axes.plot([0, top], [0, top], color="grey", linewidth=1)
    axes.set(xlabel="True count", ylabel="Counted", xlim=(0, top), ylim=(0, top))
    axes.set_title(title, parse_math=False)
    axes.legend()
    figure.savefig(path, dpi=110)


def counts_over_time(table: pd.DataFrame, figure: Figure | None = None) -> Figure:
    """A panel per site: a thin line for each plot, and their median."""
    sites = list(table.groupby("site", sort=False))
    columns = max(1, math.ceil(math.sqrt(len(sites))))
    rows = max(1, math.ceil(len(sites) / columns))
    figure = figure or pyplot.figure()
    figure.set(layout_engine="constrained", size_inches=(2 + 4 * columns, 0.8 + 3 * rows))
    for number, (site, own) in enumerate(sites, start=1):
        axes, counts = (
            figure.add_subplot(rows, columns, number),
            own.pivot(index="date", columns="plot", values="count"),
        )
        # A sample of a large trial shows its spread as well.
        axes.plot(counts.iloc[:, :: 1 + counts.shape[1] // 300], ".-", color="tab:green", alpha=0.35, linewidth=0.8)
        axes.plot(counts.median(axis=1), "o-", color="black")
        axes.set_title(str(site), parse_math=False)
        margin = max((counts.index.max() - counts.index.min()) / 20, pd.Timedelta(days=1))
        axes.set_xlim(counts.index.min() - margin, counts.index.max() + margin)
        axes.set(ylabel="Plants per plot", ylim=(0, 1.08 * np.fmax(own["count"].max(), 1)))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    return figure


def save_counts_over_time(table: pd.DataFrame, path: Path) -> None:
    counts_over_time(table, Figure()).savefig(path, dpi=110)
