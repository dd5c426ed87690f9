"""Images a second from the fast renderer and from panda-gym's, on one core, and how they differ.

./run python benchmarks/renderer.py
"""

import time

import numpy as np

from crl_keras.sources.simulator import cameras, rasteriser, scene, tables

ROUNDS, ANCHORS_A_ROUND = 5, 100


def main() -> None:
    world = scene.Scene(cameras.TWO_CAMERAS)
    fast = rasteriser.FastRenderer(world)
    empty = np.array([world.background(camera)[0] for camera in world.cameras], int)[..., None]
    random = np.random.default_rng(0)
    fast.render(np.zeros((1, 6)))  # Compiles.

    rates, errors = [], []
    for _ in range(ROUNDS):
        anchors = [tables.TABLE_4.sample(random) for _ in range(ANCHORS_A_ROUND)]
        started = time.perf_counter()
        ours = np.concatenate([fast.render(poses) for poses in anchors])
        between = time.perf_counter()
        theirs = world.render(np.concatenate(anchors)[::100])
        ended = time.perf_counter()
        rates.append([2 * len(ours) / (between - started), 2 * len(theirs) / (ended - between)])
        arm = (np.abs(theirs - empty) > 8) | (ours[::100] != empty)
        errors.append(np.abs(ours[::100].astype(int) - theirs)[arm].mean())

    quick, slow = np.median(rates, axis=0)
    print(f"fast: {quick:.0f} images/s; panda-gym: {slow:.1f} images/s; {quick / slow:.0f} times")
    print(f"mean difference over arm pixels: {np.mean(errors):.2f} grey levels")


if __name__ == "__main__":
    main()
