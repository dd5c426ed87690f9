"""The real AL5D arm, from the signs of its commands and 30 labelled frames (docs/results.md).

    ./run python benchmarks/real_arm.py --dataset=DATASET --folder=FOLDER

DATASET is the folder `random-both-cameras-video` of github.com/Sahara-Sheik/Robotic-Proprioception
(MIT; Sheikholeslami and Boloni, arXiv 2504.14634), or any folder above it. A copy laid out as
recordings/episode_N/ and angles/episode_N.yaml serves too. FOLDER takes the run and `al5d.png`.
"""

import functools
import json
import pathlib
from collections.abc import Mapping

import measuring
import numpy as np
import yaml
from absl import app, flags
from matplotlib.figure import Figure
from sklearn import metrics

import crl_keras
from crl_keras import runtime
from crl_keras.data.schema import joined
from crl_keras.jobs import options
from crl_keras.runs.run_folder import RunFolder
from crl_keras.sources.recordings import planning, recording, spreadsheet

DATASET = flags.DEFINE_string("dataset", None, "The public dataset's folder.", required=True)
FOLDER = flags.DEFINE_string("folder", None, "A new folder.", required=True)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the training.")
BASELINES = flags.DEFINE_bool("baselines", True, "Also trains the encoder on labels.")

# Episodes 1 to 8.
SOURCES = [f"sp_training_0000{n}" for n in range(4)] + [f"sp_validation_0000{n}" for n in range(2)]
SOURCES += ["vp_training_00002", "vp_training_00003"]
TRAINING, TEST, LABELLED = (1, 2, 3, 4, 7, 8), (5, 6), [53, 128, 203, 278, 353]
JOINTS = ["base", "shoulder", "elbow", "wrist", "roll", "gripper"]
SCORED = JOINTS[:4]
# The servos report no angle, so the truth is the angle that was commanded this many frames before.
LAG = 3
# The frame of the first test episode that the figure shows.
SHOWN = 300


def _files(dataset: pathlib.Path, episode: int) -> tuple[pathlib.Path, ...]:
    """The near and the far video, and the log."""
    if (copy := dataset / f"recordings/episode_{episode}").is_dir():
        return copy / "near.mp4", copy / "far.mp4", dataset / f"angles/episode_{episode}.yaml"
    log = next(dataset.glob(f"**/{SOURCES[episode - 1]}/video_dev2.mp4"), None)
    if log is None:
        raise app.UsageError(f"{dataset} holds no episode {SOURCES[episode - 1]}.")
    return log, log.with_name("video_dev3.mp4"), log.with_name("_action.yaml")


def _lay_out(dataset: pathlib.Path, folder: pathlib.Path, episode: int) -> np.ndarray:
    """Writes what `ingest` and `calibrate` read. Returns degrees from frame `LAG` on."""
    *videos, log = _files(dataset, episode)
    place = folder / ("training" if episode in TRAINING else "test") / str(episode)
    place.mkdir(parents=True)
    for camera, video in zip(("near", "far"), videos, strict=True):
        (place / f"{camera}.mp4").symlink_to(video)
    targets = np.array(
        [
            [
                *(row["rc-angle-target"][str(n)] for n in range(5)),
                row["rc-position-target"]["gripper"],
            ]
            for row in yaml.safe_load(log.read_text())
        ]
    )
    signs = np.sign(np.diff(targets, axis=0, append=targets[-1:]).round(6)).astype(int)
    planning.write_table(
        place / "commands.csv", ["frame", *JOINTS], np.c_[range(len(signs)), signs]
    )
    degrees = targets[: len(recording.at(place).timeline()) - LAG, : len(SCORED)]
    rows = ([frame, *degrees[frame - LAG]] for frame in LABELLED)
    planning.write_table(folder / f"few_{episode}.csv", ["frame", *SCORED], rows)
    return degrees


