"""The whole default build of `panda_assumption_matched`, against the same build by panda-gym.

    ./run python benchmarks/dataset_build.py [--share=1]

panda-gym's build takes two hours on two cores, so by default only a share of each of its splits is
built, and its time is scaled up.
"""

import dataclasses
import tempfile
import time

from absl import app, flags

from crl_keras import runtime
from crl_keras.settings import DataSettings, Placement, flag_files

SHARE = flags.DEFINE_float("share", 0.01, "The share of anchors that panda-gym draws.", 0.004, 1)


def build(data: DataSettings) -> float:
    from crl_keras.sources.simulator import catalogue

    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        catalogue.ensure("panda_assumption_matched", data, Placement(data_dir=folder))
        return time.perf_counter() - started


def main(_: list[str]) -> None:
    runtime.start()
    whole = flag_files.preset_data("assumption_matched", "default")
    # First, so that it is the one to pay for starting the workers.
    fast = build(whole)
    part = dataclasses.replace(
        whole,
        renderer="panda_gym",
        anchors=round(whole.anchors * SHARE.value),
        validation_anchors=round(whole.validation_anchors * SHARE.value),
        test_poses=round(whole.test_poses * SHARE.value),
    )
    slow = build(part) / SHARE.value
    print(f"fast: {fast:.0f} s; panda-gym: {slow:.0f} s, from a share of {SHARE.value:g}")
    print(f"{slow / fast:.1f} times")


if __name__ == "__main__":
    app.run(main)
