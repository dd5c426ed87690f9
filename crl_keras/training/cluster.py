"""The devices that a run trains on, and the little that its workers tell each other."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import joblib
import numpy as np
import tensorflow as tf

from crl_keras.data.schema import Columns
from crl_keras.errors import InputError, TrainingError
from crl_keras.method.networks.base import Tensors
from crl_keras.runtime import console, interruption, threads
from crl_keras.settings import Placement

_DONE, _REFUSED = b"+", b"-"


@dataclasses.dataclass(frozen=True)
class Cluster:
    """By default, one device. Every worker must call the same methods in the same order.

    Attributes:
        xla: Whether steps are compiled.
        is_chief: Whether this is the worker that writes.
        lanes: The most parts of a batch that its one CPU computes side by side.
    """

    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)
    xla: bool = False
    workers: int = 1
    is_chief: bool = True
    lanes: int = 1

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    def hardware(self) -> str:
        found = [f"{joblib.cpu_count()} {platform.machine()} CPU cores"]
        for device in tf.config.list_physical_devices():
            if device.device_type in {"GPU", "TPU"}:
                details = tf.config.experimental.get_device_details(device)
                found.append(details.get("device_name", device.device_type))
        spread = f"; {self.replicas} replicas on {self.workers} worker(s)" * (self.replicas > 1)
        return ", ".join(found) + spread

    def announcement(self) -> str:
        """Names the devices, and says so if the machine has a GPU that TensorFlow cannot use."""
        lost = os.path.exists("/dev/nvidiactl") and not tf.config.list_physical_devices("GPU")
        remedy = (
            " TensorFlow cannot use this machine's GPU: install the extra `gpu` (docs/hardware.md)."
        )
        return f"Running on {self.hardware()}.{remedy * lost}"

    def most(self, *values: float) -> list[float]:
        """The largest of each value over the workers, on which they can all act alike."""
        return self._joined(np.array([values], float)).max(axis=0).tolist()

    def from_chief(self, work: Callable[[], bytes | None]) -> bytes:
        """What `work` returns. Only the chief does it, and if it refuses, every worker does."""
        if self.workers == 1:
            return work() or b""
        message = b""
        if self.is_chief:
            try:
                message = _DONE + (work() or b"")
            except (InputError, OSError) as error:
                message = _REFUSED + str(error).encode(errors="replace")
        # Collectives carry no bytes, and no empty tensors.
        (length,) = map(int, self.most(len(message)))
        words = np.frombuffer(message.ljust(length // 8 * 8 + 8, b"\0"), np.int64)
        message = np.bitwise_or.reduce(self._joined(words[None])).tobytes()[:length]
        if message.startswith(_REFUSED):
            raise InputError(message[1:].decode())
        return message[1:]

    def _joined(self, rows: np.ndarray) -> np.ndarray:
        if self.workers == 1:
            return rows
        own = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant(rows)
        )
        return self.strategy.gather(own, axis=0).numpy()

    def mapper(
        self, function: Callable[[Tensors], Tensors], size: int
    ) -> Callable[[Mapping[str, Any]], Iterator[Columns]]:
        """Applies a function to a table, `size` rows on each replica. Every worker gets all."""
        step = tf.function(function, autograph=False, jit_compile=self.xla)

        @tf.function(autograph=False)
        def spread(batch: Any) -> Tensors:
            # Given `step` itself, a mirrored strategy would compile all replicas as one.
            found = self.strategy.run(lambda share: step(share), (batch,))
            return {name: self.strategy.gather(column, axis=0) for name, column in found.items()}

        def batches(table: Mapping[str, Any]) -> Iterator[Columns]:
            length = len(next(iter(table.values())))

            def share(start: int, context: Any) -> Tensors:
                # The last row is repeated, so that all batches have one shape.
                rows = start + context.replica_id_in_sync_group * size + np.arange(size)
                return {n: tf.constant(c[np.minimum(rows, length - 1)]) for n, c in table.items()}

            def batch(start: int) -> Columns:
                shares = functools.partial(share, start)
                found = spread(self.strategy.experimental_distribute_values_from_function(shares))
                return {name: column.numpy()[: length - start] for name, column in found.items()}

            # Several replicas must meet in one order.
            over: Any = threads.mapped if self.replicas == 1 else map
            return over(batch, range(0, length, size * self.replicas))

        return batches

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turns a failure of the hardware or of another worker into one message."""
        errors = tf.errors
        lost = (errors.AbortedError, errors.CancelledError, errors.UnavailableError)
        try:
            yield
        except errors.ResourceExhaustedError as error:
            cause = "A disk is full"
            if "OOM" in error.message or "memory" in error.message:
                cause = "A device ran out of memory. Lower the phase's --PHASE_micro_batch"
            raise TrainingError(f"{cause}. Repeat the command to go on.") from error
        except lost as error:
            if self.workers == 1:
                raise
            raise TrainingError(
                "Another worker has stopped. Repeat the command on every worker to go on."
            ) from error


def choose(placement: Placement) -> Cluster:
    """`auto` takes this machine's TPU, or else all its GPUs, and contacts nothing."""
    name = placement.strategy
    gpus, tpus = (tf.config.list_physical_devices(kind) for kind in ("GPU", "TPU"))
    if name == "auto":
        name = "tpu" if tpus else "mirrored" if len(gpus) > 1 else "single"
    xla = name == "tpu" or {"on": True, "off": False, "auto": bool(gpus)}[placement.xla]
    if name == "single":
        return Cluster(xla=xla, lanes=1 if gpus or xla else threads.lanes())
    if name == "mirrored":
        return Cluster(_mirrored(placement.replicas), xla)
    if name == "tpu":
        return Cluster(_tpu(), xla)
    strategy = _multi_worker()
    resolver = strategy.cluster_resolver
    jobs = resolver.cluster_spec().as_dict()
    chief = (resolver.task_type, resolver.task_id) == ("chief" if "chief" in jobs else "worker", 0)
    return Cluster(strategy, xla, sum(map(len, jobs.values())), chief)


@functools.cache
def _mirrored(replicas: int) -> tf.distribute.Strategy:
    kind = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"
    cpu = tf.config.list_physical_devices("CPU")[0]
    if kind == "CPU" and replicas > 1 and not tf.config.get_logical_device_configuration(cpu):
        parts = [tf.config.LogicalDeviceConfiguration()] * replicas
        tf.config.set_logical_device_configuration(cpu, parts)
    devices = tf.config.list_logical_devices(kind)
    if replicas > len(devices):
        raise InputError(f"--replicas={replicas} is more than the {len(devices)} {kind}s here.")
    # Parts of one CPU share their memory, and need no collectives.
    reduction = tf.distribute.ReductionToOneDevice() if kind == "CPU" else None
    return tf.distribute.MirroredStrategy(devices[: replicas or None], reduction)


@functools.cache
def _tpu() -> tf.distribute.Strategy:
    if not tf.config.list_physical_devices("TPU"):
        raise InputError(
            "TensorFlow finds no TPU on this machine. On one that has a TPU, install "
            "tensorflow-tpu (docs/hardware.md)."
        )
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu="local")
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    return tf.distribute.TPUStrategy(resolver)


@functools.cache
def _multi_worker() -> tf.distribute.Strategy:
    print("Waiting for the other workers of TF_CONFIG.", file=sys.stderr)
    try:
        with interruption.at_once(), console.silenced():
            return tf.distribute.MultiWorkerMirroredStrategy()
    except tf.errors.OpError as error:
        cause = error.message.splitlines()[0]
        raise InputError(f"Cannot join the workers of TF_CONFIG: {cause}") from error