def _commands(folder: pathlib.Path) -> dict[str, float]:
    run, data, unit = "--model_dir=run", "--data_dir=data", "--unit=degrees"
    few = (f for n in TRAINING for f in (f"--input=training/{n}", f"--labels=few_{n}.csv"))
    return measuring.commands(
        folder,
        ("ingest", "--input=training", "--commands=velocity", "--name=al5d", data),
        ("train", "--dataset=al5d", f"--seed={SEED.value}", data, run),
        ("calibrate", run, unit, *few),
        *(("predict", run, unit, f"--input=test/{n}", f"--output=joints_{n}.csv") for n in TEST),
    )


def _others(folder: pathlib.Path, truth: dict[int, np.ndarray]) -> dict[str, np.ndarray]:
    """Estimates for the test episodes from the earlier stages, and from labels with no commands."""
    run = RunFolder(folder / "run")
    runtime.start(run.record.flags)
    from crl_keras.data import reading
    from crl_keras.inference import few_labels
    from crl_keras.jobs.baselines import encoders
    from crl_keras.jobs.baselines.task import Task
    from crl_keras.method import networks
    from crl_keras.method.networks.base import AE1
    from crl_keras.method.pipeline import Batched
    from crl_keras.training import inputs

    metadata, pipeline = run.record.metadata, run.pipeline()
    prepare = inputs.preparer(pipeline.ae1)

    def table(split: str, frames: dict[int, np.ndarray]) -> dict[str, np.ndarray]:
        parts = []
        for episode, own in frames.items():
            timeline = (
                recording.at(folder / split / str(episode)).select(metadata.cameras).timeline()
            )
            views = timeline.views(own, metadata.crops, metadata.image_size)
            parts += [prepare({"views": batch}) for batch in views]
        angles = np.concatenate([truth[episode][own - LAG] for episode, own in frames.items()])
        return joined(parts) | {"angles": angles}

    def every(episodes: tuple[int, ...]) -> dict[int, np.ndarray]:
        return {episode: LAG + np.arange(len(truth[episode])) for episode in episodes}

    few, test = (
        table("training", dict.fromkeys(TRAINING, np.array(LABELLED))),
        table("test", every(TEST)),
    )

    def stages(batch: Mapping) -> dict:
        features = pipeline.ae1.encode(batch)
        return {
            "AE1's head": pipeline.ae1.head_logits(features),
            "LDR's logits": pipeline.ldr(features),
        }

    def head_of(ae1: AE1, batch: Mapping) -> dict:
        return {"z": ae1.head_logits(ae1.encode(batch))}

    labelled, tested = (Batched(stages, 64)(columns) for columns in (few, test))
    ones, found = np.ones(len(few["angles"])), {}
    for name, active in labelled.items():
        calibrated = few_labels.calibrate(SCORED, active, ones, few["angles"], JOINTS)[0]
        found[name] = calibrated.angles(tested[name])
    if not BASELINES.value:
        return found

    settings = options.resolve(
        ["--dataset=al5d", f"--data_dir={folder}/data", f"--seed={SEED.value}"]
    )
    task = Task(
        settings, reading.Dataset(folder / "data" / run.record.dataset), folder / "baselines"
    )
    for name, columns in {
        "few_labels": few,
        "every_label": table("training", every(TRAINING)),
    }.items():
        head = networks.heads.UnpairedHead(len(SCORED))
        ae1 = networks.ARCHITECTURES["pretrained"].ae1(
            settings.networks, metadata.image_shape, head
        )
        for new, old in zip(
            ae1.non_trainable_weights, pipeline.ae1.non_trainable_weights, strict=True
        ):
            new.assign(old)
        mean, spread = columns["angles"].mean(axis=0), columns["angles"].std(axis=0)
        scaled = {"angles": ((columns["angles"] - mean) / spread).astype("f")}
        encoders.fitted(task, name, ae1, columns | scaled, encoders.SUPERVISED)
        estimate = Batched(functools.partial(head_of, ae1), 64)
        found[name.replace("_", " ") + ", no commands"] = estimate(test)["z"] * spread + mean
    return found


