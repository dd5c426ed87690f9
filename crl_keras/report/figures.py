"""The report's figures, each as a PNG data address."""

from __future__ import annotations

import base64
import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

# Names come from datasets, and a "$" in one is not mathematics.
_plain_text = matplotlib.rc_context({"text.parse_math": False, "font.size": 9})


def _wrapped(label: str) -> str:
    return textwrap.fill(label, 16, max_lines=4, placeholder="…")


def _address(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


@_plain_text
def image_grid(images: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> str:
    """(rows, columns, H, W, 1 or 3) images on a scale from 0 to 1."""
    height, width = images.shape[2:4]
    figure = Figure(figsize=(1.35 * len(columns), 1.35 * len(rows)))
    axes = figure.add_axes((0, 0, 1, 1))
    spaced = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=0.5)
    axes.imshow(
        np.vstack([np.hstack(row) for row in spaced.clip(0, 1)]), cmap="gray", vmin=0, vmax=1
    )
    axes.set_xticks((np.arange(len(columns)) + 0.5) * (width + 2), [*map(_wrapped, columns)])
    axes.set_yticks((np.arange(len(rows)) + 0.5) * (height + 2), rows)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    return _address(figure)


@_plain_text
def scatter(true: np.ndarray, estimated: np.ndarray, titles: Sequence[str]) -> str:
    """One panel for each column of the (N, joints) angles."""
    rows = -(-len(titles) // 3)
    figure = Figure(figsize=(9, 3 * rows), layout="constrained")
    for index, title in enumerate(titles):
        axes = figure.add_subplot(rows, 3, index + 1)
        ends = [true[:, index].min(), true[:, index].max()]
        axes.plot(ends, ends, color="0.4", linewidth=1)
        axes.scatter(true[:, index], estimated[:, index], s=6, alpha=0.5, linewidths=0)
        axes.set(title=title, xlabel="true", ylabel="estimated")
    return _address(figure)


@_plain_text
def matrix(values: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> str:
    """A table of numbers, shaded by their size from 0 to 1, or to the largest."""
    columns = [_wrapped(label) for label in columns]
    top, widest = max(1.0, np.abs(values).max()), min(max(map(len, columns)), 16)
    figure = Figure(figsize=(max(0.7, 0.075 * widest) * len(columns), 0.32 * len(rows)))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(np.abs(values), cmap="Blues", vmin=0, vmax=top, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.6 * top else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    return _address(figure)


@_plain_text
def graph(nodes: Sequence[str], arrows: Mapping[tuple[int, int], str]) -> str:
    """Nodes on a circle, and a labelled arrow for each (from, to)."""
    turns = np.pi / 2 - 2 * np.pi * np.arange(len(nodes)) / len(nodes)
    places = np.c_[np.cos(turns), np.sin(turns)]
    figure = Figure(figsize=(max(4.5, 0.6 * len(nodes)),) * 2)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1.25, 1.25), ylim=(-1.15, 1.15))
    axes.set_axis_off()
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    box = {"boxstyle": "round,pad=0.5", "facecolor": "#e3edf8", "edgecolor": "#35618f"}
    texts = [
        axes.text(x, y, n, bbox=box, **centred) for (x, y), n in zip(places, nodes, strict=True)
    ]
    for (start, end), label in arrows.items():
        ends = {"patchA": texts[start].get_bbox_patch(), "patchB": texts[end].get_bbox_patch()}
        style = {"arrowstyle": "-|>", "color": "0.25", "mutation_scale": 15, **ends}
        axes.annotate("", places[end], places[start], arrowprops=style, zorder=4)
        # Off the middle, where arrows across the circle meet.
        x, y = 0.6 * places[start] + 0.4 * places[end]
        plain = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(x, y, label, bbox=plain, fontsize=8, zorder=5, **centred)
    return _address(figure)


Line = tuple[Sequence[float], Sequence[float]]


@_plain_text
def lines(panels: Mapping[str, Mapping[str, Line]], x_label: str) -> str:
    """One panel for each quantity, by name, holding one line of (x, y) for each label."""
    figure = Figure(figsize=(3.6 * len(panels), 3.2), layout="constrained")
    for index, (title, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), index + 1)
        for label, (x, y) in curves.items():
            axes.plot(x, y, marker="o", markersize=3, label=label)
        axes.set(title=title, xlabel=x_label)
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    return _address(figure)
