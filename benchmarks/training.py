"""AE1's step against a large matmul, and the time to MSE 0.105 against `--method=paper`.

    ./run python benchmarks/training.py --data_dir=FOLDER

Both methods train the compact networks on the default data. `guided` has the shortest schedule that
was found for it on `validation`, and `paper` its usual one (docs/speed.md).
"""

import dataclasses
import functools
import json
import pathlib
import subprocess
import sys
import tempfile

import measuring
from absl import app, flags

from crl_keras import runtime
from crl_keras.jobs import options

DATA_DIR = flags.DEFINE_string("data_dir", None, "Holds or takes the data.", required=True)
METHODS = flags.DEFINE_bool("methods", True, "Whether to time the two methods too.")

_TARGET = 0.105
_SCHEDULES = {
    "guided": "--phases=ae1,ldr,warm_start,ae2 --ae1_steps=500 --ldr_steps=300 "
    "--warm_start_steps=300 --ae2_steps=200",
    "paper": "",
}


_MATMUL = """
import time
from crl_keras import runtime
runtime.start()
import tensorflow as tf
matrix = tf.random.normal((4096, 4096))
tf.matmul(matrix, matrix)
started = time.perf_counter()
for _ in range(10):
    tf.matmul(matrix, matrix)
print(10 * 2 * 4096**3 / (time.perf_counter() - started))
"""


def step_against_matmul(data_dir: str) -> None:
    """Only matrix products count as the step's work: the networks' and the optimiser's."""
    # In a process of its own, where one operation has every core.
    peak = float(subprocess.check_output([sys.executable, "-c", _MATMUL]))
    settings = options.resolve([f"--data_dir={data_dir}"])
    runtime.start(settings.flags)
    import tensorflow as tf

    from crl_keras.method import networks, terms
    from crl_keras.sources.simulator import catalogue
    from crl_keras.training import cluster, inputs, loop, steps
    from crl_keras.training.batches import Batches
    from crl_keras.training.sizes import poses_a_step

    dataset = catalogue.ensure(settings.dataset, settings.data, settings.placement)
    metadata, phase = dataset.metadata, settings.phases[0]
    head = networks.heads.head(metadata, settings.networks)
    ae1 = networks.compact.ae1(settings.networks, metadata.image_shape, head)
    frames = inputs.Frames(dataset, "validation", settings.knowledge)
    ae1.adapt(frames.sample)
    table, size = (
        frames.table(inputs.preparer(ae1)),
        poses_a_step(phase, metadata),
    )
    batches, variables = Batches(table, size, (0,), ae1.augmentation), ae1.trainable_variables

    stage_terms = functools.partial(terms.AE1Terms, ae1)
    step = steps.Step(cluster.Cluster(), phase, variables, stage_terms, size)
    graph = tf.function(step.train, autograph=False).get_concrete_function(batches(0)).graph
    flop = sum(
        2 * op.outputs[0].shape.num_elements() * op.inputs[0].shape[not op.get_attr("transpose_a")]
        for op in graph.get_operations()
        if op.type == "MatMul"
    )

    def seconds(count: int) -> float:
        short = dataclasses.replace(
            phase, schedule=dataclasses.replace(phase.schedule, steps=count)
        )
        lesson = loop.Lesson(short, variables, stage_terms, batches)
        return loop.train(cluster.choose(settings.placement), lesson).seconds

    # The difference leaves tracing out.
    tracing = seconds(50)
    rate = flop * 1000 / (seconds(1050) - tracing)
    print(
        f"AE1: {flop / 1e9:.2f} GFLOP a step, at {rate / 1e9:.0f} GFLOP/s. "
        f"A matmul: {peak / 1e9:.0f} GFLOP/s. Ratio: {rate / peak:.2f}",
        flush=True,
    )


def time_to_error(data_dir: str) -> None:
    for method, schedule in _SCHEDULES.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder, typed = pathlib.Path(scratch), (f"--method={method}", f"--data_dir={data_dir}")
            cost = measuring.command(folder, "train", *typed, *schedule.split(), "--model_dir=run")
            found = json.loads((folder / "run/metrics.json").read_text())
        mse, best = found["test"]["mse"], min(found["curves"]["mse"])
        print(
            f"{method}: {sum(found['training_seconds'].values()):.0f} s of steps, in a command of "
            f"{cost['seconds']:.0f} s. MSE {mse:.3f}, and at best {best:.3f}: "
            f"{'reached' if mse <= _TARGET else 'stopped short of'} {_TARGET}.",
            flush=True,
        )


def main(_: list[str]) -> None:
    data_dir = str(pathlib.Path(DATA_DIR.value).absolute())
    step_against_matmul(data_dir)
    if METHODS.value:
        time_to_error(data_dir)


if __name__ == "__main__":
    app.run(main)
