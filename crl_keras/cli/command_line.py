"""What all commands share. Nothing here imports TensorFlow, so --help answers at once."""

from __future__ import annotations

import io
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from absl import flags

from crl_keras import files, runtime
from crl_keras.errors import InputError, TrainingError
from crl_keras.runtime import interruption
from crl_keras.settings import flag_files

if TYPE_CHECKING:
    from crl_keras.data.steadying import Steadier
    from crl_keras.inference.estimator import Estimator
    from crl_keras.runs.run_folder import RunFolder
    from crl_keras.sources.recordings.recording import Timeline


def borrow(values: flags.FlagValues, *names: str) -> flags.FlagValues:
    """Gives another command those flags of `train`."""
    training = flag_files.training_flags()
    for name in names:
        values[name] = training[name]
    return values


def typed(values: flags.FlagValues, names: Sequence[str]) -> list[str]:
    """Those of the flags that were given, as arguments."""
    return [f"--{name}={values[name].value}" for name in names if values[name].present]


def require(values: flags.FlagValues, *names: str) -> None:
    for name in names:
        if not values[name].value:
            raise InputError(f"--{name} is needed. {values[name].help}")


def _help(values: flags.FlagValues, groups: Mapping[str, str]) -> Iterator[str]:
    shown = {title: names.split() for title, names in groups.items()}
    rest = [name for name in values if not any(name in names for names in shown.values())]
    whole = "--helpfull" in sys.argv or not groups
    for title, names in (
        shown | {"Other flags" if groups else "Flags": rest} if whole else shown
    ).items():
        yield f"\n{title}:"
        for name in names:
            default = values[name].default_as_str if name in {*flag_files.LAYERS, "seed"} else ""
            line = f"  --{name}: {values[name].help} {default and f'Default: {default}.'}"
            yield textwrap.fill(line, 100, subsequent_indent=" " * 6, break_long_words=False)
    if not whole:
        yield f"\n--helpfull lists {len(rest)} more."


def run(
    main: Callable[[Sequence[str]], None],
    usage: str | None,
    values: flags.FlagValues,
    groups: Mapping[str, str] | None = None,
) -> None:
    """Runs an entry point. An error that the user can fix ends it with one line and status 1.

    `groups` has the names of the flags that most people need, under their titles.
    """
    if {"-h", "--help", "--helpfull"} & set(sys.argv[1:]):
        print((usage or "").strip(), *_help(values, groups or {}), sep="\n")
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' names are printed, and their terminal may lack the letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    interruption.treat_sigterm_as_interrupt()
    try:
        main(sys.argv[1:])
    except (InputError, TrainingError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt as stop:
        print("\nInterrupted. Repeat the command to go on.", file=sys.stderr)
        sys.exit(getattr(stop, "status", 130))


def estimator(folder: RunFolder, calibrated: bool = True) -> Estimator:
    """One that runs in LiteRT."""
    from crl_keras.inference import compiled
    from crl_keras.inference.estimator import Estimator

    runtime.keep_memory()
    return Estimator(folder, calibrated, compiled=compiled.ensure(folder))


def timeline(run: RunFolder, path: str, episode: str) -> Timeline:
    """The run's cameras in the recording that --input and --episode name."""
    from crl_keras.sources.recordings import layouts

    recording = layouts.open_recording(files.fetch(path), episode)
    return recording.select(run.record.metadata.cameras).timeline()


def say_moves(cameras: Sequence[str], steadiers: Sequence[Steadier]) -> None:
    for camera, steadier in zip(cameras, steadiers, strict=True):
        if steadier.knocks:
            often = f" It moved {steadier.knocks} times in all." * (steadier.knocks > 1)
            where = f"has moved by {steadier.move}, which was undone"
            where = where if steadier.undoing else "is back where it stood in training"
            print(f"Camera {camera} {where}.{often}", file=sys.stderr)