def _plot(folder: pathlib.Path, true: np.ndarray, ends: list[np.ndarray], cut: int) -> None:
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    grid = figure.add_gridspec(1, 2, width_ratios=(1, 3.3))
    left, right = (figure.add_subfigure(grid[index]) for index in range(2))
    seconds, episode = np.arange(len(true)) / 10, recording.at(folder / f"test/{TEST[0]}")
    views = next(episode.timeline().frames([LAG + SHOWN]))
    for axes, camera, view in zip(left.subplots(2), episode.cameras, views, strict=True):
        axes.imshow(view)
        axes.set(title=f"{camera} camera, at {SHOWN // 10} s", xticks=[], yticks=[])
    panels = right.subplots(len(SCORED), sharex=True)
    for joint, (name, axes) in enumerate(zip(SCORED, panels, strict=True)):
        found, low, high = (each[:, joint] for each in ends)
        axes.fill_between(seconds, low, high, color="C0", alpha=0.2, lw=0, label="90% interval")
        axes.plot(seconds, found, "C0", lw=1, label="estimated")
        axes.plot(seconds, true[:, joint], "k", lw=1.2, label="commanded")
        axes.axvline(cut / 10, color="0.5", ls=":")
        axes.set_ylabel(f"{name} (°)\nR² {metrics.r2_score(true[:, joint], found):.3f}")
        axes.margins(x=0)
    axes.set_xlabel("seconds, through two episodes that neither training nor calibration saw")
    right.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(folder / "al5d.png", dpi=90)


def _faults(folder: pathlib.Path, truth: list[np.ndarray]) -> None:
    """Filtering, moved cameras and marks, on the test episodes."""
    import marks
    import moved

    estimator, episodes = crl_keras.load(folder / "run"), []
    for episode, angles in zip(TEST, truth, strict=True):
        timeline = recording.at(folder / f"test/{episode}").select(estimator.cameras).timeline()
        episodes.append(np.array([*timeline.frames(LAG + np.arange(len(angles)))]))
    moved.show_filtering("unmoved", estimator, episodes, np.concatenate(truth))
    moved.show_knocks(estimator, episodes, np.concatenate(truth))
    marks.show_faults(estimator, episodes[0], truth[0])


def main(_: list[str]) -> None:
    dataset, folder = (pathlib.Path(each.value).absolute() for each in (DATASET, FOLDER))
    truth = {episode: _lay_out(dataset, folder, episode) for episode in range(1, 9)}
    cost = _commands(folder)
    true = np.concatenate([truth[episode] for episode in TEST])
    sheets = {n: spreadsheet.read(folder / f"joints_{n}.csv", "frame") for n in TEST}

    def column(name: str) -> np.ndarray:
        return np.concatenate([s.numbers(name)[LAG:][: len(truth[n])] for n, s in sheets.items()])

    ends = [np.transpose([column(name + end) for name in SCORED]) for end in ("", "_low", "_high")]
    _plot(folder, true, ends, len(truth[TEST[0]]))
    for name, found in {"ours (AE2's latent)": ends[0], **_others(folder, truth)}.items():
        r2 = metrics.r2_score(true, found, multioutput="raw_values")
        print(f"{name:28} R^2 {r2.round(3)}, mean {r2.mean():.3f}")
    measuring.keep(
        folder / "run", SCORED, metrics.r2_score(true, ends[0], multioutput="raw_values")
    )
    covered = np.mean((ends[1] <= true) & (true <= ends[2]), axis=0)
    reach = np.mean(ends[2] - ends[1], axis=0) / 2
    print(f"Coverage {covered.round(3)}, within {reach.round(1)} degrees")
    print(f"Marked unfamiliar: {column('unfamiliar').mean():.1%}")
    for found in json.loads((folder / "run/metrics.json").read_text())["verdicts"]:
        print("{environment}: {verdict} ({separation:.2f}, purity {purity:.2f})".format(**found))
    print("Files to CSV: {seconds:.0f} s, {gigabytes:.1f} GB".format(**cost))
    _faults(folder, [np.radians(truth[episode]) for episode in TEST])


if __name__ == "__main__":
    app.run(main)
