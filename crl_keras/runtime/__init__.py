"""Starts TensorFlow. That takes seconds, so commands do it only once their flags are accepted."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Mapping
from typing import Any

from absl import flags, logging

from crl_keras.runtime import console

# The numbers of glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, and the bytes that they are set to.
_MALLOC = {-1: 2**28, -3: 2**25}


def tensorflow() -> Any:
    """The module, imported without its banners."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with console.silenced():
        import tensorflow as tf

        tf.config.list_physical_devices()
    return tf


def keep_memory() -> None:
    """Otherwise each large array's pages go back to the system, and are faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in _MALLOC.items():
            ctypes.CDLL(console.C_LIBRARY).mallopt(parameter, size)


def start(run: Mapping[str, Any] | None = None, baselines: bool = False) -> None:
    """Sets this process up for a run of these flags, and perhaps for the larger `baselines`."""
    architecture, preset = ((run or {}).get(name) for name in ("architecture", "preset"))
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # oneDNN speeds dense layers up by a third, but on an AVX2 processor its gradients of the
    # paper's convolutions are tens of times slower than TensorFlow's own.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0" if architecture == "paper" else "1")
    if architecture == "compact" and not baselines:
        # Its operations are too small to share among threads, so each core takes its own poses.
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    keep_memory()
    tf = tensorflow()
    if preset == "smoke":
        # It is over before optimised graphs would repay the time that they take to make.
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    tf.get_logger().setLevel("ERROR")
    flags.FLAGS.mark_as_parsed()
    logging.set_verbosity(logging.ERROR)
