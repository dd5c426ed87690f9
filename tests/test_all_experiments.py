"""`reproduce`, in real processes."""

import csv
import dataclasses
import json
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from running import command, contents

from crl_keras.jobs import options
from crl_keras.jobs.baselines import robopepp
from crl_keras.jobs.experiments import results, workspace
from crl_keras.jobs.experiments.catalogue import EXPERIMENTS

SMOKE = ("--preset=smoke", "--data_dir=data", "--workers=1", "--seeds=0")
# Of our own sweeps, one row each is trained: the rest differ from it in a flag, and take minutes.
SWEEPS = {
    "verdicts": 0,
    "ablation": -1,
    "methods": 0,
    "strength": 1,
    "off_target": 0,
    "embodied": 0,
    "robots": 0,
}
WHOLE = [name for name in EXPERIMENTS if name not in SWEEPS]
# CI has time for those that share a few runs. The others are exhaustive.
SOME = ["table1", "table8", "table9", "table13", "figure10", "figure12", "figure16", "figure18"]
SOME += ["baselines", "robustness", "cameras", "graph"]
EXHAUSTIVE = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`SOME` experiments, from a command that was killed once."""
    folder = tmp_path_factory.mktemp("reproduce")
    every = f"--experiment={','.join(SOME)}"
    arguments = [sys.executable, "-m", "crl_keras.reproduce", every, *SMOKE]
    with subprocess.Popen(arguments, cwd=folder, stderr=subprocess.DEVNULL) as process:
        while not list(folder.glob("runs/*/logs/ldr")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    (first,) = folder.glob("runs/*/ae1.keras")
    saved = first.stat().st_mtime_ns
    finished = command("reproduce", every, *SMOKE, cwd=folder)
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert first.stat().st_mtime_ns == saved
    assert len(finished.stdout.split()) == len(SOME)
    return folder


@pytest.fixture(scope="module")
def whole(folder):
    finished = command("reproduce", f"--experiment={','.join(WHOLE)}", *SMOKE, cwd=folder)
    assert finished.returncode == 0, finished.stderr[-3000:]
    return folder


def cells(folder, name):
    with (folder / f"results/smoke/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def cell(folder, name, row, quantity):
    (found,) = (c for c in cells(folder, name) if (c["row"], c["quantity"]) == (row, quantity))
    return found


def test_the_list_covers_the_papers_tables_and_figures():
    listed = {line.split()[0] for line in command("reproduce", "--list").stdout.splitlines()}
    assert listed >= {f"table{number}" for number in (1, 2, *range(7, 15))}
    assert listed >= {f"figure{number}" for number in (*range(2, 7), *range(9, 21))}


@pytest.mark.parametrize(
    "name", [n if n in SOME else pytest.param(n, marks=EXHAUSTIVE) for n in WHOLE]
)
def test_an_experiment_has_a_number_for_every_row_and_a_figure_has_a_picture(request, name):
    folder = request.getfixturevalue("folder" if name in SOME else "whole")
    found, page = cells(folder, name), (folder / f"results/smoke/{name}.html").read_text()
    assert {c["row"] for c in found} == {row.label for row in EXPERIMENTS[name].rows}
    assert np.isfinite([float(c["ours"]) for c in found]).all()
    assert all(c["method"] and c["preset"] == "smoke" and c["hardware"] for c in found)
    if name.startswith("table"):
        assert all(c["paper"] for c in found)
        assert page.count('class="paper"') == len(found)
    if name.startswith("figure"):
        assert re.search('src="data:image/png;base64,.{1000}', page)


@EXHAUSTIVE
def test_a_sweeps_rows_are_distinct_runs_and_one_is_measured(folder, tmp_path):
    flags = ["--preset=smoke", f"--data_dir={folder}/data", "--workers=1"]
    work = workspace.Workspace(flags, [0], shutil.copytree(folder / "runs", tmp_path / "runs"))
    (tmp_path / "results/smoke").mkdir(parents=True)
    for name, index in SWEEPS.items():
        rows = EXPERIMENTS[name].rows
        runs = {(options.run_name(work.settings(r.model)[0]), r.model.baseline) for r in rows}
        assert len(runs) == len(rows)
        one = dataclasses.replace(EXPERIMENTS[name], rows=(rows[index],))
        results.write(name, one, work, tmp_path / "results/smoke")
        values = [float(c["ours"]) for c in cells(tmp_path, name)]
        assert len(values) > 3
        assert np.isfinite(values).all()


def test_ours_is_the_runs_own_error_and_the_papers_stands_beside_it(folder):
    run = json.loads((folder / "runs/causal_smoke_guided_seed0/metrics.json").read_text())
    found = cell(folder, "table8", "causal ood", "mse joint_3")
    assert float(found["ours"]) == pytest.approx(run["test_ood"]["mse_per_joint"][2], rel=1e-3)
    assert found["paper"] == "0.241"
    assert cell(folder, "table1", "RoboPEPP-style 100%", "mse")["paper"] == "0.0058"
    assert cell(folder, "table9", "causal", "mcc joint_6")["paper_deviation"] == "0.01"
    assert results.paper_values()["robopepp 5 ood square 64", "mse joint_4"] == 1.926


@EXHAUSTIVE
def test_the_table_of_video_has_distinct_rows_and_the_papers_values(whole):
    assert cell(whole, "table2", "λ 0, d_b 32", "active_r2")["paper"] == "0.23"
    values = [c["ours"] for c in cells(whole, "table2") if c["quantity"] == "active_r2"]
    assert len(set(values)) == len(values)


def test_rows_that_should_differ_do(folder):
    for name in ("table8", "baselines"):
        values = [c["ours"] for c in cells(folder, name) if c["quantity"] == "mse"]
        assert len(set(values)) == len(values)


def test_a_moved_or_broken_camera_is_marked_and_other_light_is_not(folder):
    marked = [float(c["ours"]) for c in cells(folder, "cameras") if c["quantity"] == "unfamiliar"]
    assert marked == [1] * 6
    assert float(cell(folder, "robustness", "brightness x0.8", "unfamiliar")["ours"]) < 0.2


@pytest.mark.parametrize(
    ("scope", "sharing"), [("folder", 1), pytest.param("whole", 2, marks=EXHAUSTIVE)]
)
def test_no_stage_is_trained_twice(request, scope, sharing):
    folder = request.getfixturevalue(scope)
    runs = [path.parent for path in folder.glob("runs/*/run.json")]
    for stage in ("ae1", "ldr"):
        recipes = {
            json.loads((r / "run.json").read_text())["stages"][stage]["recipe"] for r in runs
        }
        assert sum((run / "logs" / stage).exists() for run in runs) == len(recipes)
        assert len(recipes) < len(runs) / sharing


@EXHAUSTIVE
def test_a_repeat_trains_only_what_is_new_and_averages_the_seeds(folder, tmp_path):
    before = contents(folder / "runs")
    flags = (
        "--experiment=Table 1",
        *SMOKE,
        "--seeds=0,1",
        f"--output_dir={tmp_path}/results/smoke",
    )
    assert command("reproduce", *flags, cwd=folder).returncode == 0
    new = folder / "runs/assumption_matched_smoke_guided_seed1"
    assert contents(folder / "runs") == before | contents(new)
    errors = [
        json.loads((run / "metrics.json").read_text())["test"]["mse"]
        for run in (new, new.with_name("assumption_matched_smoke_guided_seed0"))
    ]
    shutil.rmtree(new)
    found = cell(tmp_path, "table1", "ours", "mse")
    assert found["seeds"] == "0 1"
    assert float(found["ours"]) == pytest.approx(np.mean(errors), rel=1e-3)
    assert float(found["deviation"]) == pytest.approx(np.std(errors, ddof=1), abs=1e-3)


def test_a_run_of_that_name_with_other_settings_is_not_reported(folder, tmp_path):
    name = "runs/single_camera_smoke_guided_seed0"
    shutil.copytree(folder / "runs/causal_smoke_guided_seed0", tmp_path / name)
    flags = ("--experiment=figure9", *SMOKE, f"--data_dir={folder}/data")
    finished = command("reproduce", *flags, cwd=tmp_path)
    assert finished.returncode == 1
    assert "was trained with other settings" in finished.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "Name an experiment"),
        ("--experiment=tabel7", "Did you mean table7?"),
        ("--experiment=all --seeds=0,x", "--seed"),
        ("--experiment=all --seeds=", "at least one seed"),
        ("--experiment=all --preset=tiny", "--preset"),
        ("--experiment=all --anchors=5", "no flag --anchors"),
    ],
)
def test_a_wrong_flag_gets_one_message_and_writes_nothing(flags, cause, tmp_path):
    finished = command("reproduce", *flags.split(), cwd=tmp_path)
    assert finished.returncode == 1
    assert cause in finished.stderr
    assert len(finished.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_ijepa_never_shows_the_encoder_a_target():
    masks = robopepp.masks((8, 8), np.random.default_rng(0), 200)
    assert not (masks["context"] * masks["target"]).any()
    assert masks["context"].sum(axis=1).min() > 0
    assert 0.35 < masks["target"].mean() < 0.65
