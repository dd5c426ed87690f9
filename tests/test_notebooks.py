"""Every cell of every notebook, in a real kernel, under the preset `smoke`."""

import nbclient
import nbformat
import pytest
from running import ROOT

NOTEBOOKS = {
    "main_job": "runs/assumption_matched_smoke_guided_seed0/report.html",
    "paper_on_tpu": "results/smoke/table13.csv",
    "fit": "fit_run/run.json",
    "own_robot": "rehearsal_smoke_joints.csv",
}


def executed(name, folder):
    notebook = nbformat.read(ROOT / f"colab/{name}.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    (parameters,) = (
        cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())
    )
    parameters.source += f"\nSOURCE, PRESET, EXPERIMENTS = {str(ROOT)!r}, 'smoke', 'table13'"
    nbclient.execute(notebook, cwd=folder, timeout=600)
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_no_notebook_is_left_out():
    assert {path.stem for path in (ROOT / "colab").glob("*.ipynb")} == set(NOTEBOOKS)


@pytest.mark.parametrize(
    "name", [n if n == "fit" else pytest.param(n, marks=pytest.mark.exhaustive) for n in NOTEBOOKS]
)
def test_a_notebook_runs_and_shows_its_pictures(name, tmp_path):
    shown = [output["data"] for output in executed(name, tmp_path) if "data" in output]
    assert (tmp_path / "crl-keras-work" / NOTEBOOKS[name]).stat().st_size
    assert any("srcdoc" in data.get("text/html", "") for data in shown) == (name != "fit")
    assert any("image/png" in data for data in shown) == (name != "paper_on_tpu")


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_second_session_trains_nothing_again(name, tmp_path):
    executed(name, tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.keras")}
    executed(name, tmp_path)
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.keras")} != {}
