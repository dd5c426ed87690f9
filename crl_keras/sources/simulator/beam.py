"""A split as an Apache Beam transform, over the same function that the plain build calls."""

from __future__ import annotations

import importlib.util
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epy

from crl_keras.errors import InputError
from crl_keras.sources.simulator import regime

# It takes seconds to import, and most builds never need it.
with epy.lazy_imports():
    import apache_beam as beam

# A process has one simulator, and a runner may give it several threads.
_SIMULATOR = threading.Lock()
_RECORDS_A_TASK = 50


def options(typed: Sequence[str]) -> Any:
    """From `NAME=VALUE` entries, as `tfds build` takes them."""
    if not importlib.util.find_spec("apache_beam"):
        raise InputError("Apache Beam is not installed. Run `pip install '.[beam]'` in a clone.")
    found = beam.options.pipeline_options.PipelineOptions([f"--{entry}" for entry in typed])
    # Beam's default runner downloads a program.
    if not (runner := found.get_all_options()["runner"]):
        raise InputError("--beam_pipeline_options must name a runner, as in runner=FnApiRunner.")
    try:
        beam.runners.create_runner(runner)
    except (ImportError, ValueError) as error:
        raise InputError(f"Beam has no runner {runner} here: {error}") from error
    return found


def _records(first: int, split: regime.Split) -> Iterator[tuple[int, dict[str, Any]]]:
    for index in range(first, min(first + _RECORDS_A_TASK, split.records)):
        with _SIMULATOR:
            record = split.record(index)
        yield index, record


def records(split: regime.Split) -> Any:
    """Gives each record with its index, by which TFDS puts them in order."""
    return beam.Create(range(0, split.records, _RECORDS_A_TASK)) | beam.FlatMap(_records, split)
