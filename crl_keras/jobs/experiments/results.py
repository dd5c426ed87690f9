"""Runs an experiment, and writes it as CSV and HTML with the paper's values beside ours."""

from __future__ import annotations

import csv
import dataclasses
import functools
import io
import pathlib
import statistics

from crl_keras import files
from crl_keras.jobs.experiments import kinds
from crl_keras.jobs.experiments.spec import Experiment
from crl_keras.jobs.experiments.workspace import Workspace
from crl_keras.report import figures, page
from crl_keras.training import cluster


@dataclasses.dataclass(frozen=True)
class Cell:
    """A line of the CSV. `ours` is the mean over `seeds`; `step` is set on a training curve."""

    row: str
    quantity: str
    step: float | None
    ours: float
    deviation: float | None
    paper: float | None
    paper_deviation: float | None
    method: str
    preset: str
    seeds: str
    hardware: str


@functools.cache
def paper_values() -> dict[tuple[str, str], float]:
    """By row and quantity, such as ("causal", "mse joint_1"). The mean over joints is "mse"."""
    values: dict[tuple[str, str], float] = {}
    text = pathlib.Path(__file__).with_name("paper_values.csv").read_text(encoding="utf-8")
    for line in csv.DictReader(text.splitlines()):
        row, quantity = line.pop("row"), line.pop("quantity")
        numbers = {name: float(value) for name, value in line.items() if value}
        values |= {(row, f"{quantity} {name}"): value for name, value in numbers.items()}
        if not quantity.endswith("deviation"):
            values[row, quantity] = round(statistics.fmean(numbers.values()), 4)
    return values


def measure(experiment: Experiment, work: Workspace) -> tuple[list[Cell], dict[str, str]]:
    """The numbers, and the pictures by caption."""
    cells: list[Cell] = []
    pictures: dict[str, str] = {}
    panels: dict[str, dict[str, figures.Line]] = {}
    for row in experiment.rows:
        runs = work.settings(row.model)
        found = [kinds.KINDS[experiment.kind](work, experiment, row, run) for run in runs]
        first = runs[0]
        method = row.model.baseline or first.method
        hardware = cluster.choose(first.placement).hardware()
        source = (method, first.preset, " ".join(str(run.seed) for run in runs), hardware)
        for name in found[0].numbers:
            values = [measured.numbers[name] for measured in found]
            ours = statistics.fmean(values), statistics.stdev(values) if values[1:] else None
            spread = name.replace(" ", " deviation ")
            paper = [paper_values().get((row.paper, key)) for key in (name, spread)]
            theirs = paper[0], paper[1] if spread != name else None
            cells.append(Cell(row.label, name, None, *ours, *theirs, *source))
        for name, line in found[0].lines.items():
            panels.setdefault(name, {})[row.label] = line
            for step, value in zip(*line, strict=True):
                cells.append(Cell(row.label, name, step, value, None, None, None, *source))
        if found[0].picture:
            pictures[row.label] = found[0].picture
    if panels:
        pictures["Training curves"] = figures.lines(panels, "AE2's step")
    if experiment.x_label:
        name = experiment.quantities[0]
        line = (
            [row.x or 0 for row in experiment.rows],
            [c.ours for c in cells if c.quantity == name],
        )
        pictures["The sweep"] = figures.lines({name: {method: line}}, experiment.x_label)
    return cells, pictures


def write(name: str, experiment: Experiment, work: Workspace, folder: files.Path) -> files.Path:
    """Writes NAME.csv and NAME.html, and returns the page's path."""
    cells, pictures = measure(experiment, work)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in dataclasses.fields(Cell))
    writer.writerows(map(dataclasses.astuple, cells))
    table: dict[str, dict[str, Cell]] = {}
    for cell in cells:
        if cell.step is None:
            table.setdefault(cell.row, {})[cell.quantity] = cell
    widest = sorted(table.values(), key=len, reverse=True)
    html = (
        page.environment()
        .get_template("experiment.html")
        .render(
            name=name,
            experiment=experiment,
            table=table,
            quantities=list(dict.fromkeys(quantity for row in widest for quantity in row)),
            source=cells[0],
            pictures=pictures,
        )
    )
    files.write_text(folder / f"{name}.csv", text.getvalue())
    files.write_text(folder / f"{name}.html", html)
    return folder / f"{name}.html"
