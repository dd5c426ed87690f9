"""Films a recording plan in the simulator, as ordinary video files, to rehearse with.

    python -m crl_keras.rehearse --output=rehearsal [--urdf=kuka_iiwa/model.urdf]

The folder gets episodes/ for `ingest`, and the recordings calibration/ and test/, each with a CSV
of its true angles. The robot is the Panda, unless --urdf names another.
"""

from __future__ import annotations

from collections.abc import Sequence

from absl import flags

from crl_keras import files
from crl_keras.cli import command_line, plan
from crl_keras.settings import flag_files


def _flags() -> flags.FlagValues:
    values = plan.shared_flags()
    doc = "Objects and lighting change from one episode to the next."
    flags.DEFINE_bool("clutter", False, doc, values)
    doc = "Frames of the recording `calibration`. `test` has twice as many. Default: 200."
    flags.DEFINE_integer("labelled", 200, doc, 20, 10_000, values)
    return command_line.borrow(values, "workers")


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "output")
    output = files.output(values.output, "output")

    staged = plan.is_staged(values)

    from crl_keras.sources.recordings import free_motion
    from crl_keras.sources.simulator import filming, robots

    robot = robots.read(values.urdf, values.ranges, values.unit)
    motion = None if staged else flag_files.gather(values, free_motion.Options)
    options = flag_files.gather(values, filming.Options)
    with files.replacing(output) as scratch:
        seconds = filming.rehearse(robot, scratch, options, motion)
    print(f"Filmed {seconds / 60:.1f} minutes of episodes in {output}.")


def start() -> None:
    command_line.run(main, __doc__, _flags())
