"""The command line, and the installed package, in real processes."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from running import ROOT, TINY, command, contents

from crl_keras.jobs import options
from crl_keras.settings import flag_files


def refused(finished, cause):
    assert finished.returncode == 1
    (line,) = finished.stderr.splitlines()
    assert line.startswith("error: ")
    assert cause in line


def test_regime_then_preset_then_method_then_command_line():
    assert options.resolve([]).method == "guided"
    paper = options.resolve(["--preset=paper", "--regime=causal"])
    assert (paper.method, paper.dataset) == ("paper", "panda_causal")
    assert [(p.schedule.learning_rate, p.schedule.batch_size) for p in paper.phases] == [
        (1e-4, 256),
        (1e-3, 64),
        (7e-5, 128),
    ]
    assert paper.phases[-1].weights == {"feature_reconstruction": 1, "sparsity": 3}
    guided = options.resolve(["--method=guided", "--preset=paper"])
    assert guided.flags["sparsity_weight"] == options.resolve([]).flags["sparsity_weight"] != 3
    typed = options.resolve(["--sparsity_weight=7", "--anchors=5", "--preset=quick"])
    assert (typed.phases[-1].weights["sparsity"], typed.data.anchors) == (7, 5)


@pytest.mark.parametrize("method", flag_files.choices("method"))
@pytest.mark.parametrize("preset", flag_files.choices("preset"))
@pytest.mark.parametrize("regime", ["causal", "embodied", "partial_block"])
def test_every_method_keeps_the_papers_loss_and_no_preset_has_more_data(regime, preset, method):
    flags = [f"--regime={regime}", f"--preset={preset}", f"--method={method}"]
    settings = options.resolve(flags)
    assert settings.phases[-1].weights["sparsity" if regime == "causal" else "block_sparsity"] > 0
    assert settings.data.anchors <= 10_000
    assert settings.data.episodes <= 4000


def test_the_paper_preset_takes_appendix_c3_for_video():
    paper = options.resolve(["--preset=paper", "--regime=embodied_multi"])
    assert (paper.data.episodes, paper.data.frames, paper.data.off_target) == (4000, 40, 0.1)
    assert {phase.schedule.learning_rate for phase in paper.phases} == {1e-4}
    assert [phase.schedule.clip for phase in paper.phases] == [1, 2, 1]
    assert paper.phases[-1].weights == {
        "feature_reconstruction": 1,
        "block_sparsity": 50,
        "scale": 1,
    }


def test_runs_with_different_settings_have_different_names():
    def name(*flags):
        return options.run_name(options.resolve(flags))

    assert name("--workers=1") == "assumption_matched_default_guided_seed0"
    assert len({name(), name("--seed=1"), name("--ae1_steps=5"), name("--ae1_steps=6")}) == 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--regim=causal", "Did you mean --regime?"),
        ("--regime=casual", "assumption_matched|babbling|causal|embodied|"),
        ("causal", "Unexpected argument 'causal'"),
        ("--seed=-1", "--seed"),
        ("--anchors=many", "--anchors"),
        ("--anchors=10000000", "--anchors"),
        ("--sparsity_weight=nan", "--sparsity_weight"),
        ("--flagfile=absent.txt", "absent.txt"),
        ("--method=paper --environment_weight=2", "no effect with --method=paper"),
        ("--method=paper --ae1_terms=environment", "exactly the paper's terms"),
        ("--preset=paper --width=64", "--architecture=paper"),
        ("--ae1_terms=image_reconstruction", "needs a head"),
        ("--ae2_terms=sparsty", "must list some of"),
        ("--phases=ae2,ae1", "--phases"),
        ("--replicas=2", "--strategy=mirrored"),
        ("--strategy=mirrored --replicas=7", "among 7 replica"),
        ("--strategy=multi_worker", "needs TF_CONFIG"),
        ("--strategy=tpu --xla=off", "compiled steps only"),
        ("--log_ratio_weight=0 --head_match_weight=0", "weight 0"),
        ("--latent_size=3", "at least 6"),
        ("--dataset=panda_embodied", "Choose it with --regime"),
        ("--regime=embodied --anchors=5", "no effect"),
        ("--active_size=auto", "no effect"),
        ("--regime=embodied --active_size=some", "known, auto or a number"),
        ("--regime=embodied --active_size=7", "at most 6"),
        ("--regime=embodied --ae1_batch_size=4", "in clips of"),
        ("--regime=embodied --ae1_clip=1", "to compare frames"),
        ("--regime=embodied --ae2_terms=sparsity", "does not apply to video"),
        ("--regime=partial_block --block=3,4", "2,3,4|2,4"),
        ("--method=grouped --regime=causal", "It supports guided, paper."),
        ("--facts=anchors", "may not see anchors"),
        ("--ae1_terms=invariance --ae1_clip=2", "needs a method that sees anchors"),
        ("--regime=babbling --method=guided", "Use --method=directed"),
        ("--trunk_dir=weights", "no effect"),
        ("--phases=harden,ldr,ae2", "must train every stage"),
        ("--dataset=mnist", "no dataset 'mnist'"),
        ("--dataset=my_arm --regime=causal", "has a dataset of its own"),
        ("--regime=own", "--dataset"),
        ("--urdf=r2d2.urdf", "no effect"),
        ("--reuse_from=absent", "does not exist"),
    ],
)
def test_a_wrong_flag_gets_one_message_and_writes_nothing(flags, cause, tmp_path):
    # Importing TensorFlow first would take seconds, and here it would fail.
    hidden = os.environ | {"PYTHONPATH": str(ROOT / "tests/without_tensorflow")}
    refused(command("train", "--data_dir=data", *flags.split(), cwd=tmp_path, env=hidden), cause)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "module",
    [
        "train",
        "evaluate",
        "reproduce",
        "ingest",
        "calibrate",
        "predict",
        "export",
        "plan",
        "rehearse",
        "check",
    ],
)
def test_help_needs_no_tensorflow(module):
    finished = command(module, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert finished.returncode == 0
    assert "\n  --" in finished.stdout
    assert "tensorflow" not in finished.stderr


@pytest.mark.parametrize(("flag", "role"), [("model_dir", "run"), ("data_dir", "data")])
def test_an_unwritable_folder_is_named(flag, role, tmp_path):
    (tmp_path / "file").touch()
    finished = command("train", *TINY, "--data_dir=data", f"--{flag}=file/inside", cwd=tmp_path)
    refused(finished, f"Cannot write to the {role} folder")
    assert os.listdir(tmp_path) == ["file"]


def test_neither_a_finished_run_nor_a_strangers_folder_is_overwritten(run_dir, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    for folder, cause in [(run_dir, "never overwritten"), (tmp_path, "not empty")]:
        before = contents(folder)
        refused(command("train", *TINY, f"--model_dir={folder}"), cause)
        assert contents(folder) == before


def test_a_missing_or_damaged_dataset_is_named(run_dir, data_dir, dataset, tmp_path):
    refused(command("evaluate"), "--model_dir")
    refused(command("evaluate", f"--model_dir={run_dir}", f"--data_dir={tmp_path}"), "is missing")
    copy = shutil.copytree(dataset.folder, tmp_path / dataset.folder.relative_to(data_dir))
    (shard,) = copy.glob("*-train.tfrecord*")
    shard.write_bytes(shard.read_bytes()[:-9])
    finished = command("train", *TINY, f"--data_dir={tmp_path}", cwd=tmp_path)
    assert finished.returncode == 1
    device, cause = finished.stderr.splitlines()
    assert "CPU cores" in device
    assert "split train is corrupt or cut short" in cause
    assert not (tmp_path / "runs").exists()


def test_a_wheel_runs_the_job_outside_the_checkout(tmp_path):
    ignored = shutil.ignore_patterns(".*", "*_seed[0-9]*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True)
    (wheel,) = source.glob("dist/*.whl")
    site = tmp_path / "site"
    shutil.unpack_archive(wheel, site, "zip")
    assert {path.name for path in site.iterdir() if "-" not in path.name} == {
        "crl_keras",
        "tfds_builders",
    }
    assert (site / "tfds_builders/panda_causal/CITATIONS.bib").exists()

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = [sys.executable, "-c", "import crl_keras; print(crl_keras.__file__)"]
    assert subprocess.check_output(where, text=True, **options).startswith(str(site))
    flags = (
        "--regime=causal",
        "--preset=smoke",
        "--data_dir=data",
        "--test_poses=4",
        "--workers=1",
    )
    finished = command("train", *flags, **options)
    assert finished.returncode == 0, finished.stderr
    (run,) = tmp_path.glob("runs/causal_smoke_guided_seed0_*")
    assert json.loads((run / "metrics.json").read_text())["test_interventional"]["mse"] > 0
    assert str(run / "report.html") in finished.stdout
