"""Turns recordings into a dataset for `train --dataset=NAME`, and says if they can be learned from.

    python -m crl_keras.ingest --input=RECORDINGS --name=my_arm --commands=velocity

RECORDINGS is a folder of EPISODE/CAMERA.mp4 and EPISODE/commands.csv, a LeRobot or RLDS dataset,
ROS bags, or NumPy arrays (docs/own-robot.md). Staged moves of one joint have an episodes.csv
instead, and need no --commands. Ingesting a name again adds a version, and replaces nothing.
An .npz with the array `x` is taken as `crl_keras.fit` takes it (docs/fit.md).
"""

from __future__ import annotations

from collections.abc import Sequence

from absl import flags

from crl_keras import files
from crl_keras.cli import command_line
from crl_keras.data import ingested
from crl_keras.errors import InputError
from crl_keras.settings import designs, flag_files

_ROLES = {
    "environment": "each episode's environment",
    "direction": "the sign of its move",
    "side": "its side of a pair",
}


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("input", "", "The recordings.", values)
    flags.DEFINE_string("name", "", "Names the dataset, as in my_arm.", values)
    doc = "What the logs hold: velocity (rates, steps or signs) or position. none ignores them."
    flags.DEFINE_enum("commands", None, ("velocity", "position", "none"), doc, values)
    doc = "The field of a dataset, or the topic of a bag, with the commands. Default: action."
    flags.DEFINE_string("command_field", "", doc, values)
    doc = "The table of episodes. Default: episodes.csv, or with --commands every episode."
    flags.DEFINE_string("episodes", "", doc, values)
    for role, meaning in _ROLES.items():
        flags.DEFINE_string(role, "", f"The field or column with {meaning}.", values)
    doc = "The NumPy array with the true latents, by which runs are scored and never trained."
    flags.DEFINE_string("truth", "", doc, values)
    choices = ("auto", *(d.name for d in (designs.PAIRS, designs.UNPAIRED, designs.EPISODES)))
    flags.DEFINE_enum("design", "auto", choices, "Default: as the labels imply.", values)
    flags.DEFINE_list("cameras", [], "The cameras to use, in order. Default: all.", values)
    doc = "auto (default), none, or LEFT,TOP,RIGHT,BOTTOM in pixels: once, or for each camera."
    flags.DEFINE_multi_string("crop", ["auto"], doc, values)
    doc = "Most pixels on a view's side. Default: 256 for video, 128 for stills."
    flags.DEFINE_integer("size", None, doc, 32, 512, values)
    flags.DEFINE_integer("frames", 16, "Frames of each staged move. Default: 16.", 3, 200, values)
    doc = (
        "With --commands, the joints to use, by name or by number from 0, as in 7-13. Without it, "
        "how many joints there are, to check against the environments."
    )
    flags.DEFINE_list("joints", [], doc, values)
    return command_line.borrow(values, "data_dir", "workers")


def _check(values: flags.FlagValues, logged: bool) -> None:
    """Refuses the flags of one kind of recording on the other."""
    for name in (*_ROLES, "design", "frames") if logged else ("command_field",):
        if values[name].present:
            raise InputError(f"--{name} has no effect with{'' if logged else 'out'} --commands.")
    if not logged and values.joints and not ",".join(values.joints).isdecimal():
        raise InputError("--joints chooses among logged commands, so it needs --commands.")


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "input", "name")
    ingested.check_name(values.name)
    if values.size and values.size % 8:
        raise InputError(f"--size must be a multiple of 8; got {values.size}.")
    data_dir = files.data_folder(values.data_dir)
    files.require_writable(data_dir / values.name, "data folder")

    logged = values.commands in {"velocity", "position"}
    _check(values, logged)

    from crl_keras.sources import points
    from crl_keras.sources.recordings import experiment, ingestion, layouts, logs, preview

    path = files.fetch(values.input)
    if values.truth or points.are_at(path):
        for name in set(values) - {"input", "name", "truth", "data_dir", "workers"}:
            if values[name].present:
                raise InputError(f"--{name} has no effect on the arrays of docs/fit.md.")
        dataset, metadata = points.write(path, values.truth, data_dir, values.name)
        print(
            f"Wrote {dataset} to {data_dir}: {metadata.design.name} data on "
            f"{', '.join(metadata.contrasts)}."
        )
        print(*(f"Note: {note}" for note in metadata.notes), sep="\n")
        return
    source = layouts.open_source(path, logged)
    table, commands = files.fetch(values.episodes) if values.episodes else None, None
    if logged:
        done = experiment.free(source, table)
        indices = [episode.index for episode in done.episodes]
        commands = logs.read(source, indices, values.commands, values.command_field, values.joints)
    else:
        staged = any(values[name].present for name in (*_ROLES, "design", "episodes", "commands"))
        if not staged and source.has_logs(values.command_field):
            raise InputError(
                f"{source.path} has commands. Say what they are: --commands=velocity for rates, "
                "steps or signs, or --commands=position for targets. --commands=none ignores them."
            )
        fields = {role: str(values[role].value) for role in _ROLES}
        done = experiment.read(source, table, fields, values.design)
    count = int(values.joints[0]) if values.joints and not logged else 0
    options = ingestion.Options(
        values.cameras, values.crop, values.size, values.frames, count, values.workers
    )
    dataset, metadata = ingestion.write(source, done, commands, data_dir, values.name, options)
    height, width, _ = metadata.image_size
    kind = "with commands for" if logged else f"({metadata.design.name}) in the environments"
    print(
        f"Wrote {dataset} to {data_dir}: {len(done.episodes)} episodes {kind} "
        f"{', '.join(metadata.contrasts)}."
    )
    if metadata.lag is not None:
        print(f"Lag: the arm follows its commands {metadata.lag} frames late.")
    for camera, crop in zip(metadata.cameras, metadata.crops, strict=True):
        print(
            f"Camera {camera}: {crop.width} x {crop.height}, cut to {crop.left},{crop.top},"
            f"{crop.right},{crop.bottom} and seen at {width} x {height}."
        )
    print(f"Preview: {data_dir / ingested.identity(dataset) / preview.FILE}")
    print(*ingested.diagnosis(metadata), sep="\n")


def start() -> None:
    groups = {
        "What to read": "input name cameras data_dir",
        "With a log of commands": "commands joints",
        "With staged moves or stills": "episodes environment truth",
    }
    command_line.run(main, __doc__, _flags(), groups)
